"""A profile as a picture."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from crest_plugin.energy.costs import ACCUMULATE_MJ

if TYPE_CHECKING:
    from crest_plugin.energy.report import LayerProfile


def draw(layers: Sequence["LayerProfile"]) -> Figure:
    """One row for each layer: energy by its source, and firing rate."""
    figure = Figure(figsize=(9, 1.5 + 0.22 * len(layers)), layout="constrained")
    energy, firing = figure.subplots(1, 2, sharey=True, width_ratios=(2, 1))
    rows = range(len(layers))
    on_spikes = np.array([layer.accumulates for layer in layers]) * ACCUMULATE_MJ * 1e3
    rest = np.array([layer.energy_mj for layer in layers]) * 1e3 - on_spikes
    is_neuron = [layer.neuron_updates > 0 for layer in layers]
    energy.barh(rows, on_spikes, label="accumulates from spikes")
    energy.barh(rows, np.where(is_neuron, rest, 0), left=on_spikes, label="neuron updates")
    energy.barh(rows, np.where(is_neuron, 0, rest), left=on_spikes, label="dense operations")
    energy.set_yticks(rows, [layer.name or "(model)" for layer in layers], parse_math=False)
    energy.use_sticky_edges = False
    energy.set(xlabel="estimated energy a sample (µJ)", xlim=0, ylim=(len(layers) - 0.4, -0.6))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    firing.barh(rows, [layer.firing_rate or 0 for layer in layers], color="0.4")
    firing.set(xlabel="firing rate")
    firing.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure
