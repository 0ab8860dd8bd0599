"""Timings on a CUDA GPU, beside ReLU and SpikingJelly's Triton LIF."""

import sys
from functools import partial

import torch
from spikingjelly.activation_based import functional, surrogate
from spikingjelly.activation_based.neuron import LIFNode

import crest_plugin as crest
from benchmarks.detection.speed import LOSS_CASES, DetectorStep, box_losses, loss_row
from benchmarks.harness import fastest, machine, race, save
from benchmarks.neuron import sequence
from benchmarks.neuron.speed import STEPS, against_relu, both_passes, ours_and_relu
from benchmarks.neuron.spike_mode import inference_costs, inference_modes
from benchmarks.neuron.train_step import Step
from benchmarks.segmentation.speed import stc_both_passes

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


class TritonLIF(torch.nn.Module):
    """SpikingJelly's kernel on ``[T, ...]``, with spikes in the currents' own type.

    Potentials are float32 in its plain kernel, or ``storage`` in its autotuned one.
    """

    def __init__(self, storage=None):
        super().__init__()
        self.storage, self.surrogate = storage, surrogate.ATan()

    def forward(self, currents):
        spikes, _, _ = functional.lif_multi_step(
            currents,
            torch.zeros_like(currents[0], dtype=self.storage or torch.float32),
            decay_input=False,
            surrogate_function=self.surrogate,
            detach_reset=True,
            neuron_storage=self.storage,
        )
        return spikes


class ChannelsLastLIF(TritonLIF):
    """The same on a network's channels-last ``[T·B, C, H, W]``."""

    def forward(self, currents):
        steps = currents.movedim(1, -1).unflatten(0, (STEPS, -1))
        return super().forward(steps).flatten(0, 1).movedim(-1, 1)


def neuron(shape, dtype):
    contenders = ours_and_relu(shape, dtype, "cuda")
    for kernel, storage in {"plain": None, "autotuned": dtype}.items():
        lif = TritonLIF(storage)
        contenders[f"LIF, {kernel}"] = both_passes(lif, (STEPS, *shape), dtype, "cuda")
    source, target = torch.randn(2, *shape, dtype=dtype, device="cuda")
    times = gpu_race({**contenders, "copy": lambda: target.copy_(source)})
    # Each pass reads and writes one element, and writes or reads one byte of mask.
    moved = 2 * (2 * dtype.itemsize + 1) / (2 * dtype.itemsize)
    return {
        **against_relu(shape, dtype, times),
        "LIF ÷ FSN": fastest(times, "LIF")[1] / times["FSN"],
        "Share of a copy's bandwidth (%)": 100 * moved * times["copy"] / times["FSN"],
    }


def with_memory(shape):
    return sequence.row(shape, gpu_race(sequence.contenders(shape, "cuda")))


def training_steps(name, shape):
    """A function that makes a fresh step, for each contender."""
    task = DetectorStep if name.startswith("yolo") else Step

    def step(neuron):
        return task({"name": name, "neuron": neuron}, shape, bfloat16=True, device="cuda")

    def without_casts(storage):
        lif = step("lif")
        for path, module in list(lif.model.named_modules()):
            if isinstance(module, LIFNode):  # the layer that holds it does the casting
                lif.model.set_submodule(path.rpartition(".")[0], ChannelsLastLIF(storage))
        return lif

    return {
        "FSN": partial(step, "fsn"),
        "ReLU": partial(step, "relu"),
        "LIF, ours": partial(step, "lif"),
        "LIF, plain": partial(without_casts, None),
        "LIF, autotuned": partial(without_casts, torch.bfloat16),
    }


def step_row(name, shape, as_graph):
    steps = {kind: make() for kind, make in training_steps(name, shape).items()}
    times = gpu_race({kind: graphed(step) if as_graph else step for kind, step in steps.items()})
    setting, lif_time = fastest(times, "LIF")
    return {
        "Network, input": f"{name}, {'×'.join(map(str, shape))}",
        "Launched": "graph" if as_graph else "eager",
        "FSN (ms)": times["FSN"] * 1e3,
        "FSN ÷ ReLU": times["FSN"] / times["ReLU"],
        "Fastest LIF": setting,
        "LIF ÷ FSN": lif_time / times["FSN"],
        "Our LIF ÷ FSN": times["LIF, ours"] / times["FSN"],
    }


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
    segmenter = crest.load("evuav").cuda()
    features = torch.rand(count, segmenter.transform.n_channels, device="cuda")
    rows = torch.column_stack([coords, features])
    times = gpu_race(
        {
            "`MESTOR.batch` (ms)": partial(crest.MESTOR((304, 240)).batch, events, samples),
            "STC (ms)": stc_both_passes(coords),
            "`evuav` (ms)": torch.no_grad()(lambda: segmenter(rows)),
        }
    )
    return {"Events": count, **{name: seconds * 1e3 for name, seconds in times.items()}}


def main():
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a CUDA GPU")
    save(
        "gpu",
        where=machine(gpu=True),
        neuron=[neuron(s, d) for d in (torch.float32, torch.bfloat16) for s in SHAPES],
        sequence=[with_memory(shape) for shape in [*sequence.SHAPES, (16, 32, 128, 64, 64)]],
        step=[step_row(*case, as_graph) for as_graph in (True, False) for case in CASES],
        spikes=[spike_mode(*case) for case in CASES],
        st_iou=[loss_row(*case, gpu_race(box_losses(*case, "cuda"))) for case in LOSS_CASES],
        events=[event_lists(count) for count in (300_000, 3_000_000)],
    )


if __name__ == "__main__":
    main()
