"""Run on SpikingJelly 2.0 and on 0.0.0.0.14."""

import copy
import pickle

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from spikingjelly.activation_based import functional, layer, monitor, neuron, surrogate
from spikingjelly.activation_based.model import parametric_lif_net, sew_resnet, spiking_resnet
from torch import nn

import crest_plugin as crest
from crest_plugin.spikingjelly import Conjoint, FSNode

needs_few_spike_node = pytest.mark.skipif(
    not hasattr(neuron, "FewSpikeNode"), reason="FewSpikeNode is new in SpikingJelly 2.0"
)


def few_spike_node(steps, alpha, dtype):
    weights = alpha / 2 ** torch.arange(1, steps + 1, dtype=dtype)
    table = neuron.FewSpikeTable(weights, weights, weights)
    return neuron.FewSpikeNode(table, Conjoint(steps, alpha))


@needs_few_spike_node
@given(
    st.integers(1, 8),
    st.sampled_from([1.0, 2.0, 3.0, 5.0]),
    st.sampled_from([torch.float32, torch.float64]),
)
def test_equals_few_spike_node_boundaries_included(steps, alpha, dtype):
    edges = torch.arange(-2, 2**steps + 3, dtype=dtype) * alpha / 2**steps
    beside = [edges.nextafter(edges + side) for side in (-1, 1)]
    u = torch.cat([edges, *beside, torch.randn(200, dtype=dtype) * alpha])
    assert torch.equal(FSNode(steps, alpha)(u), few_spike_node(steps, alpha, dtype)(u))


@needs_few_spike_node
@pytest.mark.parametrize(("steps", "alpha"), [(1, 1.0), (5, 3.0), (8, 5.0)])
def test_conjoint_gives_few_spike_node_a_gradient_of_one(steps, alpha):
    u = (torch.arange(-1024, 7168, dtype=torch.float64) / 1024).requires_grad_()
    few_spike_node(steps, alpha, torch.float64)(u).sum().backward()
    torch.testing.assert_close(u.grad, ((u >= 0) & (u < alpha)).double())


def test_conjoint_is_a_surrogate_function():
    function = Conjoint(steps=2, alpha=2.0)
    assert isinstance(function, surrogate.SurrogateFunctionBase)
    x = torch.tensor([-0.6, -0.5, -0.1, 0.0, 0.4, 0.5], requires_grad=True)
    spikes = pickle.loads(pickle.dumps(function))(x)
    assert spikes.tolist() == [0, 0, 0, 1, 1, 1]
    assert torch.autograd.grad(spikes.sum(), x)[0].tolist() == [0, 2, 2, 2, 2, 0]
    function.set_spiking_mode(False)
    assert torch.autograd.grad(function(x + 0.01).sum(), x)[0].tolist() == [0, 2, 2, 2, 2, 0]
    with pytest.raises(ValueError, match="steps"):
        Conjoint(steps=0)


@pytest.mark.parametrize("step_mode", "sm")
def test_conjoint_in_a_lif_neuron(step_mode):
    node = neuron.LIFNode(surrogate_function=Conjoint(2, 2.0), step_mode=step_mode)
    x = torch.tensor([[0.2, 1.8, 2.2]], requires_grad=True)
    spikes = node(x)
    spikes.sum().backward()
    assert (spikes.tolist(), x.grad.tolist()) == ([[0, 0, 1]], [[0, 1, 1]])


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (spiking_resnet.spiking_resnet18, (2, 2, 3, 32, 32)),
        (lambda **kw: sew_resnet.sew_resnet18(cnf="ADD", **kw), (2, 2, 3, 32, 32)),
        (lambda **kw: parametric_lif_net.NMNISTNet(channels=4, **kw), (2, 2, 2, 34, 34)),
    ],
)
@pytest.mark.parametrize("options", [{"decay": 0}, {"merge_steps": 4}], ids=str)
def test_in_the_zoo_both_step_modes_agree_and_train(build, shape, options):
    usual = {"surrogate_function": surrogate.ATan(), "detach_reset": True, "tau": 2.0}
    net = build(spiking_neuron=FSNode, v_threshold=0.2, **usual, **options).double()
    x = torch.rand(shape)
    functional.set_step_mode(net, "m")
    net(x.double()).square().sum().backward()
    assert next(net.parameters()).grad.any()
    functional.reset_net(net)

    together = net.eval()(x.double())
    functional.reset_net(net)
    functional.set_step_mode(net, "s")
    torch.testing.assert_close(torch.stack([net(step) for step in x.double()]), together)


def test_monitors_and_reset():
    net = nn.Sequential(FSNode(decay=0, step_mode="m", store_v_seq=True))
    outputs = monitor.OutputMonitor(net, FSNode)
    potentials = monitor.AttributeMonitor("v_seq", False, net, FSNode)
    gradients = monitor.GradInputMonitor(net, FSNode)
    x = torch.tensor([[1.0], [-1.0]], requires_grad=True)
    net(x).sum().backward()
    assert outputs["0"][0].tolist() == [[0.9375], [0]]
    assert potentials[0].tolist() == x.tolist()
    assert gradients[0].tolist() == [[1], [0]]
    functional.reset_net(net)
    assert (net[0].v, net[0].v_seq) == (0, None)


@pytest.mark.parametrize("decay", [0, 0.5])
def test_copies_compiles_and_refuses_a_misspelt_argument(decay):
    node, x = FSNode(3, 2.0, decay, step_mode="m"), torch.randn(2, 9)
    compiled = torch.compile(node, fullgraph=True, backend="aot_eager")
    for other in (copy.deepcopy(node), pickle.loads(pickle.dumps(node)), compiled):
        assert torch.equal(other(x), crest.FSN(3, 2.0, decay, step_mode="m")(x))
    with pytest.raises(TypeError, match="step"):
        FSNode(step=3)


