"""The neuron with memory on a whole sequence, forward and backward, beside both hosts' LIF."""

import snntorch
import torch
from spikingjelly.activation_based import surrogate

import crest_plugin as crest
from benchmarks.harness import fastest, race, save
from benchmarks.neuron.speed import both_passes, lif
from crest_plugin.snntorch import FewSpike
from crest_plugin.spikingjelly import FSNode

SHAPES = [(4, 32, 256), (4, 32, 32, 32, 32), (16, 16, 32, 32, 32), (100, 64, 256), (300, 128, 512)]


def from_rest(neuron):
    def run(currents):
        crest.reset(neuron)
        return neuron(currents)

    return run


def looped(neuron):
    """As snnTorch's tutorials call a neuron."""

    def run(currents):
        mem, spikes = neuron.reset_mem(), []
        for current in currents.unbind():
            spk, mem = neuron(current, mem)
            spikes.append(spk)
        return torch.stack(spikes)

    return run


def contenders(shape, device="cpu"):
    """Ours through each interface, and the peers that need no compiler."""
    node = FSNode(surrogate_function=surrogate.ATan(), detach_reset=True, step_mode="m")
    learnt = crest.FSN(decay=[0.9] * shape[2], learn_decay=True, scale_input=True, step_mode="m")
    neurons = {
        "FSNode": from_rest(node),
        "FSN": from_rest(crest.FSN(decay=0.9, step_mode="m")),
        "learnt": from_rest(learnt.to(device)),
        "FewSpike": looped(FewSpike(beta=0.9).to(device)),
        "Leaky": looped(snntorch.Leaky(beta=0.9).to(device)),
        "LIF, eager": lif(compiled=False),
        "ReLU": torch.nn.ReLU(),
    }
    return {name: both_passes(f, shape, torch.float32, device) for name, f in neurons.items()}


def row(shape, times):
    ours, (setting, lif_time) = times["FSNode"], fastest(times, "LIF")
    return {
        "T×N×…": "×".join(map(str, shape)),
        "`FSNode` (ms)": ours * 1e3,
        "`FSNode` ÷ ReLU": ours / times["ReLU"],
        "`FSN` ÷ ReLU": times["FSN"] / times["ReLU"],
        "Learnt decay ÷ ReLU": times["learnt"] / times["ReLU"],
        "`LIFNode` ÷ `FSNode`": lif_time / ours,
        "Fastest `LIFNode`": setting,
        "`Leaky` loop ÷ `FSNode`": times["Leaky"] / ours,
        "`Leaky` loop ÷ `FewSpike` loop": times["Leaky"] / times["FewSpike"],
    }


def measure(shape):
    torch.compiler.reset()
    compiled = {"LIF, compiled": both_passes(lif(compiled=True), shape, torch.float32)}
    return row(shape, race(contenders(shape) | compiled, rounds=5))


if __name__ == "__main__":
    save("sequence", speed=[measure(shape) for shape in SHAPES])
