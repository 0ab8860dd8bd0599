import math

import pytest
import torch
from spikingjelly.activation_based import functional, layer
from torchvision import models

import crest_plugin as crest
from crest_plugin.backbones.shufflenet import _interleaved
from crest_plugin.backbones.table import BACKBONES

FAMILIES = ("convnet", "cspdarknet-tiny", "densenet121-16", "shufflenetv2")


def narrow(name, **options):
    return crest.create_model(
        name, **({"pool": True} if name == "convnet" else {"width": 0.25}), **options
    )


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("neuron", ["fsn", "fsn-bp", "lif", "ilif", "relu"])
def test_one_state_dict_serves_every_neuron(name, neuron):
    model = narrow(name, neuron=neuron, num_classes=3)
    model.load_state_dict(narrow(name, num_classes=3).state_dict())
    scores = model(torch.rand(4, 3, 40, 33))
    scores.square().sum().backward()
    assert scores.shape == (4, 3)
    assert all(parameter.grad.any() for parameter in model.parameters())


@pytest.mark.parametrize("name", BACKBONES)
def test_every_layer_is_fed_spikes(name):
    frames = torch.rand(1, 3, 32, 32)
    assert crest.profile(narrow(name), frames).macs == 0
    assert crest.profile(narrow(name, neuron="relu"), frames).macs > 0


@pytest.mark.parametrize("name", FAMILIES)
def test_spikes_and_layouts_give_the_same_scores(name):
    model, frames = narrow(name).double(), torch.rand(4, 3, 40, 33, dtype=torch.float64)
    expected = model(frames)
    with crest.spiking(model.to(memory_format=torch.channels_last)):
        torch.testing.assert_close(model(frames), expected)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize(("neuron", "batch"), [("fsn", 2), ("lif", 10)])
def test_feature_maps_are_as_declared_and_stay_channels_last(name, neuron, batch):
    model = narrow(name, neuron=neuron).to(memory_format=torch.channels_last)
    maps = model.features(torch.rand(2, 3, 70, 45).to(memory_format=torch.channels_last))
    assert [tuple(potentials.shape) for potentials in maps] == [
        (batch, channels, math.ceil(70 / stride), math.ceil(45 / stride))
        for channels, stride in zip(model.channels, model.strides, strict=True)
    ]
    assert all(potentials.stride(1) == 1 for potentials in maps)


@pytest.mark.parametrize(
    ("name", "millions"),
    [("cspdarknet-tiny", 3.41), ("densenet121-16", 1.95), ("shufflenetv2", 1.01)],
)
def test_sizes_are_the_papers(name, millions):
    count = sum(parameter.numel() for parameter in crest.create_model(name).parameters())
    assert count == pytest.approx(millions * 1e6, rel=0.05)


@pytest.mark.parametrize(
    ("name", "original"),
    [
        ("densenet121-32", lambda: models.densenet121()),
        ("densenet169-32", lambda: models.densenet169()),
        ("shufflenetv2", lambda: models.shufflenet_v2_x1_0()),
    ],
)
def test_convolutions_are_those_of_torchvision(name, original):
    def convolutions(model):
        found = [m for m in model.modules() if isinstance(m, torch.nn.Conv2d)]
        return [(conv.weight.shape, conv.stride, conv.groups) for conv in found]

    with torch.device("meta"):
        ours, theirs = convolutions(crest.create_model(name))[:-2], convolutions(original())
    assert ours == (theirs[:-1] if name == "shufflenetv2" else theirs)  # without the heads


def test_shufflenets_gradient_does_not_explode_towards_the_input():
    model = crest.create_model("shufflenetv2")
    model(torch.rand(8, 3, 64, 64))[:, 0].sum().backward()
    assert model.stem.conv.weight.grad.norm() < 20 * model.head.hidden.conv.weight.grad.norm()


def test_the_shuffle_is_torchs():
    first, second = torch.rand(2, 3, 4, 5, 6)
    expected = torch.nn.functional.channel_shuffle(torch.cat([first, second], 1), 2)
    assert torch.equal(_interleaved(first, second), expected)


def test_a_frame_per_step_is_shown_in_order():
    model = crest.create_model("convnet", neuron="lif", in_channels=10, frame_per_step=True).eval()
    frames = torch.rand(3, 10, 8, 8)
    expected = torch.cat([model.stem(frames[:, 2 * t : 2 * t + 2]) for t in range(5)])
    torch.testing.assert_close(model.features(frames)[0], expected)
    with pytest.raises(ValueError, match="polarity_bins=5"):
        crest.create_model("convnet", neuron="lif", frame_per_step=True)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_the_lif_twin_is_spikingjellys_multi_step_network(layout):
    model = crest.create_model("convnet", neuron="lif", widths=[4, 8]).double()
    frames = torch.rand(3, 3, 16, 16, dtype=torch.float64)
    (block,) = model.blocks
    native = torch.nn.Sequential(
        layer.SeqToANNContainer(model.stem),
        block.neuron.node,
        layer.SeqToANNContainer(block.conv, block.norm),
        model.head.neuron.node,
        layer.SeqToANNContainer(model.head.conv),
    )
    expected = native(frames.repeat(5, 1, 1, 1, 1)).mean((0, 3, 4))
    functional.reset_net(native)
    torch.testing.assert_close(model.to(memory_format=layout)(frames), expected)