@pytest.fixture
def lif_net():
    net = nn.Sequential(
        *(layer.Linear(6, 8), neuron.IFNode(), layer.Linear(8, 8), neuron.ParametricLIFNode()),
        *(layer.Linear(8, 3), neuron.LIFNode()),
    )
    functional.set_step_mode(net, "m")
    return net


@pytest.mark.parametrize("memory", [False, True])
def test_convert_mid_training_keeps_chosen_layers_resettable(lif_net, memory):
    x = torch.randn(4, 5, 6) * 3
    functional.reset_net(lif_net)  # fills the cache of modules to reset
    lif_net(x)
    mixed = crest.convert(lif_net, keep="1", memory=memory)
    assert [type(m) for m in mixed[1::2]] == [neuron.IFNode, FSNode, FSNode]
    assert [m.output for m in mixed[3::2]] == [False, not memory]
    assert mixed[3].step_mode == "m"
    functional.reset_net(mixed)
    assert mixed[1].v == 0
    assert lif_net[1].v.any()
    expected = mixed(x)
    functional.reset_net(mixed)
    with crest.spiking(mixed):
        torch.testing.assert_close(mixed(x), expected)


@pytest.mark.parametrize("step_mode", "sm")
@pytest.mark.parametrize("kind", [neuron.IFNode, neuron.LIFNode, neuron.ParametricLIFNode])
def test_a_converted_zoo_model_trains_in_chunks_as_the_original_does(kind, step_mode):
    options = {"v_threshold": 0.3, "surrogate_function": surrogate.ATan(), "detach_reset": True}
    original = parametric_lif_net.NMNISTNet(4, kind, **options).double()
    functional.set_step_mode(original, step_mode)
    x, results = torch.rand(2, 3, 2, 2, 34, 34).double(), []
    converted = crest.convert(original)
    assert not any(isinstance(module, kind) for module in converted.modules())
    for net in (converted, original):
        torch.manual_seed(0)  # for its dropout
        for chunk in x:
            output = net(chunk) if step_mode == "m" else torch.stack([net(step) for step in chunk])
            output.square().sum().backward()
            functional.detach_net(net)
        results.append((output, {name: weight.grad for name, weight in net.named_parameters()}))
    assert output.any()
    torch.testing.assert_close(*results)


def test_monitors_record_of_a_converted_network_what_they_did(lif_net):
    x, kinds, records = torch.randn(4, 5, 6) * 9, (neuron.BaseNode, FSNode), []
    for net in (crest.convert(lif_net), lif_net):
        for node in net[1::2]:
            node.store_v_seq = True
        monitors = [
            monitor.OutputMonitor(net, kinds),
            monitor.AttributeMonitor("v_seq", False, net, kinds),
            monitor.GradInputMonitor(net, kinds),
        ]
        net(x).sum().backward()
        records.append([each.records for each in monitors])
    assert list(map(len, records[0])) == [3, 3, 3]
    torch.testing.assert_close(*records)


@pytest.mark.parametrize(
    ("name", "value"),
    [("tau", 4.0), ("v_threshold", 0.3), ("v_reset", None), ("v", 0.9), ("v", torch.ones(5, 6))],
)
def test_what_is_assigned_later_takes_effect(name, value):
    x, nodes = torch.randn(4, 5, 6) * 3, [kind(step_mode="m") for kind in (FSNode, neuron.LIFNode)]
    for node in nodes:
        setattr(node, name, value)
    spikes = nodes[0](x)
    assert torch.equal(spikes, nodes[1](x))
    assert not torch.equal(spikes, neuron.LIFNode(step_mode="m")(x))


@pytest.mark.skipif(not hasattr(functional, "set_backend"), reason="gone in SpikingJelly 2.0")
def test_set_backend_changes_nothing(lif_net):
    converted, x = crest.convert(lif_net), torch.randn(4, 5, 6) * 9
    functional.set_backend(converted, "torch")
    assert torch.equal(converted(x), lif_net(x))


def test_a_subclass_with_a_charge_or_reset_of_its_own_is_left():
    def overriding(*methods):
        return type("Own", (neuron.LIFNode,), dict.fromkeys(methods, lambda self, x: None))

    own_methods = ("neuronal_charge", "neuronal_reset", "materialize_states")  # by version
    nodes = [overriding(name)() for name in own_methods if hasattr(neuron.LIFNode, name)]
    converted = crest.convert(nn.Sequential(overriding("label")(), *nodes))
    assert nodes
    assert [type(node) for node in converted] == [FSNode, *map(type, nodes)]


def test_profile_counts_every_time_step_and_leaves_the_state(lif_net):
    x = torch.randn(4, 5, 6) * 3
    spikes = lif_net[:2](x)
    potential = lif_net[1].v
    report = crest.profile(lif_net, x)
    layers = {row.name: row for row in report.layers}
    assert (report.samples, report.macs, report.neuron_updates) == (5, 4 * 6 * 8, 4 * (8 + 8 + 3))
    assert layers["2"].accumulates == spikes.sum().item() * 8 / 5 > 0
    assert layers["1"].firing_rate == pytest.approx(spikes.mean().item())
    assert layers["1"].energy_mj == pytest.approx(4 * 8 * 4.6e-9)
    rate = spikes.mean().item()
    assert layers["2"].paper_energy_mj == pytest.approx(
        4 * 64 * (rate * 0.9e-9 + (1 - rate) * 4.6e-9)
    )
    assert lif_net[1].v is potential
    assert lif_net.training
