"""Networks with memory as integer networks, in ONNX Runtime and in NIR."""

import json

import nir
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from spikingjelly.activation_based import functional, layer
from torch import nn

import crest_plugin as crest
from crest_plugin.export import export, quantised
from crest_plugin.snntorch import FewSpike
from crest_plugin.spikingjelly import FSNode
from tests.foreign_models import OverTime, Wired
from tests.remembering import CASES, NEURONS, AllSteps, event_counts, from_rest, network
from tests.workflows.toys import FEATURES, QUICKLY, bars, to_frame


def example_of(net, frames):
    return frames if net.takes_sequences else frames[0]


def states_of(net):
    neurons = [(name, m) for name, m in net.named_modules() if getattr(m, "remembers", False)]
    return {f"state.{name}.{key}": getattr(m, key) for name, m in neurons for key in m.state_names}


def assert_streams_alike(path, integer, chunks, samples):
    """Bare ONNX Runtime, with nothing but the file, against the integer network."""
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    ports = json.loads(session.get_modelmeta().custom_metadata_map["crest_state"])
    state = {p["input"]: np.full((samples, *p["shape"]), p["rest"], np.float32) for p in ports}
    names = [session.get_outputs()[0].name, *(port["output"] for port in ports)]
    for chunk in chunks:
        output, *after = session.run(names, {"frames": chunk.numpy(), **state})
        state = dict(zip(state, after, strict=True))
        assert np.array_equal(output, integer(chunk))
        np.testing.assert_equal(state, {k: v.numpy() for k, v in states_of(integer).items()})


@pytest.mark.parametrize(("name", "step_mode"), CASES)
def test_spikes_and_one_pass_are_identical_in_float32(name, step_mode):
    net, frames = network(NEURONS[name], step_mode), event_counts(12, 32)
    integer = quantised(net, example_of(net, frames))
    one_pass, states = AllSteps(integer)(frames), states_of(integer)
    with crest.spiking(integer):
        assert torch.equal(from_rest(integer, frames), one_pass)
    torch.testing.assert_close(states_of(integer), states, atol=0, rtol=0)
    assert integer[3].top == integer[6].top == 2 ** net[1].steps - 1
    expected = from_rest(net, frames).mean((0, 1))  # single spikes move, and flips cascade
    assert (one_pass.mean((0, 1)) - expected).norm() < 0.03 * expected.norm()


def test_a_count_keeps_its_worth_and_a_bias_adds_up_without_error():
    net = nn.Sequential(
        crest.FSN(), nn.Linear(2, 50), FSNode(tau=np.inf, v_reset=None, merge_steps=3)
    )
    nn.init.uniform_(net[1].bias, 0, 0.01)
    silence = torch.zeros(100, 1, 2)
    integer = quantised(net, silence[0])
    counts = from_rest(integer, silence)
    assert counts.unique().tolist() == [0, np.float32(1 / 3)]
    assert torch.equal(counts, from_rest(net, silence))
    torch.testing.assert_close(integer[2].v, net[2].v.detach())


def in_turn(*names):
    neurons = (NEURONS[name]() for name in names)
    return lambda: next(neurons)


@pytest.mark.parametrize(
    ("names", "step_mode"),
    [
        (("merged Leaky", "Synaptic"), "s"),
        (("Leaky, reset at once", "graded"), "s"),
        (("graded, learnt", "Leaky"), "s"),
        (("merged PLIF", "LIFNode"), "m"),
    ],
    ids=str,
)
def test_onnx_runtime_streams_as_the_integer_network_does(names, step_mode, tmp_path):
    readout = FSNode(tau=3.0, merge_steps=2, output=True, store_v_seq=True)
    net, frames = network(in_turn(*names), step_mode, [readout]), event_counts(20)
    example = example_of(net, frames[:2, :1])
    from_rest(net, frames)
    before = states_of(net)
    export(net, tmp_path / "a.onnx", example=example)
    torch.testing.assert_close(states_of(net), before)
    chunks = frames.split([1, 12, 7]) if step_mode == "m" else frames
    assert_streams_alike(tmp_path / "a.onnx", quantised(net, example), chunks, 3)


def test_counts_feed_neurons_without_memory_and_sums(tmp_path):
    def wiring(net, x):
        first = net.first(x)
        return net.last(net.plain(net.conv(first + net.second(first))).flatten(1))

    net = Wired(
        wiring,
        first=FSNode(tau=2.0, v_threshold=0.3, merge_steps=7),
        second=FSNode(tau=3.0, v_threshold=0.2, merge_steps=7),
        conv=nn.Conv2d(2, 3, 3),
        plain=crest.FSN(5, 1.0),
        last=nn.Linear(108, 2),
    )
    frames = event_counts()
    export(net, tmp_path / "a.onnx", example=frames[0])
    assert "QLinearConv" in {node.op_type for node in onnx.load(tmp_path / "a.onnx").graph.node}
    assert_streams_alike(tmp_path / "a.onnx", quantised(net, frames[0]), frames, 3)


class Looping(nn.Module):
    """As snnTorch's tutorials, with the potentials passed by hand."""

    def __init__(self, inputs=128, classes=2):
        super().__init__()
        self.fc1, self.lif1 = nn.Linear(inputs, 16), FewSpike(0.9, merge_steps=3)
        self.fc2, self.lif2 = nn.Linear(16, classes), FewSpike(0.9, threshold=0.3)

    def forward(self, frames):
        hidden, final, spikes, potentials = self.lif1.init_leaky(), self.lif2.init_leaky(), [], []
        for step in range(frames.size(0)):
            sent, hidden = self.lif1(self.fc1(frames[step].flatten(1)), hidden)
            sent, final = self.lif2(self.fc2(sent), final)
            spikes.append(sent)
            potentials.append(final)
        return spikes, torch.stack(potentials)


def test_a_network_that_resets_itself_takes_no_state(tmp_path):
    frames, bystander = event_counts(4), FewSpike(0.5, init_hidden=True)
    hidden = [nn.Flatten(), nn.Linear(128, 9), FewSpike(0.9, init_hidden=True, output=True)]
    for net in (Looping(), OverTime(nn.Sequential(*hidden))):
        bystander(torch.ones(2))
        before = bystander.mem.clone()
        export(net, tmp_path / "a.onnx", example=frames[:, :2])
        assert torch.equal(bystander.mem, before)
        session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
        assert [port.shape for port in session.get_inputs()] == [[4, "batch", 2, 8, 8]]
        expected = quantised(net, frames)(frames)
        expected = [torch.stack(expected[0]), expected[1]] if type(net) is Looping else [expected]
        assert expected[0].any()
        np.testing.assert_equal(
            session.run(None, {"frames": frames.numpy()}), [y.numpy() for y in expected]
        )


def stepped():
    neurons = [FewSpike(0.8, init_hidden=True), crest.FSN(decay=0.5, output=True)]
    return nn.Sequential(
        nn.Flatten(), nn.Linear(FEATURES, 16), neurons[0], nn.Linear(16, 3), neurons[1]
    )


def multi_step():
    neuron = FSNode(tau=2.0, merge_steps=3)
    net = nn.Sequential(layer.Flatten(), layer.Linear(FEATURES, 16), neuron, layer.Linear(16, 3))
    functional.set_step_mode(net, "m")
    return net


@pytest.mark.parametrize("build", [stepped, multi_step, lambda: Looping(FEATURES, 3)])
def test_a_fitted_model_scores_and_predicts_from_its_file(build, tmp_path):
    model, test = crest.fit(build(), bars(48), transform=to_frame(), **QUICKLY), bars(12, seed=1)
    export(model, tmp_path / "a.onnx")
    loaded, integer = crest.load(tmp_path / "a.onnx"), quantised(model)
    frames = torch.from_numpy(np.stack([model.preprocessing(events) for events, _ in test]))
    for batch in (frames, frames[:5], frames[:5]):
        assert torch.equal(loaded.outputs(batch), integer.outputs(batch))
    accuracy = crest.evaluate(loaded, test)["accuracy"]
    assert accuracy == crest.evaluate(model, test)["accuracy"] > 0.9
    np.testing.assert_equal(crest.predict(loaded, test[1][0]), crest.predict(integer, test[1][0]))
    if build is stepped:
        first = loaded(frames[:, 0])
        assert not torch.equal(loaded(frames[:, 0]), first)
        with pytest.raises(ValueError, match=r"batch of 12.*crest\.reset"):
            loaded(frames[:5, 0])
        crest.reset(loaded)
        assert torch.equal(loaded(frames[:5, 0]), first[:5])


