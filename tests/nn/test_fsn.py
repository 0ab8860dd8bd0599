import copy
import io
import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import crest_plugin as crest
from crest_plugin.nn import few_spikes, fused

DTYPES = [torch.float64, torch.float32, torch.bfloat16, torch.float16]


def value_and_gradient(function, u, upstream=None):
    u = u.detach().requires_grad_()
    value = function(u)
    return value, torch.autograd.grad(value, u, value * 0 + 1 if upstream is None else upstream)[0]


def around_boundaries(steps, alpha, dtype):
    edges = (torch.arange(-2, 2**steps + 3, dtype=torch.float64) * alpha / 2**steps).to(dtype)
    return torch.cat([edges, edges.nextafter(edges + 9), edges.nextafter(edges - 9)])


def test_the_worked_example():
    neuron, u = crest.FSN(), torch.tensor([1.0, 2.95, -1.0, 50.0])
    assert neuron(u).tolist() == [0.9375, 2.90625, 0.0, 2.90625]
    assert neuron.spikes(u).T.tolist() == [[0, 1, 0, 1, 0], [1] * 5, [0] * 5, [1] * 5]


def test_gradient_window_includes_both_ends():
    u = torch.tensor([-1e-30, -0.0, 0.0, 1.0, 2.90625, 2.9063, math.inf, -math.inf])
    assert value_and_gradient(crest.FSN(), u)[1].tolist() == [0, 1, 1, 1, 1, 0, 0, 0]


@given(st.integers(1, 10), st.floats(0.01, 50), st.sampled_from(DTYPES))
def test_value_is_the_floor_and_the_weighted_sum_of_spikes(steps, alpha, dtype):
    neuron = crest.FSN(steps, alpha)
    u = torch.cat([around_boundaries(steps, alpha, dtype), (torch.randn(99) * alpha).to(dtype)])
    real = np.float64 if dtype == torch.float64 else np.float32
    quantum = real(alpha / 2**steps)
    level = np.clip(np.floor(u.double().numpy().astype(real) / quantum), 0, 2**steps - 1)
    assert torch.equal(neuron(u), torch.from_numpy(level * quantum).to(dtype))
    bits = [[int(n) >> (steps - t) & 1 for n in level] for t in range(1, steps + 1)]
    assert neuron.spikes(u).tolist() == bits


LAYOUTS = {
    "contiguous": lambda u: u,
    "channels last": lambda u: u.contiguous(memory_format=torch.channels_last),
    "transposed": lambda u: u.transpose(0, 3),
    "with gaps": lambda u: u[:, ::2, 1:],
    "expanded": lambda u: u[:1].expand(3, -1, -1, -1),
    "scalar": lambda u: u[0, 0, 0, 0],
    "empty": lambda u: u[:0],
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_kernels_equal_the_portable_operations(dtype, layout, device):
    u = LAYOUTS[layout]((torch.randn(7, 9, 45, 47) * 2).to(device, dtype))  # enough for two threads
    upstream = torch.randn(u.shape).to(device, dtype)
    fast = value_and_gradient(crest.FSN(4, 0.7), u, upstream)
    slow = value_and_gradient(lambda v: few_spikes.conjoint_value(v, 4, 0.7), u, upstream)
    torch.testing.assert_close(fast, slow, rtol=0, atol=0)
    assert fast[0].stride() == torch.relu(u).stride() or not u.numel()
    packed = fused.packed_spikes(u, 4, 0.7)
    planes = [fused.plane(packed, bit, dtype) for bit in (3, 2, 1, 0)]
    assert torch.equal(torch.stack(planes), few_spikes.spikes(u, 4, 0.7))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_every_half_precision_number(dtype, device):
    u = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)
    expected = ((u.float() / torch.tensor(0.7 / 32)).floor().clamp(0, 31) * (0.7 / 32)).to(dtype)
    found = crest.FSN(5, 0.7)(u.to(device)).cpu()
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("options", [{}, {"rule": "bp"}, {"learn_alpha": True}])
def test_nan_stays_nan_and_infinity_saturates(dtype, options, device):
    neuron = crest.FSN(**options).to(device)
    u = torch.tensor([math.nan, math.inf, -math.inf], dtype=dtype, device=device)
    assert neuron(u)[0].isnan()
    assert neuron(u)[1:].tolist() == [2.90625, 0]
    assert neuron.spikes(u)[:, 0].isnan().all()


