"""``FSNode`` and ``FewSpike`` against the neurons that they stand in for."""

import copy
import math
import pickle

import pytest
import snntorch
import torch
from snntorch import surrogate as snn_surrogate
from snntorch import utils
from spikingjelly.activation_based import functional, neuron, surrogate
from torch import nn

import crest_plugin as crest
from crest_plugin.snntorch import FewSpike
from crest_plugin.spikingjelly import FSNode
from tests.nn.test_memory import currents, gradients


def assert_same(ours, theirs, our_inputs, their_inputs, tolerance=1e-9):
    """Outputs that are spikes first, and their gradients."""
    assert 0.03 < theirs[0].mean() < 0.9
    close = {"rtol": tolerance, "atol": tolerance, "check_dtype": False}
    torch.testing.assert_close(ours, theirs, **close)
    torch.testing.assert_close(
        gradients(ours, our_inputs), gradients(theirs, their_inputs), **close
    )


NODES = [
    (neuron.LIFNode, {"tau": 2.0}),
    (neuron.LIFNode, {"tau": 3.0, "v_threshold": 0.4, "v_reset": None}),
    (neuron.LIFNode, {"decay_input": False, "v_reset": -0.3, "detach_reset": True}),
    (neuron.LIFNode, {"surrogate_function": surrogate.ATan(3.0), "v_threshold": 0.5}),
    (neuron.LIFNode, {"surrogate_function": surrogate.Erf(), "v_reset": 0.2}),
    (neuron.ParametricLIFNode, {"init_tau": 2.5, "v_threshold": 0.5, "v_reset": -0.1}),
    (neuron.ParametricLIFNode, {"init_tau": 2.5, "decay_input": False, "v_reset": None}),
    (neuron.IFNode, {"v_reset": None}),
]


@pytest.mark.parametrize("merged", [1, 3])
@pytest.mark.parametrize("step_mode", ["s", "m"])
@pytest.mark.parametrize(("kind", "options"), NODES)
def test_fsnode_has_the_nodes_spikes_potential_and_gradients(kind, options, step_mode, merged):
    theirs, x = kind(**options).double(), currents(12, 4, 9)
    no_leak = {"tau": math.inf} if kind is neuron.IFNode else {}
    ours = FSNode(**options, **no_leak, merge_steps=merged, step_mode=step_mode).double()
    ours.load_state_dict(theirs.state_dict())
    values = ours(x) if step_mode == "m" else torch.stack([ours(step) for step in x])
    spikes = torch.stack([sum(theirs(step) for _ in range(merged)) / merged for step in x])
    assert_same(
        [values, ours.v], [spikes, theirs.v], [x, *ours.parameters()], [x, *theirs.parameters()]
    )


def test_a_bare_fsnode_is_stateless_until_it_is_multi_step():
    x, node = currents(8, 4, 9), FSNode()
    assert torch.equal(torch.stack([node(step) for step in x]), crest.FSN()(x))
    functional.set_step_mode(node, "m")
    assert torch.equal(node(x), neuron.LIFNode(step_mode="m")(x))
    functional.reset_net(node)
    assert node.v == 0.0


def test_a_graded_fsnode_remembers_when_multi_step_unless_its_decay_is_0():
    x = currents(8, 4, 9)
    leaky = crest.FSN(4, 2.0, decay=0.5, step_mode="m")
    assert torch.equal(FSNode(4, 2.0, step_mode="m")(x), leaky(x))
    assert torch.equal(FSNode(4, 2.0, decay=0, tau=3.0, step_mode="m")(x), crest.FSN(4, 2.0)(x))


@pytest.mark.parametrize("step_mode", ["s", "m"])
def test_v_seq_is_the_nodes(step_mode):
    options, x = {"tau": 2.0, "store_v_seq": True}, currents(6, 4, 9)
    ours, theirs = FSNode(**options, step_mode=step_mode), neuron.LIFNode(**options, step_mode="m")
    theirs(x)  # 0.0.0.0.14 stores none in single steps
    for part in [x] if step_mode == "m" else x:
        ours(part)
    torch.testing.assert_close(ours.v_seq, theirs.v_seq)


def test_spikingjellys_tools_reach_a_plain_fsn_with_a_decay():
    net, x = nn.Sequential(crest.FSN(decay=0.5)), currents(5, 2, 3)
    functional.set_step_mode(net, "m")
    first = net(x)
    functional.detach_net(net)
    assert not net[0].potential.requires_grad
    functional.reset_net(net)
    assert torch.equal(net(x), first)
    assert not torch.equal(first, crest.FSN()(x))


