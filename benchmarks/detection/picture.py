"""Draws docs/detections.png: what the bundled models find in a real validation recording.

The recording may not be passed on, so only its activity in coarse cells is shown.
"""

import numpy as np
from matplotlib.collections import PatchCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import crest_plugin as crest
from benchmarks.harness import real_data
from benchmarks.report import ROOT

RECORDINGS, CELL = ("val_017", "val_011"), 6


def draw(axes, model, name):
    path = real_data() / f"ev-uav/val/{name}.npz"
    events, (width, height, _) = crest.read_events(path), model.transform.sensor_size
    edges = [np.arange(0, side + CELL, CELL) for side in (width, height)]
    axes.hist2d(events["x"], events["y"], edges, norm=LogNorm(1, 3000), cmap="Greys", alpha=0.6)
    boxes = crest.predict(model, path)
    shapes = [Rectangle((x, y), w, h) for x, y, w, h in boxes[list("xywh")].tolist()]
    colours = PatchCollection(shapes, array=boxes["t"] / 1e6, cmap="plasma", clim=(0, 9))
    colours.update_scalarmappable()
    edge_colours = colours.get_facecolor()
    axes.add_collection(PatchCollection(shapes, facecolor="none", edgecolor=edge_colours, lw=0.7))
    axes.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[], aspect="equal")
    axes.set_title(f"{name}: {len(boxes)} boxes from {len(events):,} events", size=10)
    return colours


if __name__ == "__main__":
    figure, model = Figure(figsize=(10, 3.8), layout="constrained"), crest.load("evuav-boxes")
    panels = figure.subplots(1, len(RECORDINGS))
    colours = [draw(axes, model, name) for axes, name in zip(panels, RECORDINGS, strict=True)]
    figure.colorbar(colours[0], ax=panels, label="time (s)", shrink=0.8).ax.set_ylim(0, 8)
    figure.savefig(ROOT / "docs/detections.png", dpi=100)
