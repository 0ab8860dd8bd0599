"""On a CUDA GPU: checks everything against the CPU, then times it beside the Triton LIF."""

import subprocess
import sys
from functools import partial

import torch

import crest_plugin as crest
from benchmarks.detector import LOSS_CASES, DetectorStep, box_losses, loss_row
from benchmarks.harness import machine, race, save
from benchmarks.neuron import STEPS, against_relu, both_passes, lif, ours_and_relu
from benchmarks.sparse import stc_both_passes
from benchmarks.spike_mode import inference_costs, inference_modes
from benchmarks.train_step import Step

SHAPES = [(32, 256), (64, 32, 28, 28), (32, 64, 128, 160), (64, 64, 256, 320)]
CASES = [
    ("convnet", (64, 3, 64, 64)),
    ("cspdarknet-tiny", (64, 3, 64, 64)),
    ("cspdarknet-tiny", (32, 3, 256, 320)),
    ("yolo-cspdarknet-tiny", (32, 3, 240, 304)),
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
    contenders, task = {}, DetectorStep if name.startswith("yolo") else Step
    for kind in ("fsn", "relu", "lif"):
        step = partial(task, {"name": name, "neuron": kind}, shape, bfloat16=True, device="cuda")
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


def event_lists(count, samples=32):
    limits = torch.tensor([samples, 304, 240, 200_000, 2], device="cuda")
    events = (torch.rand(count, 5, device="cuda") * limits).long() % limits
    coords = events[:, :4] // limits.new_tensor([1, 1, 1, 1000])
    mestor = partial(crest.MESTOR((304, 240)).batch, events, samples)
    times = gpu_race({"`MESTOR.batch` (ms)": mestor, "STC (ms)": stc_both_passes(coords)})
    return {"Events": count, **{name: seconds * 1e3 for name, seconds in times.items()}}


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a CUDA GPU")
    subprocess.run([sys.executable, "-m", "pytest", "-k", "cuda or gpu"], check=True)
    save(
        "gpu",
        where=machine(gpu=True),
        neuron=[neuron(s, d) for d in (torch.float32, torch.bfloat16) for s in SHAPES],
        step=[training_step(*case) for case in CASES],
        spikes=[spike_mode(*case) for case in CASES],
        st_iou=[loss_row(*case, gpu_race(box_losses(*case, "cuda"))) for case in LOSS_CASES],
        events=[event_lists(count) for count in (300_000, 3_000_000)],
    )