LEAKY = [
    {"beta": 0.9},
    {"beta": 0.5, "threshold": 0.5, "spike_grad": snn_surrogate.fast_sigmoid(5)},
    {"beta": 0.8, "reset_mechanism": "zero", "spike_grad": snn_surrogate.sigmoid(3)},
    {"beta": 0.5, "reset_mechanism": "none", "learn_beta": True},
    {"beta": torch.linspace(0.1, 1.2, 9), "learn_beta": True, "learn_threshold": True},
    {"beta": 0.9, "threshold": torch.linspace(0.5, 2, 9), "learn_threshold": True},
    {"beta": 0.9, "reset_delay": False},
    {"beta": 0.9, "reset_delay": False, "reset_mechanism": "zero"},
    {"beta": 0.9, "spike_grad": snn_surrogate.straight_through_estimator()},
    {"beta": 0.9, "state_quant": lambda mem: mem + (mem.mul(4).round() / 4 - mem).detach()},
]


@pytest.mark.parametrize("merged", [1, 3])
@pytest.mark.parametrize("options", LEAKY)
def test_fewspike_has_leakys_spikes_potential_and_gradients(options, merged):
    theirs = snntorch.Leaky(**copy.deepcopy(options)).double()
    ours = FewSpike(**copy.deepcopy(options), merge_steps=merged).double()
    assert ours.state_dict().keys() == theirs.state_dict().keys()
    x, our_mem, their_mem = currents(12, 4, 9), ours.init_leaky(), theirs.init_leaky()
    values, spikes = [], []
    for step in x:
        value, our_mem = ours(step, our_mem)
        values.append(value)
        for _ in range(merged):
            spike, their_mem = theirs(step, their_mem)
            spikes.append(spike)
    spikes = torch.stack(spikes).unflatten(0, (-1, merged)).mean(1)
    inputs = [x, *ours.parameters()], [x, *theirs.parameters()]
    assert_same(
        [torch.stack(values), our_mem], [spikes, their_mem], *inputs, 1e-5
    )  # its are float32


@pytest.mark.parametrize(
    "duplicate", [lambda m: m, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_utils_reset_reaches_it_and_only_then_may_the_batch_change(duplicate):
    net = duplicate(nn.Sequential(FewSpike(beta=0.9, init_hidden=True, output=True)))
    assert [net(torch.full((2, 1), 0.6))[0][0].item() for _ in range(3)] == [0, 1, 0]
    with pytest.raises(ValueError, match=r"utils\.reset"):
        net(torch.ones(3, 1))
    utils.reset(net)
    spk, mem = net(torch.full((3, 1), 0.5))
    assert (spk.sum(), mem.sum()) == (0, 1.5)
    assert mem is net[0].mem


def test_fewspike_is_stateless_without_beta_or_with_a_decay_of_0():
    x = currents(4, 9)
    for stateless in (FewSpike(), FewSpike(beta=0.9, decay=0)):
        stateless(x)
        assert torch.equal(stateless(x)[0], crest.FSN()(x))


@pytest.mark.parametrize(("merged", "steps"), [(1, 1), (2, 2), (5, 3), (15, 4), (16, 5)])
def test_merged_steps_are_sent_as_the_bits_of_their_count(merged, steps):
    first = FSNode(tau=2.0, merge_steps=merged, step_mode="m")
    net, x = nn.Sequential(first, nn.Linear(9, 2)).double(), currents(6, 4, 9) * 3
    values = net(x)
    functional.reset_net(net)
    with crest.spiking(net):
        on_spikes = net(x)
    assert first.steps == steps
    torch.testing.assert_close(on_spikes, values, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: FewSpike(threshold=0.5), "give beta too"),
        (lambda: FewSpike(0.9, merge_steps=4, steps=2), "at least 3"),
        (lambda: FewSpike(0.9, merge_steps=4, alpha=2.0), "do not apply"),
        (lambda: FewSpike(0.9, threshold=0.5, alpha=2.0), "not both"),
        (lambda: FSNode(tau=0.5), "above 1"),
        (lambda: FSNode(tau=2.0, decay=0.5), "give one"),
        (lambda: FSNode(merge_steps=0), "merge_steps"),
    ],
)
def test_arguments_that_cannot_mean_what_they_say_are_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