@pytest.mark.parametrize("options", [{}, {"half_width": 1.5}])
def test_bp_rule_follows_equations_4_and_5(options):
    beta = options.get("half_width", 0.5)
    u = torch.linspace(-1, 4, 333, dtype=torch.float64)
    expected = []
    for potential in u.tolist():
        slope = 0.0
        for threshold in (3 / 2**t for t in range(1, 6)):
            slope += threshold / (2 * beta) * (abs(potential - threshold) <= beta)
            potential -= threshold * (potential >= threshold)
        expected.append(slope)
    value, gradient = value_and_gradient(crest.FSN(rule="bp", **options), u)
    assert torch.equal(value, crest.FSN()(u))
    assert gradient.tolist() == pytest.approx(expected)


@pytest.mark.parametrize("route", ["kernel", "portable", "second order"])
def test_learnt_alpha_gets_the_straight_through_gradient(route):
    u, upstream = torch.randn(2, 50_000, dtype=torch.float64) * 2
    gain = torch.zeros((), dtype=torch.float64, requires_grad=True)
    quantum = 3 * gain.exp() / 32
    scaled = (u / quantum).clamp(0, 31)
    ((scaled + (scaled.floor() - scaled).detach()) * quantum).backward(upstream)

    neuron = crest.FSN(learn_alpha=True).double()
    value = neuron(nn.Parameter(u) if route == "portable" else u)
    (found,) = torch.autograd.grad(
        value, neuron.log_gain, upstream, create_graph=route == "second order"
    )
    assert found.item() == pytest.approx(gain.grad.item())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_learnt_alpha_in_the_kernels_equals_the_portable_operations(dtype, device):
    u, upstream = (torch.randn(2, 50_001) * 2).to(device, dtype)
    u[:111] = around_boundaries(5, 0.7, dtype)
    alpha = torch.tensor(0.7, device=device, requires_grad=True)
    values = [route.conjoint_value(u, 5, alpha) for route in (fused, few_spikes)]
    assert torch.equal(*values)
    fast, slow = (torch.autograd.grad(value, alpha, upstream)[0] for value in values)
    assert fast.item() == pytest.approx(slow.item(), rel=1e-4)


@pytest.mark.parametrize("route", ["kernel", "portable", "compiled"])
def test_level_boundaries_are_where_true_division_puts_them(route, device):
    u = around_boundaries(12, 0.7, torch.float32)
    quantum = np.float32(0.7 / 2**12)
    expected = np.clip(np.floor(u.numpy() / quantum), 0, 2**12 - 1) * quantum
    neuron = crest.FSN(12, 0.7, rule="bp" if route == "portable" else "conjoint")
    run = torch.compile(neuron, fullgraph=True) if route == "compiled" else neuron
    np.testing.assert_array_equal(run(u.to(device)).cpu(), expected)


def test_alpha_can_be_learnt():
    neuron, u = crest.FSN(alpha=1.0, learn_alpha=True), torch.rand(999) * 8
    optimizer = torch.optim.Adam(neuron.parameters(), 0.02, betas=(0.5, 0.9))
    for _ in range(200):
        optimizer.zero_grad()
        (neuron(u) - u).square().mean().backward()
        optimizer.step()
    assert 7 < neuron.alpha < 9


def test_state_dict_holds_alpha_only_when_the_constructor_cannot_give_it_back():
    assert not crest.FSN(4, 2.0).state_dict()
    changed, fresh = crest.FSN(), crest.FSN()
    changed.alpha = 0.7
    fresh.load_state_dict(changed.state_dict())
    assert fresh.alpha == 0.7

    learnt, fresh = crest.FSN(alpha=2.0, learn_alpha=True), crest.FSN(learn_alpha=True)
    learnt.log_gain.data.fill_(1.0)
    fresh.load_state_dict(learnt.state_dict())
    assert fresh.alpha == pytest.approx(2 * math.e)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_survives_copying_after_a_training_step(duplicate):
    neuron, u = crest.FSN(3, 2.0, learn_alpha=True), torch.randn(20)
    neuron(u).sum().backward()
    assert torch.equal(duplicate(neuron)(u), neuron(u))


