"""A comparison's scores against time and against energy."""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Results = dict[str, dict[str, Any]]

_MOST_LABELS = 10  # more would cover each other
_NARROWEST_SPAN = 3  # of energies, as a factor, or a gap of 5% would fill the plot


def against_time(results: Results, score_name: str) -> "Figure":
    """One line a side, through the means over seeds at each epoch's end."""
    figure, axes = _axes("Training time (s)", f"{score_name} on validation data (%)")
    lines = []
    for figures in results.values():
        seconds, scores = np.transpose(figures["curve"])
        lines += axes.plot(seconds, 100 * scores, marker="o", markersize=4)
    goal = 100 * next(iter(results.values()))["baseline_score"]
    lines.append(axes.axhline(goal, color="grey", linestyle=":"))
    _legend(axes, lines, [*results, "the baseline's best"])
    return figure


def against_energy(results: Results, score: str, score_name: str) -> "Figure":
    """One point a side, with its interval. A line joins each neuron's best for their energy."""
    figure, axes = _axes("Estimated energy a sample (µJ)", f"{score_name} on test data (%)")
    neurons, markers = list(dict.fromkeys(figures["neuron"] for figures in results.values())), []
    for index, neuron in enumerate(neurons):
        own = {label: figures for label, figures in results.items() if figures["neuron"] == neuron}
        rows = sorted(
            (1e3 * f["energy_mj"], 100 * f[score], 100 * f["margin"]) for f in own.values()
        )
        energies, scores, margins = np.transpose(rows)
        colour = f"C{index}"
        markers += axes.plot(energies, scores, "o", color=colour)
        axes.vlines(energies, scores - margins, scores + margins, colour, alpha=0.3)
        on_front = scores >= np.maximum.accumulate(scores)
        axes.plot(energies[on_front], scores[on_front], color=colour)
        for label, figures in own.items():
            if label != neuron and len(results) <= _MOST_LABELS:
                place = (1e3 * figures["energy_mj"], 100 * figures[score])
                text = axes.annotate(label, place, (4, 3), textcoords="offset points", fontsize=7)
                text.set_parse_math(False)
    means = [100 * figures[score] for figures in results.values()]
    room = np.median([100 * figures["margin"] for figures in results.values()]) + 0.5
    axes.set_ylim(min(means) - room, max(means) + room)  # one wide interval would flatten the rest
    low, high = axes.get_xlim()
    widening = max(1, _NARROWEST_SPAN * low / high) ** 0.5
    axes.set_xlim(low / widening, high * widening)
    _legend(axes, markers, neurons)
    return figure


def _axes(across: str, up: str) -> tuple["Figure", "Axes"]:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel=across, ylabel=up)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.3)
    return figure, axes


def _legend(axes: "Axes", handles: list[Any], labels: list[str]) -> None:
    for text in axes.legend(handles, labels).get_texts():
        text.set_parse_math(False)