class KeepsItsOwnPotential(nn.Module):
    def __init__(self):
        super().__init__()
        self.lif, self.mem = FewSpike(0.9), torch.zeros(0)

    def forward(self, x):
        spikes, self.mem = self.lif(x, self.mem)
        return spikes


class Undecided(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


@pytest.mark.parametrize(
    ("build", "ending", "message"),
    [
        (KeepsItsOwnPotential, "onnx", r"state outside its neurons, from which 1\.lif"),
        (KeepsItsOwnPotential, "nir", "state outside its neurons"),
        (layer.SynapseFilter, "onnx", r"1 \(SynapseFilter\) keeps a state"),
        (Undecided, "onnx", r"1 \(Undecided\) cannot be exported"),
        (
            lambda: FewSpike(0.9, init_hidden=True, state_quant=torch.round),
            "onnx",
            "1 .*state_quant",
        ),
        (NEURONS["graded"], "nir", "1 has memory and several levels"),
        (NEURONS["Leaky"], "nir", "1 does not simply reset"),
        (NEURONS["merged PLIF"], "nir", "1 merges steps"),
        (NEURONS["Synaptic"], "nir", "1 has a synaptic current"),
        (lambda: FSNode(tau=2.0, step_mode="m"), "nir", "1 runs through a whole sequence"),
    ],
)
def test_memory_that_cannot_be_expressed_is_refused(build, ending, message, tmp_path):
    net = nn.Sequential(FSNode(tau=2.0, v_threshold=0.1), build())
    with pytest.raises(ValueError, match=message):
        export(net, tmp_path / f"a.{ending}", example=torch.zeros(2, 3))
    assert not list(tmp_path.iterdir())


def euler_steps(graph, inputs):
    """NIR's own equations, for a graph that is a chain."""
    following, potentials, outputs = dict(graph.edges), {}, []
    for x in inputs:
        name = following["input"]
        while name != "output":
            node = graph.nodes[name]
            if isinstance(node, nir.Affine):
                x = node.weight @ x + node.bias
            elif isinstance(node, nir.Scale):
                x = node.scale * x
            else:
                leaks = isinstance(node, nir.LIF | nir.LI)
                v = potentials.get(name, node.v_leak if leaks else 0)
                slope = (node.v_leak - v + node.r * x) / node.tau if leaks else node.r * x
                x = potentials[name] = v + node.metadata["dt"] * slope
                if isinstance(node, nir.LIF | nir.IF):
                    x = (x > node.v_threshold).astype(np.float32)
                    potentials[name] = np.where(x, node.v_reset, potentials[name])
            name = following[name]
        outputs.append(x)
    return np.stack(outputs)


def test_nir_holds_one_level_neurons_that_reset_to_a_fixed_potential(tmp_path):
    neurons = [
        NEURONS["LIFNode"](),
        FewSpike(
            torch.rand(9), 0.2, init_hidden=True, reset_mechanism="zero", graded_spikes_factor=2.0
        ),
        FSNode(tau=np.inf, v_threshold=0.5),
        crest.FSN(decay=0.6, output=True),
    ]
    net = nn.Sequential(*(module for neuron in neurons for module in (nn.Linear(9, 9), neuron)))
    inputs = torch.randn(30, 1, 9) * 3
    export(net, tmp_path / "a.nir", example=inputs[0])
    graph = nir.read(tmp_path / "a.nir")
    assert [type(graph.nodes[name]) for name in "1357"] == [nir.LIF, nir.LIF, nir.IF, nir.LI]
    with crest.record(integer := quantised(net, inputs[0])) as spikes:
        expected = from_rest(integer, inputs)[:, 0]
    assert spikes["5"].any()
    np.testing.assert_allclose(euler_steps(graph, inputs[:, 0].numpy()), expected, atol=1e-5)
