"""The demo's picture."""

from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from crest_plugin.checks import one_of
from crest_plugin.demo.comparison import FSN_RUN, Comparison
from crest_plugin.files import atomic_path
from crest_plugin.mestor.transform import CHANNEL_TITLES
from crest_plugin.models.trained import TrainedModel

_SAMPLE, _RASTER_NEURONS = 2, 96


def choose_path(asked: Path | None, overwrite: bool) -> Path:
    """Where the picture will go, checked before any training is spent."""
    if asked is None:
        path, numbers = Path("crest-demo.png"), count(2)
        while path.exists() and not overwrite:
            path = Path(f"crest-demo-{next(numbers)}.png")
        return path
    formats = [f".{suffix}" for suffix in FigureCanvasBase.get_supported_filetypes()]
    one_of("the ending of --out", asked.suffix.lower(), formats)
    return asked


def draw(comparison: Comparison, path: Path) -> None:
    """Save one sample's events, MESTOR channels and spikes, and both learning curves."""
    model = comparison.runs[FSN_RUN].model
    events, target = comparison.test_set[_SAMPLE]
    frame = model.preprocessing(events)

    figure = Figure(figsize=(11, 6), layout="constrained")
    figure.suptitle(f"Simulated events: a moving {model.classes[target]} amid noise")
    layout: Any = [["events", *CHANNEL_TITLES], ["raster", "raster", "curves", "curves"]]
    axes = figure.subplot_mosaic(layout)
    _draw_events(axes["events"], events, frame.shape[-1])
    for (name, title), channel in zip(CHANNEL_TITLES.items(), frame, strict=True):
        axes[name].imshow(channel, cmap="gray_r", vmin=0, vmax=1)
        axes[name].set(title=title, xticks=[], yticks=[])
    _draw_raster(axes["raster"], model, frame)
    _draw_curves(axes["curves"], comparison)
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=100)


def _draw_events(axes: Any, events: np.ndarray, side: int) -> None:
    dots = axes.scatter(events["x"], events["y"], c=events["t"] / 1000, s=9)
    axes.figure.colorbar(dots, ax=axes, label="time (ms)", shrink=0.8)
    axes.set(title=f"{len(events):,} events", xticks=[], yticks=[], aspect="equal")
    axes.set(xlim=(-0.5, side - 0.5), ylim=(side - 0.5, -0.5))


@torch.no_grad()
def _draw_raster(axes: Any, model: TrainedModel, frame: np.ndarray) -> None:
    potentials = model.blocks(model.stem(torch.from_numpy(frame)[None])).flatten()
    shown = potentials[torch.linspace(0, len(potentials) - 1, _RASTER_NEURONS).long()]
    step, neuron = model.head.neuron.spikes(shown).nonzero().T
    axes.scatter(neuron, step + 1, marker="|", s=300)
    axes.set(title="Binary spikes in the last FSN layer", xlabel="neuron", ylabel="step")
    axes.set(ylim=(model.head.neuron.steps + 0.5, 0.5))


def _draw_curves(axes: Any, comparison: Comparison) -> None:
    for name, run in comparison.runs.items():
        seconds, accuracy = (
            [row[key] for row in run.model.history] for key in ("seconds", "val_accuracy")
        )
        axes.plot(seconds, accuracy, marker="o", label=name)
    axes.set(title="Validation accuracy after each epoch", xlabel="training time (s)")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend(loc="lower right")
