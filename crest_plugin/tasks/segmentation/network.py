"""Networks that give each event a logit: EV-SpSegNet (Chen et al., ICCV 2025), and a baseline."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from crest_plugin.backbones.backbone import start_small
from crest_plugin.backbones.neurons import Neurons
from crest_plugin.checks import called, list_of, one_of, whole_number
from crest_plugin.errors import InputError
from crest_plugin.tasks.segmentation.gdsca import (
    DILATIONS,
    GDSCA,
    Level,
    PlainBlock,
    Synaptic,
    pointwise,
)
from crest_plugin.tasks.segmentation.sparse.convolution import SparseConv, SubmanifoldConv
from crest_plugin.tasks.segmentation.sparse.sites import Sites, run_numbers
from crest_plugin.tasks.segmentation.sparse.voxels import Voxels, uncounted
from crest_plugin.tensor_checks import require_shape

STRIDE = (2, 2, 4)  # of each step down, in x, y and time
_PATCH = (64, 64, 1024)  # pixels and milliseconds
_PATCHES_A_SCENE = 8  # along time, which keeps attention's cost linear in a recording's length
_MOST_LEVELS = 6  # whose voxels are as long as a patch
_MOST_LAYERS = 200


class Segmenter(nn.Module):
    """From rows ``[N, 4 + in_channels]``, as ``EventFeatures`` makes them, to logits ``[N]``.

    A batch is the rows of several recordings, told apart by their first column.
    """

    task_name = "segmentation"

    def __init__(self, neurons: Neurons, in_channels: int) -> None:
        super().__init__()
        self.time_steps, self.in_channels = neurons.time_steps, in_channels

    def forward(self, rows: Tensor, sites: Sites | None = None) -> Tensor:
        """``sites``, if given, are those of the first four columns, sorted for the loss too."""
        require_shape("rows", rows, f"[N, 4 + {self.in_channels}]", None, 4 + self.in_channels)
        if not len(rows):
            return rows.new_zeros(0) + sum(weight.sum() for weight in self.parameters()) * 0
        with uncounted():
            coords, features = rows[:, :4].long(), rows[:, 4:]
            if self.time_steps > 1:  # each step is a further copy of the recordings
                step = (coords[:, 0].max() - coords[:, 0].min() + 1) * coords.new_tensor(
                    [1, 0, 0, 0]
                )
                coords = torch.cat([coords + index * step for index in range(self.time_steps)])
                features, sites = features.repeat(self.time_steps, 1), None
        logits = self.logits(features, coords, sites)[:, 0]
        return logits.view(self.time_steps, -1).mean(0) if self.time_steps > 1 else logits

    def logits(self, features: Tensor, coords: Tensor, sites: Sites | None) -> Tensor:
        """``[N, 1]`` of ``features`` ``[N, in_channels]`` at ``coords`` ``[N, 4]``."""
        raise NotImplementedError


class SpSegNet(Segmenter):
    """A U-Net on the occupied voxels of 1 px × 1 px × 1 ms.

    Args:
        neurons: The kind of neuron.
        in_channels: The features of an event.
        widths: The channels of each level, as multiples of four.
        gdsca: ``False`` puts a plain submanifold convolution in each GDSCA block's place.
    """

    def __init__(
        self,
        neurons: Neurons,
        in_channels: int,
        widths: Sequence[int] = (12, 24, 48, 48),
        gdsca: bool = True,
    ) -> None:
        super().__init__(neurons, in_channels)
        one_of("gdsca", gdsca, (True, False))
        whole_number("the number of widths", len(list_of("widths", widths, _MOST_LEVELS)))
        if any(whole_number("each of widths", w, high=4096) % len(DILATIONS) for w in widths):
            raise InputError(f"widths must be multiples of four, not {widths}")
        taps = math.prod(STRIDE)
        self.stem = Synaptic(neurons.encoder(), SubmanifoldConv(in_channels, widths[0]), widths[0])
        self.blocks = nn.ModuleList((GDSCA if gdsca else PlainBlock)(neurons, w) for w in widths)
        self.down, self.up, self.merge = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for fine, coarse in pairwise(widths):
            self.down.append(Synaptic(neurons.hidden(), SparseConv(fine, coarse, taps), coarse))
            self.up.append(Synaptic(neurons.hidden(), SparseConv(coarse, fine, taps), fine))
            self.merge.append(pointwise(neurons.hidden(), 2 * fine, fine))
        self.readout = nn.Sequential(neurons.hidden(), nn.Linear(widths[0], 1))

    def logits(self, features: Tensor, coords: Tensor, sites: Sites | None) -> Tensor:
        with uncounted():
            levels = _levels(Voxels(sites or Sites(coords)), len(self.blocks))
            finest = levels[0].voxels
            features = finest.mean(features)
        potentials = self.blocks[0](self.stem(features, finest), levels[0])
        skipped = []
        for index, (fine, coarse) in enumerate(pairwise(levels)):
            rules = fine.voxels.rules_into(coarse.voxels, STRIDE)
            skipped.append((potentials, rules.reversed()))
            potentials = self.down[index](potentials, rules, len(coarse.voxels))
            potentials = self.blocks[index + 1](potentials, coarse)
        for index, (earlier, rules) in reversed(list(enumerate(skipped))):
            enlarged = self.up[index](potentials, rules, len(earlier))
            potentials = self.merge[index](torch.cat([earlier, enlarged], dim=1))
        return self.readout(potentials).index_select(0, finest.of_row)


class Perceptron(Segmenter):
    """The baseline: hidden layers of ``widths`` on each event's own features."""

    def __init__(
        self, neurons: Neurons, in_channels: int, widths: Sequence[int] = (64, 64)
    ) -> None:
        super().__init__(neurons, in_channels)
        widths = list_of("widths", widths, _MOST_LAYERS)
        sizes = [in_channels, *(whole_number("each of widths", w, high=4096) for w in widths)]
        self.layers = nn.Sequential(neurons.encoder())
        for before, after in pairwise(sizes):
            self.layers.extend([pointwise(nn.Identity(), before, after), neurons.hidden()])
        self.layers.append(nn.Linear(sizes[-1], 1))

    def logits(self, features: Tensor, coords: Tensor, sites: Sites | None) -> Tensor:
        return self.layers(features)


def segmenter(
    kind: type[Segmenter], neurons: Neurons, num_classes: int, in_channels: int, **options: Any
) -> Segmenter:
    """A segmenter of this class."""
    one_of("a segmenter's num_classes", num_classes, (2,))
    one_of("a segmenter's frame_per_step", neurons.frame_per_step, (False,))
    channels = neurons.input_channels(in_channels)
    network = called(kind, "a segmenter's settings", neurons, channels, **options)
    return start_small(network) if neurons.is_graded else network


def _levels(finest: Voxels, count: int) -> list[Level]:
    grids = [finest]
    for _ in range(count - 1):
        grids.append(grids[-1].coarser(STRIDE))
    # With time before space, the patches of a scene are consecutive.
    sizes = [1, *(side // step ** (count - 1) for side, step in zip(_PATCH, STRIDE, strict=True))]
    patches = Voxels(Sites((grids[-1].coords // finest.coords.new_tensor(sizes))[:, [0, 3, 1, 2]]))
    recording, time = patches.coords[:, :2].T
    scene = run_numbers(run_numbers(recording) + run_numbers(time // _PATCHES_A_SCENE))
    levels, patch, by_scene = [], patches.of_row, scene.bincount().tolist()
    for voxels in reversed(grids):
        levels.append(Level(voxels, patch, scene.index_select(0, patch), by_scene))
        patch = patch.index_select(0, voxels.of_row)
    return levels[::-1]
