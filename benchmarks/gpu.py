"""On a CUDA GPU: the neuron, a training step and spike mode, beside SpikingJelly's Triton LIF."""

from functools import partial

import torch

import crest_plugin as crest
from benchmarks.harness import fastest, race, save
from benchmarks.neuron import STEPS, both_passes, lif
from benchmarks.spike_mode import inference_costs, inference_modes
from benchmarks.train_step import Step
from crest_plugin.snntorch import FewSpike
from crest_plugin.spikingjelly import FSNode

SHAPES = [(32, 256), (64, 32, 28, 28), (32, 64, 128, 160), (64, 64, 256, 320)]
CASES = [
    ("convnet", (64, 3, 64, 64)),
    ("cspdarknet-tiny", (64, 3, 64, 64)),
    ("cspdarknet-tiny", (32, 3, 256, 320)),
]
CALLS = 10  # between two waits for the GPU, so that the waiting itself hardly counts


def gpu_race(contenders):
    def finished(function):
        for _ in range(CALLS):
            function()
        torch.cuda.synchronize()

    times = race({name: partial(finished, f) for name, f in contenders.items()}, seconds=0.3)
    return {name: seconds / CALLS for name, seconds in times.items()}


def graphed(function):
    """``function`` as a CUDA graph, which takes Python and kernel launches out of its time."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            function()
    with torch.cuda.graph(graph, stream=stream):
        function()
    graph.function = function  # owns the tensors that the graph reads
    return graph.replay


def neuron(shape, dtype):
    ours = {"FSN": crest.FSN(), "FSNode": FSNode(), "FewSpike": FewSpike(init_hidden=True)}
    others = {"learnt": crest.FSN(learn_alpha=True).cuda(), "ReLU": torch.nn.ReLU()}
    contenders = {name: both_passes(f, shape, dtype, "cuda") for name, f in (ours | others).items()}
    contenders["LIF"] = both_passes(lif(compiled=False), (STEPS, *shape), dtype, "cuda")
    source, target = torch.randn(2, *shape, dtype=dtype, device="cuda")
    times = gpu_race({**contenders, "copy": lambda: target.copy_(source)})
    # Each pass reads and writes one element, and writes or reads one byte of mask.
    moved = 2 * (2 * dtype.itemsize + 1) / (2 * dtype.itemsize)
    return {
        "Shape": "×".join(map(str, shape)),
        "Type": str(dtype).removeprefix("torch."),
        "FSN (µs)": times["FSN"] * 1e6,
        "FSN ÷ ReLU": times["FSN"] / times["ReLU"],
        "Slower adapter ÷ ReLU": max(times["FSNode"], times["FewSpike"]) / times["ReLU"],
        "Learnt α ÷ ReLU": times["learnt"] / times["ReLU"],
        "LIF ÷ FSN": times["LIF"] / times["FSN"],
        "Share of a copy's bandwidth (%)": 100 * moved * times["copy"] / times["FSN"],
    }


def training_step(name, shape):
    contenders = {}
    torch.compiler.reset()
    for kind in ("fsn", "relu", "lif"):
        step = partial(Step, {"name": name, "neuron": kind}, shape, bfloat16=True, device="cuda")
        contenders[f"{kind}, eager"] = step()
        contenders[f"{kind}, graph"] = graphed(step())
        contenders[f"{kind}, compiled graph"] = graphed(step(compiled=True))
    times = gpu_race(contenders)
    best = {kind: fastest(times, kind) for kind in ("fsn", "relu", "lif")}
    return {
        "Network, input": f"{name}, {'×'.join(map(str, shape))}",
        "FSN, eager (ms)": times["fsn, eager"] * 1e3,
        "Eager: FSN ÷ ReLU": times["fsn, eager"] / times["relu, eager"],
        "Eager: LIF ÷ FSN": times["lif, eager"] / times["fsn, eager"],
        "FSN, fastest (ms)": best["fsn"][1] * 1e3,
        "Fastest: FSN ÷ ReLU": best["fsn"][1] / best["relu"][1],
        "Fastest: LIF ÷ FSN": best["lif"][1] / best["fsn"][1],
        "Fastest FSN; LIF": f"{best['fsn'][0]}; {best['lif'][0]}",
    }


@torch.no_grad()
def spike_mode(name, shape):
    model = crest.create_model(name).eval().to("cuda", memory_format=torch.channels_last)
    frames = torch.rand(shape, device="cuda").contiguous(memory_format=torch.channels_last)
    times = gpu_race(inference_modes(model, frames))
    return {"Network, input": f"{name}, {'×'.join(map(str, shape))}", **inference_costs(times)}


if __name__ == "__main__":
    save(
        "gpu",
        gpu=True,
        neuron=[neuron(s, d) for d in (torch.float32, torch.bfloat16) for s in SHAPES],
        step=[training_step(*case) for case in CASES],
        spikes=[spike_mode(*case) for case in CASES],
    )
