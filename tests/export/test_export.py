import copy
import json

import nir
import numpy as np
import onnx
import onnxruntime
import pytest
import snntorch
import torch
from spikingjelly.activation_based import functional, layer
from torch import nn
from torch.nn.functional import avg_pool2d, conv2d

import crest_plugin as crest
from crest_plugin.export import export, quantised
from crest_plugin.export.layers import IntegerSynapses
from crest_plugin.spikingjelly import FSNode
from tests.foreign_models import ExplicitStateNet, converted_and_calibrated
from tests.recordings import write_evuav


def settled(model, x):
    """With BatchNorm fitted to ``x``."""
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.momentum = 1.0
    with torch.no_grad():
        model(x)
    return model.eval(), x


def ours(name, **options):
    return settled(crest.create_model(name, **options), torch.rand(4, 3, 37, 50))


class Residual(nn.Module):
    """Its convolution feeds a BatchNorm and a sum, so the BatchNorm cannot be folded."""

    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 8, 3, padding="same"), nn.ReLU())
        self.conv, self.norm = nn.Conv2d(8, 8, 3, 2, 2, dilation=2), nn.BatchNorm2d(8)
        self.rest = nn.Sequential(
            nn.ReLU(), nn.Conv2d(8, 8, 3, groups=4), nn.ReLU(), nn.Flatten(), nn.Linear(32, 5)
        )

    def forward(self, x):
        potentials = self.conv(self.first(x))
        return self.rest(potentials + self.norm(potentials))


def converted(model, *shape):
    x = torch.randn(shape)
    return settled(crest.convert(model, x), x)


def multi_step():
    model = nn.Sequential(
        FSNode(decay=0),
        layer.Conv2d(2, 6, 3),
        layer.BatchNorm2d(6),
        FSNode(decay=0),
        layer.Conv2d(6, 2, 1),
    )
    functional.set_step_mode(model, "m")
    return settled(model, torch.rand(2, 4, 2, 6, 6))


EXPORTED = {
    "detector": lambda: ours(
        "yolo-convnet", widths=[8, 16, 24], levels=[4, 8], coarsest=8, neck=16, pool=True
    ),
    "converted": lambda: converted(Residual(), 4, 3, 8, 8),
    "snnTorch": lambda: converted(ExplicitStateNet(snntorch.Leaky, 2), 4, 784),
    "multi-step": multi_step,
}
OTHERS = {
    **{
        name: lambda name=name: ours(name, width=0.25)
        for name in ("yolo-cspdarknet-tiny", "densenet121-16", "shufflenetv2")
    },
    **{
        name: lambda name=name: converted_and_calibrated(name)
        for name in ("SEW ResNet-18", "MobileNetV2")
    },
}


def levels_of(model, x):
    levels = []
    note = lambda neuron, inputs, _: levels.append(neuron.spikes(inputs[0]))  # noqa: E731
    hooks = [neuron.register_forward_hook(note) for neuron in neurons_of(model)]
    model(x)
    for hook in hooks:
        hook.remove()
    return levels


@pytest.mark.parametrize("name", EXPORTED | OTHERS)
def test_spikes_and_one_pass_give_identical_levels_in_float32(name):
    model, x = (EXPORTED | OTHERS)[name]()
    integer = quantised(model, x)
    one_pass = levels_of(integer, x)
    with crest.spiking(integer):
        on_spikes = levels_of(integer, x)
    assert one_pass[-2].dtype == torch.float32
    assert one_pass[-2].any()
    assert all(map(torch.equal, one_pass, on_spikes))
    layers = [
        m for m in integer.modules() if isinstance(m, IntegerSynapses | nn.Conv2d | nn.Linear)
    ]
    assert {m.weight.dtype for m in layers} == {torch.int8}


def neurons_of(model):
    return [module for module in model.modules() if isinstance(module, crest.FSN)]


@pytest.mark.parametrize("name", EXPORTED | OTHERS)
@torch.no_grad()
def test_each_layer_is_the_float_layer_but_for_rounding_to_eight_bits(name):
    model, x = (EXPORTED | OTHERS)[name]()
    integer, potentials, levels = quantised(model, x), [], []
    limit = 0.01 if name in EXPORTED else 0.03  # their BatchNorms, fitted to few pixels, amplify

    def compare(_, inputs):
        expected = potentials.pop(0)
        assert (inputs[0] - expected).norm() <= limit * expected.norm()

    for original, rounded in zip(neurons_of(model), neurons_of(integer), strict=True):
        assert rounded.alpha == pytest.approx(original.alpha, rel=2**-8)
        original.register_forward_pre_hook(lambda _, inputs: potentials.append(inputs[0].clone()))
        original.register_forward_hook(lambda *call: levels.append(copy.deepcopy(call[-1])))
        rounded.register_forward_pre_hook(compare)
        # Flipped levels cascade, so each layer is given the float network's.
        rounded.register_forward_hook(lambda *_: levels.pop(0))
    expected = model(x)
    assert potentials
    assert (integer(x) - expected).norm() < limit * expected.norm()
    assert not potentials


def test_a_level_is_the_floor_of_an_integer_division():
    model, x = ours("convnet", widths=[8, 8])
    integer = quantised(model, x)
    synapses, levels = integer.stem.conv, (x * 32).floor().long()
    sums = conv2d(levels, synapses.weight.long(), synapses.bias.long(), 2, 1)
    expected = (sums // synapses.divisor[:, None, None]).clamp(0, 31)
    assert torch.equal(integer.blocks[0].neuron(integer.stem(x)), expected * 3 / 32)
    assert synapses.weight.abs().flatten(1).amax(1).min() > 120
    torch.testing.assert_close(integer.stem(x), model.stem(x), atol=0.05, rtol=0)


@pytest.mark.parametrize("name", EXPORTED)
def test_onnx_runtime_gives_the_integer_networks_output_for_any_batch(name, tmp_path):
    model, x = EXPORTED[name]()
    axis, path = int(name == "multi-step"), tmp_path / "a.onnx"
    export(model, path, example=x, batch_dim=axis)
    onnx.checker.check_model(path, full_check=True)
    assert b"site-packages" not in path.read_bytes()
    session, integer = onnxruntime.InferenceSession(path), quantised(model, x)
    for batch in x.split([1, 3], axis):
        output = torch.from_numpy(session.run(None, {"frames": batch.numpy()})[0])
        torch.testing.assert_close(output, integer(batch), atol=1e-5, rtol=1e-5)


def executed(graph, x):
    """NIR's own definitions, one node at a time."""
    values = {"input": x}

    def value(name):
        if name not in values:
            node, total = graph.nodes[name], sum(value(a) for a, b in graph.edges if b == name)
            own = {
                key: torch.tensor(v) for key, v in vars(node).items() if isinstance(v, np.ndarray)
            }
            pairs = lambda *keys: [tuple(map(int, getattr(node, key))) for key in keys]  # noqa: E731
            values[name] = {
                nir.Threshold: lambda: (total > own["threshold"]).float(),
                nir.Scale: lambda: total * own["scale"],
                nir.Affine: lambda: own["weight"] @ total + own["bias"],
                nir.Conv2d: lambda: conv2d(
                    total, own["weight"], own["bias"], *pairs("stride", "padding", "dilation")
                ),
                nir.AvgPool2d: lambda: avg_pool2d(
                    total, *pairs("kernel_size", "stride", "padding")
                ),
                nir.Flatten: lambda: total.flatten(),
                nir.Output: lambda: total,
            }[type(node)]()
        return values[name]

    return value("output")


@pytest.mark.parametrize("kind", ["ours", "converted"])
def test_nir_written_read_back_and_executed(kind, tmp_path):
    plain = nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.ReLU(), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(36, 5)
    )
    model, x = ours("convnet", widths=[4, 8]) if kind == "ours" else converted(plain, 4, 3, 8, 8)
    x = (x * 32).round() / 32  # on the input neuron's thresholds, where NIR's strictness tells
    export(model, tmp_path / "a.nir", example=x)
    graph = nir.read(tmp_path / "a.nir")
    outputs = torch.stack([executed(graph, frame) for frame in x])
    torch.testing.assert_close(outputs, quantised(model, x)(x), atol=1e-5, rtol=1e-5)


class Undecided(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


def test_what_cannot_be_expressed_is_refused_by_layer(tmp_path):
    x = torch.rand(2, 1, 4, 4)
    for name, other, message in [
        ("a.nir", nn.MaxPool2d(2), r"NIR has no max-pooling, which 1\.0 uses"),
        ("a.onnx", Undecided(), r"1\.0 \(Undecided\) cannot be exported"),
        ("a.onnx", snntorch.Leaky(0.5, init_hidden=True), r"1\.0 \(Leaky\) is no few-spikes"),
    ]:
        with pytest.raises(ValueError, match=message):
            export(nn.Sequential(crest.FSN(), nn.Sequential(other)), tmp_path / name, example=x)
    with pytest.raises(ValueError, match="lists of events"):
        export(crest.load("evuav"), tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())


def test_an_exported_detector_scores_and_predicts_as_the_original(crest_command, tmp_path):
    path, recording = tmp_path / "a.onnx", tmp_path / "test/a.npz"
    write_evuav(recording, 3, span=400_000)
    crest_command("export", "evuav-boxes", "--format", "onnx", "--out", path)
    assert crest.load(path).transform == crest.load("evuav-boxes").transform
    scores = [
        json.loads(crest_command("eval", m, "--data", tmp_path, "--json"))
        for m in (path, "evuav-boxes")
    ]
    for key in ("iou", "map50"):
        assert 0.85 < scores[0][key] == pytest.approx(scores[1][key], abs=0.02)
    crest_command("predict", path, recording, "--out", tmp_path / "a.npy")
    boxes = np.load(tmp_path / "a.npy")
    on_drone = boxes[abs(boxes["y"] - 75) < 0.5]
    assert on_drone["t"].tolist() == list(range(50_000, 400_001, 50_000))
    assert on_drone["x"] == pytest.approx(60 + (on_drone["t"] - 50_000) // 40_000, abs=1)
    assert "omit --spiking" in crest_command(
        "eval", path, "--data", tmp_path, "--spiking", fails=True
    )
    path.write_bytes(path.read_bytes()[:999])
    assert "a.onnx: it is damaged" in crest_command("eval", path, "--data", tmp_path, fails=True)
