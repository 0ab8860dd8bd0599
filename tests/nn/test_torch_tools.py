"""The neuron under torch's checkpoints, tracers and loaders, and beside other tensor types."""

import copy
import threading
from functools import partial

import pytest
import torch
import torch.distributed.checkpoint as distributed_checkpoint
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import crest_plugin as crest
from crest_plugin.nn.spike_tensor import trains_of
from crest_plugin.snntorch import FewSpike
from crest_plugin.spikingjelly import FSNode
from tests.foreign_models import ExplicitStateNet, WrappedWeightLinear
from tests.spies import SynapseSpy

NEURONS = [crest.FSN, FSNode, partial(FewSpike, init_hidden=True)]


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.parametrize("learn_alpha", [False, True])
def test_a_calibrated_alpha_survives_a_loader_that_goes_by_the_targets_keys(learn_alpha, tmp_path):
    model = nn.Sequential(nn.ReLU())
    source = crest.convert(model, torch.rand(999) * 40, learn_alpha=learn_alpha)
    distributed_checkpoint.save(source.state_dict(), checkpoint_id=tmp_path)
    target = crest.convert(model, learn_alpha=learn_alpha)
    state = target.state_dict()
    distributed_checkpoint.load(state, checkpoint_id=tmp_path)
    target.load_state_dict(state)
    assert target[0].alpha == 40


@pytest.mark.parametrize("neuron", NEURONS)
def test_alpha_as_the_first_release_saved_it(neuron):
    fixed, learnt = neuron(), neuron(learn_alpha=True)
    alpha = torch.tensor(0.7, dtype=torch.float64)
    fixed.load_state_dict({})
    assert not fixed.state_dict()
    fixed.load_state_dict({"alpha": alpha})
    learnt.load_state_dict({"alpha": alpha, "log_gain": torch.tensor(2.0).log()})
    assert (fixed.alpha, learnt.alpha) == (0.7, pytest.approx(1.4))


@pytest.mark.parametrize("neuron", NEURONS)
def test_a_learnt_alpha_on_the_meta_device(neuron):
    trained = neuron(alpha=2.0, learn_alpha=True)
    trained.log_gain.data.fill_(1.0)
    with torch.device("meta"):
        assigned, emptied = neuron(learn_alpha=True), neuron(learn_alpha=True)
        assert "alpha=3" in repr(assigned)
        assert assigned(torch.empty(2, 3)).shape == (2, 3)
        emptied.load_state_dict(assigned.state_dict())
    assigned.load_state_dict(trained.state_dict(), assign=True)
    assert assigned.alpha == pytest.approx(2 * torch.e)
    emptied.to_empty(device="cpu").log_gain.data.fill_(9.0)
    emptied.reset_parameters()
    assert emptied.alpha == 3


@pytest.mark.parametrize("reentrant", [False, True])
def test_the_firing_rate_of_a_checkpointed_neuron(reentrant):
    neuron, u = crest.FSN(), torch.tensor([0.5, 1.0, 2.0], requires_grad=True)
    with crest.FiringRate(neuron) as rate:
        values = checkpoint(neuron, u, use_reentrant=reentrant)
    (rate.value + 0 * values.sum()).backward()
    assert u.grad.tolist() == pytest.approx([0.081, 0.044, 0.023], abs=5e-4)


def gradients(block, run, backward_inside):
    """Of a network in which the checkpointed part is fed spikes, and feeds spikes on."""
    torch.manual_seed(0)
    part = nn.Sequential(
        *(crest.FSN(4), nn.Conv1d(2, 3, 2), crest.FSN(learn_alpha=True), nn.MaxPool1d(2)),
        *(nn.Linear(3, 4), crest.FSN(inplace=True)),
    )
    net = nn.Sequential(nn.Linear(7, 7), crest.FSN(), part, nn.Linear(4, 2)).double()
    with block(net) as entered:
        loss = net[3](run(part, net[:2](torch.randn(5, 2, 7).double() * 3))).square().sum()
        loss = loss + getattr(entered, "value", 0)
        if backward_inside:
            loss.backward()
    if not backward_inside:
        loss.backward()
    return [getattr(entered, "value", loss), *(weight.grad for weight in net.parameters())]


@pytest.mark.parametrize("backward_inside", [False, True])
@pytest.mark.parametrize(
    ("block", "reentrant"),
    [(crest.FiringRate, False), (crest.spiking, False), (crest.spiking, True)],
)
def test_a_checkpoint_changes_no_gradient(block, reentrant, backward_inside):
    expected = gradients(block, lambda part, x: part(x), backward_inside)
    found = gradients(block, partial(checkpoint, use_reentrant=reentrant), backward_inside)
    assert all(gradient.any() for gradient in expected)
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("first", [nn.Linear(3, 3), nn.Flatten(0)])
def test_a_firing_rate_that_a_reentrant_checkpoint_cuts_off_is_refused(first):
    net = nn.Sequential(first, crest.FSN())
    with crest.FiringRate(net) as rate:
        checkpoint(net, torch.ones(2, 3, requires_grad=True), use_reentrant=True)
    with pytest.raises(ValueError, match="use_reentrant=False"):
        rate.value.backward()


@pytest.mark.parametrize("options", [{}, {"learn_alpha": True}, {"rule": "bp"}])
@pytest.mark.parametrize("neuron", NEURONS)
def test_a_symbolic_trace_keeps_the_neuron(neuron, options):
    net, x = nn.Sequential(neuron(**options), nn.Linear(4, 2)), torch.randn(3, 4)
    traced = torch.fx.symbolic_trace(net)
    assert torch.equal(traced(x), net[1](crest.FSN()(x)))
    with crest.spiking(traced), SynapseSpy(traced) as spy:
        traced(x)
    assert spy.binary == {"1": [True] * 5}


def test_a_symbolic_trace_of_a_neuron_alone_and_of_explicit_states():
    assert torch.fx.symbolic_trace(crest.FSN())(torch.ones(1)).item() == 0.9375
    net, x = ExplicitStateNet(FewSpike), torch.rand(2, 784)
    assert torch.equal(torch.fx.symbolic_trace(net)(x), net(x))


def test_a_weight_in_a_wrapper_is_fed_spikes():
    net, x = nn.Sequential(crest.FSN(), WrappedWeightLinear(4, 2)), torch.randn(3, 4)
    with crest.spiking(net), SynapseSpy(net) as spy:
        found = net(x)
    torch.testing.assert_close(found, F.linear(crest.FSN()(x), net[1].weight, net[1].bias))
    assert spy.binary == {"1": [True] * 5}


def test_another_tensor_subclass_keeps_its_own_rules():
    class Doubling(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            result = super().__torch_function__(func, types, args, kwargs)
            return result * 2 if func is F.linear else result

    net = nn.Sequential(crest.FSN())
    with crest.spiking(net):
        assert F.linear(net[0](torch.ones(2)), torch.ones(1, 2).as_subclass(Doubling)) == 3.75


def is_on_spikes(net):
    return bool(trains_of(net[0](torch.ones(1))))


def is_compiling_on():
    return torch.compile(lambda x: x + torch.compiler.is_compiling(), backend="eager")(
        torch.zeros(())
    )


@given(st.permutations(range(3)))
def test_blocks_may_end_in_any_order(order):
    net = nn.Sequential(crest.FSN())
    assert is_compiling_on()
    blocks = [crest.spiking(net) for _ in order]
    for block in blocks:
        block.__enter__()
    for index in order:
        assert is_on_spikes(net)
        assert not is_compiling_on()
        blocks[index].__exit__(None, None, None)
    assert not is_on_spikes(net)
    assert is_compiling_on()


def test_blocks_in_two_threads():
    net, entered, may_leave = nn.Sequential(crest.FSN()), threading.Event(), threading.Event()

    def other():
        with crest.spiking(net):
            entered.set()
            may_leave.wait()

    thread = threading.Thread(target=other, daemon=True)
    thread.start()
    entered.wait()
    with crest.spiking(net):
        may_leave.set()
        thread.join()
        assert is_on_spikes(net)
        assert not is_on_spikes(copy.deepcopy(net))
    assert not is_on_spikes(net)
    assert is_compiling_on()
