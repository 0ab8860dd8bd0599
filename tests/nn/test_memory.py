"""Neurons with memory, against a slow loop and against the hosts' own neurons."""

import copy
import itertools
import pickle

import pytest
import torch
from torch import nn

import crest_plugin as crest
from crest_plugin.nn.dynamics import CONJOINT, Dynamics, Surrogate, run_steps
from crest_plugin.nn.sequence import run_sequence

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NO_GPU)]


def currents(*shape, dtype=torch.float64, device="cpu"):
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=dtype)
    return (noise + 0.4).to(device).requires_grad_()


def gradients(outputs, inputs):
    generator = torch.Generator().manual_seed(1)
    weights = [torch.randn(x.shape, generator=generator).to(x) for x in outputs]
    return torch.autograd.grad(outputs, inputs, weights, materialize_grads=True)


def slow_loop(x, stateless, decay, subtract=False, gain=1.0):
    u = y = torch.zeros_like(x[0])
    values = []
    for step in x:
        u = decay * (u - y if subtract else u) + gain * step
        values.append(y := stateless(u))
    return torch.stack(values)


@pytest.mark.parametrize("step_mode", ["s", "m"])
@pytest.mark.parametrize("subtract", [False, True])
@pytest.mark.parametrize("learn_alpha", [False, True])
def test_a_decay_learnt_by_channel_equals_the_slow_loop(step_mode, subtract, learn_alpha):
    options = {"learn_decay": True, "scale_input": True, "learn_alpha": learn_alpha}
    neuron = crest.FSN(3, 2.0, [0.2, 0.5, 0.9], subtract=subtract, step_mode=step_mode, **options)
    stateless = crest.FSN(3, 2.0, learn_alpha=learn_alpha).double()
    stateless.log_gain, x = neuron.double().log_gain, currents(9, 2, 3, 5)
    values = neuron(x) if step_mode == "m" else torch.stack([neuron(step) for step in x])
    decay = neuron.decay_logit.sigmoid()[:, None]
    expected = slow_loop(x, stateless, decay, subtract, (1 - decay**2).sqrt())
    torch.testing.assert_close(values, expected)
    inputs = [x, *neuron.parameters()]
    torch.testing.assert_close(gradients([values], inputs), gradients([expected], inputs))


def variants():
    """Each order, reset and surrogate, with one level or several, merged or not."""
    shapes = itertools.cycle(["atan", "sigmoid", "fast_sigmoid"])
    for reset, is_late, top in itertools.product(
        ["none", "subtract", "zero"], [False, True], [1, 3]
    ):
        surrogate, rest = (
            Surrogate(next(shapes), 2.5),
            -0.25 if reset == "zero" and not is_late else 0.0,
        )
        merged = 1 if top == 3 and is_late else 3
        yield Dynamics(0.75, 0.5, 0.5, top, merged, reset, rest, surrogate, resets_late=is_late)
    yield Dynamics(0.75, 0.5, 0.5, 1, 1, "zero", 0.0, Surrogate("atan", 2), detaches_reset=True)
    yield Dynamics(0.75, 0.5, 0.25, 7, 1, "subtract", 0.0, CONJOINT)
    yield Dynamics(0.75, 0.5, 0.25, 7, 2, is_readout=True)


def assert_kernels_equal_portable(dynamics, dtype, device, shape=(4, 3, 5, 7)):
    # On a binary grid every potential is exact, and many lie on a threshold.
    x = (currents(*shape, dtype=dtype, device=device) * 8).round().div(8).detach().requires_grad_()
    state = x[0].detach().flip(0).requires_grad_()
    settings = {
        "decay": x.new_tensor([[0.5], [0.75], [1.0], [0.25], [0.0]]).requires_grad_(),
        "gain": x.new_tensor(0.5).requires_grad_(),
        "threshold": x.new_tensor([0.5, 1.0, 0.25, 0.5, 2.0, 0.5, 1.0]).requires_grad_(),
    }
    for first, given in ((state, settings), (None, {})):
        own = dynamics._replace(**given)
        inputs = [x, *given.values(), *([state] if given else [])]
        fast = run_sequence(x, first, own, 0.5)
        values, states = run_steps(x, first, own, 0.5)
        assert "Sequence" in fast[0].grad_fn.name()
        torch.testing.assert_close(fast, (values, states[-1]))
        tolerance = 1e-9 if dtype == torch.float64 else 1e-3
        slow = gradients([values, states[-1]], inputs)
        torch.testing.assert_close(gradients(fast, inputs), slow, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dynamics", list(variants()), ids=lambda d: f"{d.reset}-{d.top}")
def test_the_kernels_equal_the_portable_operations(dynamics, device):
    assert_kernels_equal_portable(dynamics, torch.float32, device)
    if device == "cpu":
        assert_kernels_equal_portable(dynamics, torch.float64, device)


@pytest.mark.parametrize("device", DEVICES)
def test_many_blocks_on_several_threads(device):
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert_kernels_equal_portable(next(variants()), torch.float32, device, (3, 151, 5, 7))
    finally:
        torch.set_num_threads(threads)


LAYOUTS = {
    "channels last": lambda x: x.movedim(2, -1).contiguous().movedim(-1, 2),
    "batch first": lambda x: x.transpose(0, 1).contiguous().transpose(0, 1),
    "with gaps": lambda x: x.repeat_interleave(2, -1)[..., ::2],
    "still": lambda x: x[0].expand_as(x),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_memory_layout(layout, device):
    leaf = currents(5, 2, 3, 4, 4, dtype=torch.float32, device=device)
    x, decay = LAYOUTS[layout](leaf), torch.tensor([0.25, 0.5, 1.0], device=device)
    neuron = crest.FSN(decay=decay, step_mode="m")
    values = torch.cat([neuron(x[:2]), neuron(x[2:])])
    expected = slow_loop(x, crest.FSN(), decay.view(3, 1, 1))
    assert torch.equal(values, expected)
    values.sum().backward(retain_graph=True)  # whose gradient has no memory of its own
    torch.testing.assert_close(leaf.grad, torch.autograd.grad(expected.sum(), leaf)[0])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_keeps_its_state_in_float32(dtype, device):
    x = currents(20, 4, 8, dtype=torch.float32, device=device).to(dtype)
    neuron = crest.FSN(decay=0.875, step_mode="m")
    values, expected = neuron(x), slow_loop(x.float(), crest.FSN(), 0.875).to(dtype)
    assert (values.dtype, neuron.potential.dtype) == (dtype, torch.float32)
    assert torch.equal(values, expected)
    torch.testing.assert_close(gradients([values], [x]), gradients([expected], [x]))


def test_no_decay_is_the_stateless_neuron():
    neuron = crest.FSN(decay=0.0, subtract=True)
    assert type(neuron) is crest.FSN
    assert vars(neuron).keys() == vars(crest.FSN()).keys()


def test_detaching_keeps_the_state_and_cuts_its_gradient():
    neuron, x = crest.FSN(decay=0.5, step_mode="m"), currents(6, 4, 3)
    neuron(x[:3])
    crest.detach(neuron)
    second = neuron(x[3:])
    assert torch.equal(second, slow_loop(x, crest.FSN(), 0.5)[3:])
    (gradient,) = gradients([second], [x])
    assert not gradient[:3].any()
    assert gradient[3:].any()


def test_another_batch_size_needs_a_reset():
    neuron = crest.FSN(decay=0.5)
    neuron(torch.ones(4, 3))
    with pytest.raises(ValueError, match=r"remembers a step of \[4, 3\].*crest.reset"):
        neuron(torch.ones(1, 3))  # which would broadcast
    crest.reset(neuron)
    assert neuron(torch.ones(1, 3)).tolist() == [[0.9375] * 3]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("step_mode", ["s", "m"])
def test_spikes_equal_values_at_every_step(step_mode, device):
    torch.manual_seed(0)
    first, second = (crest.FSN(decay=0.7, subtract=r, step_mode=step_mode) for r in (False, True))
    model = nn.Sequential(first, nn.Linear(6, 9), second, nn.Linear(9, 2)).to(device).double()
    x = currents(12, 4, 6, device=device)

    def run():
        crest.reset(model)
        return model(x) if step_mode == "m" else torch.stack([model(step) for step in x])

    values, seen = run(), []
    model[3].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]._trains))
    with crest.spiking(model):
        on_spikes = run()
    assert all(seen)
    torch.testing.assert_close(on_spikes, values, rtol=0, atol=1e-9)
    torch.testing.assert_close(gradients([on_spikes], [x]), gradients([values], [x]))


def test_a_readout_gives_its_potential():
    neuron = crest.FSN(decay=0.5, output=True, step_mode="m")
    assert neuron(torch.tensor([[8.0], [-6.0], [0.0]])).flatten().tolist() == [8, -2, -1]


def test_second_derivatives_and_compilation():
    neuron, x = crest.FSN(decay=0.5, learn_decay=True, step_mode="m").double(), currents(3, 2, 4)

    def penalty(run):
        crest.reset(neuron)
        (first,) = torch.autograd.grad(run(x).square().sum(), x, create_graph=True)
        return torch.autograd.grad(first.square().sum(), [x, neuron.decay_logit])

    expected = penalty(lambda x: slow_loop(x, crest.FSN(), neuron.decay_logit.sigmoid()))
    torch.testing.assert_close(penalty(neuron), expected)
    crest.reset(neuron)
    compiled = torch.compile(neuron, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(x), slow_loop(x, crest.FSN(), 0.5))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_starts_at_rest(duplicate):
    neuron, x = crest.FSN(decay=0.5, learn_decay=True), currents(2, 3)
    first = neuron(x)
    assert torch.equal(duplicate(neuron)(x), first)
    assert not torch.equal(neuron(x), first)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"decay": 1.5}, "from 0 to 1"),
        ({"decay": float("nan")}, "from 0 to 1"),
        ({"decay": "high"}, "from 0 to 1"),
        ({"decay": 1.0, "scale_input": True}, "no input"),
        ({"learn_decay": True}, "above 0"),
        ({"decay": 0.5, "rule": "bp"}, "rule"),
        ({"decay": [0.5, 0.5]}, 'step_mode="m"'),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(ValueError, match=cause):
        crest.FSN(**options)(torch.ones(5, 4, 2))