def test_autocast_keeps_the_low_precision_type():
    net = nn.Sequential(nn.Linear(8, 8), crest.FSN(learn_alpha=True))
    with torch.autocast("cpu", torch.bfloat16):
        value = net(torch.randn(4, 8))
    value.sum().backward()
    assert value.dtype == torch.bfloat16
    assert all(p.grad.dtype == torch.float32 and p.grad.any() for p in net.parameters())


@pytest.mark.parametrize("options", [{"alpha": 0.7}, {"learn_alpha": True}, {"rule": "bp"}])
def test_compiles_as_one_graph_with_the_same_boundaries(options):
    neuron = crest.FSN(**options)
    u = around_boundaries(5, neuron.alpha, torch.float32)
    compiled = value_and_gradient(torch.compile(neuron, fullgraph=True), u)
    torch.testing.assert_close(compiled, value_and_gradient(neuron, u), rtol=0, atol=0)


def traced(neuron, u):
    file = io.BytesIO()
    torch.jit.save(torch.jit.trace(neuron, u), file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    "transform",
    [
        traced,
        lambda neuron, u: torch.export.export(neuron, (u,)).module(),
        lambda neuron, u: torch.fx.experimental.proxy_tensor.make_fx(neuron)(u),
        lambda neuron, u: torch.vmap(neuron),
    ],
)
def test_tracers_see_the_operations(transform):
    neuron, (example, u) = crest.FSN(), torch.randn(2, 3, 9)
    assert torch.equal(transform(neuron, example)(u), neuron(u))


def test_unusual_gradients():
    neuron, u = crest.FSN(), torch.tensor([-1.0, 1.0, 5.0], requires_grad=True)
    jacobian = torch.autograd.functional.jacobian(neuron, u, vectorize=True)
    assert torch.equal(jacobian, torch.diag(torch.tensor([0.0, 1.0, 0.0])))
    assert not torch.autograd.grad(neuron(u).sgn().sum(), u)[0].any()  # a tensor without memory
    (first,) = torch.autograd.grad(neuron(u).square().sum(), u, create_graph=True)
    assert torch.autograd.grad(first.sum(), u)[0].tolist() == [0, 2, 0]
    assert neuron(torch.empty(2, 3, device="meta")).shape == (2, 3)


def test_threads_may_share_a_neuron():
    neuron, inputs = crest.FSN(), torch.randn(16, 200_000)
    with ThreadPoolExecutor(4) as pool:
        assert torch.equal(torch.stack(list(pool.map(neuron, inputs))), neuron(inputs))


@pytest.mark.parametrize(("threads", "openmp"), [(1, True), (70, True), (2, False)])
def test_any_number_of_threads_and_a_torch_without_openmp(threads, openmp):
    program = f"""
import ctypes, torch, crest_plugin
torch.set_num_threads({threads})
if not {openmp}:
    load = ctypes.CDLL
    ctypes.CDLL = lambda name, *rest: object() if name == torch._C.__file__ else load(name, *rest)
neuron = crest_plugin.FSN(learn_alpha=True)
neuron(torch.ones(100_001)).sum().backward()
print(neuron.log_gain.grad.item(), torch.get_num_threads())
"""
    gradient, threads_after = subprocess.check_output([sys.executable, "-c", program]).split()
    assert float(gradient) == pytest.approx(100_001 * (0.9375 - 1))
    assert int(threads_after) == threads


def test_keeps_one_byte_an_element_for_backward():
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.nbytes), lambda t: t):
        crest.FSN()(torch.randn(1000, requires_grad=True))
    assert saved == [1000]


def test_integer_input_in_place_and_readout():
    assert crest.FSN(2, 4.0)(torch.tensor([-1, 2, 9])).tolist() == [0.0, 2.0, 3.0]
    u = torch.tensor([-1.0, 1.0])
    assert crest.FSN(output=True)(u).tolist() == [-1, 1]
    crest.FSN(inplace=True)(u)
    assert u.tolist() == [0, 0.9375]


@pytest.mark.parametrize(
    "setting",
    [
        *({"steps": steps} for steps in (0, -1, 2.5, True, 25)),
        *({"alpha": alpha} for alpha in (0, -1.0, math.nan, math.inf, "3")),
        {"rule": "stbp"},
    ],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        crest.FSN(**setting)
