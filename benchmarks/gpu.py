"""On a CUDA GPU: the neuron, a training step and spike mode, beside SpikingJelly's Triton LIF."""

from functools import partial

import torch

import crest_plugin as crest
from benchmarks.harness import machine, race, save
from benchmarks.neuron import STEPS, against_relu, both_passes, lif, ours_and_relu
from benchmarks.spike_mode import inference_costs, inference_modes
from benchmarks.train_step import Step

SHAPES = [(32, 256), (64, 32, 28, 28), (32, 64, 128, 160), (64, 64, 256, 320)]
CASES = [
    ("convnet", (64, 3, 64, 64)),
    ("cspdarknet-tiny", (64, 3, 64, 64)),
    ("cspdarknet-tiny", (32, 3, 256, 320)),
]
CALLS = 5  # between two waits for the GPU, so that the waiting itself hardly counts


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
    contenders = ours_and_relu(shape, dtype, "cuda")
    # SpikingJelly's kernel needs float32: in bfloat16 it falls back to tensor operations.
    contenders["LIF"] = both_passes(lif(compiled=False), (STEPS, *shape), torch.float32, "cuda")
    source, target = torch.randn(2, *shape, dtype=dtype, device="cuda")
    times = gpu_race({**contenders, "copy": lambda: target.copy_(source)})
    # Each pass reads and writes one element, and writes or reads one byte of mask.
    moved = 2 * (2 * dtype.itemsize + 1) / (2 * dtype.itemsize)
    return {
        **against_relu(shape, dtype, times),
        "LIF ÷ FSN": times["LIF"] / times["FSN"],
        "Share of a copy's bandwidth (%)": 100 * moved * times["copy"] / times["FSN"],
    }


def training_step(name, shape):
    contenders = {}
    for kind in ("fsn", "relu", "lif"):
        step = partial(Step, {"name": name, "neuron": kind}, shape, bfloat16=True, device="cuda")
        contenders[f"{kind}, eager"] = step()
        contenders[f"{kind}, graph"] = graphed(step())
    times = gpu_race(contenders)
    row = {"Network, input": f"{name}, {'×'.join(map(str, shape))}"}
    for mode in ("eager", "graph"):
        ours = times[f"fsn, {mode}"]
        row[f"FSN, {mode} (ms)"] = ours * 1e3
        row[f"FSN ÷ ReLU, {mode}"] = ours / times[f"relu, {mode}"]
        row[f"LIF ÷ FSN, {mode}"] = times[f"lif, {mode}"] / ours
    return row


@torch.no_grad()
def spike_mode(name, shape):
    model = crest.create_model(name).eval().to("cuda", memory_format=torch.channels_last)
    frames = torch.rand(shape, device="cuda").contiguous(memory_format=torch.channels_last)
    times = gpu_race(inference_modes(model, frames))
    return {"Network, input": f"{name}, {'×'.join(map(str, shape))}", **inference_costs(times)}


if __name__ == "__main__":
    save(
        "gpu",
        where=machine(gpu=True),
        neuron=[neuron(s, d) for d in (torch.float32, torch.bfloat16) for s in SHAPES],
        step=[training_step(*case) for case in CASES],
        spikes=[spike_mode(*case) for case in CASES],
    )
