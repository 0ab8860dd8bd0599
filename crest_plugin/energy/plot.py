"""A profile as a picture."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from crest_plugin.energy.costs import ACCUMULATE_MJ


def draw(layers: Sequence[Any]) -> Figure:
    """One row for each ``LayerProfile``: energy by its source, and firing rate."""
    figure = Figure(figsize=(9, 1.5 + 0.22 * len(layers)), layout="constrained")
    energy, firing = figure.subplots(1, 2, sharey=True, width_ratios=(2, 1))
    rows = range(len(layers))
    on_spikes = [layer.accumulates * ACCUMULATE_MJ * 1e3 for layer in layers]
    rest = [layer.energy_mj * 1e3 - part for layer, part in zip(layers, on_spikes, strict=True)]
    energy.barh(rows, on_spikes, label="accumulates from spikes")
    for label, of_neurons in {"neuron updates": True, "dense operations": False}.items():
        shown = [bool(layer.neuron_updates) == of_neurons for layer in layers]
        widths = [part * show for part, show in zip(rest, shown, strict=True)]
        energy.barh(rows, widths, left=on_spikes, label=label)
    energy.set_yticks(rows, [layer.name or "(model)" for layer in layers], parse_math=False)
    energy.use_sticky_edges = False
    energy.set(xlabel="estimated energy a sample (µJ)", xlim=0, ylim=(len(layers) - 0.4, -0.6))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    firing.barh(rows, [layer.firing_rate or 0 for layer in layers], color="0.4")
    firing.set(xlabel="firing rate")
    firing.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure
