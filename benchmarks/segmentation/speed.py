"""The STC loss and the submanifold convolution beside spconv's CPU build, and segmenting."""

import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import torch

import crest_plugin as crest
from benchmarks.harness import keep_freed_memory, peak_megabytes, race, real_data, save
from crest_plugin.datasets import EVUAV
from crest_plugin.metrics import EventScores
from crest_plugin.tasks.segmentation.sparse.convolution import SubmanifoldConv
from crest_plugin.tasks.segmentation.sparse.sites import Sites, neighbourhood_sums
from crest_plugin.tasks.segmentation.sparse.voxels import Voxels


def real_coords(count):
    """The first ``count`` events of EV-UAV's training split, recording after recording."""
    dataset = EVUAV(real_data() / "ev-uav")
    parts = [
        np.column_stack([np.full(len(e), index), e["x"], e["y"], e["t"] // 1000])
        for index, (e, _) in enumerate(dataset)
    ]
    return torch.from_numpy(np.concatenate(parts)[:count].copy())


def stc_both_passes(coords):
    logits = torch.randn(len(coords), device=coords.device, requires_grad=True)
    labels = torch.rand_like(logits) < 0.1
    return lambda: torch.autograd.grad(crest.stc_loss(logits, labels, coords), logits)


def stc_megabytes(coords):
    stc_both_passes(coords[:9])()
    return peak_megabytes(stc_both_passes(coords))


def spconv_calls(weight, kernel, features, coords):
    """spconv's convolution with its search, and with the neighbours already found."""
    import spconv.pytorch as spconv

    conv = spconv.SubMConv3d(weight.shape[2], weight.shape[1], kernel, bias=False, indice_key="a")
    conv.weight.data = weight.unflatten(0, kernel).movedim(3, 0).contiguous()
    recordings, *grid = (coords.amax(0) + 1).tolist()
    fresh = partial(spconv.SparseConvTensor, features, coords.int(), grid, recordings)
    searched = conv(fresh()).replace_feature(features)
    return lambda: conv(fresh()).features, lambda: conv(searched).features


def assert_alike(ours, peer, coords):
    """spconv gets one thread, since on two some of its sums differ.

    Its 32-bit keys wrap in the sixth recording, which then meets the first.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    theirs = peer()
    torch.set_num_threads(threads)
    is_sound = (coords[:, 0] > 0) & (coords[:, 0] < 5) | (coords[:, 0].max() < 5)
    torch.testing.assert_close(ours[is_sound], theirs[is_sound], atol=1e-4, rtol=1e-4)


def stc_rows(coords):
    small = coords[: len(coords) // 10]
    voxels = Voxels(Sites(small)).coords  # spconv is spared the voxelisation
    p = torch.rand(len(voxels), 1)
    sums = torch.no_grad()(spconv_calls(torch.ones(45, 1, 1), (3, 3, 5), p, voxels)[0])
    ours = neighbourhood_sums(Sites(voxels), p[:, 0].double(), 3, 5)
    assert_alike(ours.float()[:, None], sums, voxels)
    times = race(
        {"small": stc_both_passes(small), "large": stc_both_passes(coords), "spconv": sums}, 1.5
    )
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        memory = list(pool.map(stc_megabytes, [small.clone(), coords]))
    row = {
        "STC, 300,000 events (ms)": times["small"] * 1e3,
        "spconv's sums ÷ STC": times["spconv"] / times["small"],
        "Time for ten times the events": times["large"] / times["small"],
        "Memory (MB)": memory[0],
        "Memory for ten times the events": memory[1] / memory[0],
    }
    return [row]


@torch.no_grad()
def convolution_row(coords, stride, channels):
    voxels = Voxels(Sites(coords // torch.tensor([1, *stride])))
    conv, x = SubmanifoldConv(channels, channels), torch.randn(len(voxels), channels)
    with_search, without = spconv_calls(conv.weight, (3, 3, 3), x, voxels.coords)
    assert_alike(conv(x, voxels), without, voxels.coords)
    ours = {
        "ours": lambda: conv(x, Voxels(Sites(voxels.coords))),
        "ours, found": lambda: conv(x, voxels),
    }
    times = race(ours | {"spconv": with_search, "spconv, found": without})
    return {
        "Voxels": len(voxels),
        "Neighbours of each": len(voxels.neighbours().sources) / len(voxels),
        "Channels": channels,
        "With the search (ms)": times["ours"] * 1e3,
        "spconv ÷ ours": times["spconv"] / times["ours"],
        "Without it (ms)": times["ours, found"] * 1e3,
        "spconv ÷ ours, without": times["spconv, found"] / times["ours, found"],
    }


def segmenting_rows():
    model, dataset = crest.load("evuav"), EVUAV(real_data() / "ev-uav", "val")
    crest.predict(model, dataset[0][0])
    scores, sizes, seconds, scoring = EventScores(dataset.sensor_size), [], [], 0
    for (events, _), ids in zip(dataset, dataset.ids, strict=True):
        start = time.perf_counter()
        found = crest.predict(model, events)["probability"]
        seconds.append(time.perf_counter() - start)
        scores.update(found, ids, events)
        scoring += time.perf_counter() - start - seconds[-1]
        sizes.append(len(events))
    rates = np.divide(sizes, seconds)
    row = {
        "Events a second": sum(sizes) / sum(seconds),
        "In the slowest recording": rates.min(),
        "Longest time for 8 s of events (s)": max(seconds),
        "Scoring the split (s)": scoring,
    }
    return [row]


if __name__ == "__main__":
    keep_freed_memory()
    coords = real_coords(3_000_000)
    cases = [(20_000, (1, 1, 1), 12), (300_000, (1, 1, 1), 12), (300_000, (8, 8, 64), 48)]
    convolutions = [convolution_row(coords[:count], *rest) for count, *rest in cases]
    save("sparse", stc=stc_rows(coords), convolution=convolutions, segmenting=segmenting_rows())
