"""The neuron alone, forward and backward, through each interface."""

import torch
from spikingjelly.activation_based import neuron, surrogate

import crest_plugin as crest
from benchmarks.harness import bytes_kept, fastest, race, save
from crest_plugin.snntorch import FewSpike
from crest_plugin.spikingjelly import FSNode

SHAPES = [(32, 256), (16, 32, 16, 16), (64, 32, 28, 28), (32, 64, 64, 64)]
STEPS = 5


def both_passes(function, shape, dtype, device="cpu"):
    u = (torch.randn(shape, device=device) * 2).to(dtype).requires_grad_()
    upstream = torch.randn_like(u)
    return lambda: torch.autograd.grad(function(u), u, upstream)


def lif(compiled):
    node = neuron.LIFNode(surrogate_function=surrogate.ATan(), detach_reset=True, step_mode="m")
    forward = torch.compile(node, dynamic=False) if compiled else node

    def from_rest(currents):
        node.reset()
        return forward(currents)

    return from_rest


def few_spike_node(dtype):
    weights = 3 / 2 ** torch.arange(1, STEPS + 1, dtype=dtype)
    return neuron.FewSpikeNode(neuron.FewSpikeTable(weights, weights, weights))


def ours_and_relu(shape, dtype, device="cpu"):
    neurons = {
        "FSN": crest.FSN(),
        "FSNode": FSNode(),
        "FewSpike": FewSpike(init_hidden=True),
        "learnt": crest.FSN(learn_alpha=True).to(device),
        "ReLU": torch.nn.ReLU(),
    }
    return {name: both_passes(f, shape, dtype, device) for name, f in neurons.items()}


def against_relu(shape, dtype, times):
    return {
        "Shape": "×".join(map(str, shape)),
        "Type": str(dtype).removeprefix("torch."),
        "FSN (µs)": times["FSN"] * 1e6,
        "FSN ÷ ReLU": times["FSN"] / times["ReLU"],
        "Slower adapter ÷ ReLU": max(times["FSNode"], times["FewSpike"]) / times["ReLU"],
        "Learnt α ÷ ReLU": times["learnt"] / times["ReLU"],
    }


def measure(shape, dtype):
    torch.compiler.reset()
    contenders = ours_and_relu(shape, dtype)
    contenders["FewSpikeNode"] = both_passes(few_spike_node(dtype), shape, dtype)
    for lif_dtype in (torch.float32, torch.bfloat16):
        for mode in ("eager", "compiled"):
            name = f"LIF, {mode} {str(lif_dtype).removeprefix('torch.')}"
            contenders[name] = both_passes(lif(mode == "compiled"), (STEPS, *shape), lif_dtype)
    times = race(contenders, rounds=5)
    setting, lif_time = fastest(times, "LIF")
    kept = {name: bytes_kept(contenders[name]) for name in ("FSN", f"LIF, {setting}")}
    return {
        **against_relu(shape, dtype, times),
        "LIF ÷ FSN": lif_time / times["FSN"],
        "Fastest LIF": setting,
        "`FewSpikeNode` ÷ FSN": times["FewSpikeNode"] / times["FSN"],
        "Memory, LIF ÷ FSN": kept[f"LIF, {setting}"] / kept["FSN"],
    }


if __name__ == "__main__":
    save("neuron", speed=[measure(s, d) for d in (torch.float32, torch.bfloat16) for s in SHAPES])
