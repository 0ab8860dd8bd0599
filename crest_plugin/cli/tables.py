"""Results as text for the terminal."""

from typing import TYPE_CHECKING, Any

from crest_plugin.text_table import TextTable

if TYPE_CHECKING:
    from crest_plugin.demo.comparison import Comparison

_SCORES = {
    "accuracy": ("Accuracy", "{:.2%}"),
    "firing_rate": ("Firing rate", "{:.1%}"),
    "energy_mj": ("Estimated energy a sample", "{:.3g} mJ"),
}


def print_scores(scores: dict[str, Any]) -> None:
    """Print what ``crest eval`` measured."""
    print(f"{scores['samples']:,} samples of the {scores['split']} split")
    for key, (label, form) in _SCORES.items():
        if key in scores:
            print(f"{label}: {form.format(scores[key])}")


def print_comparison(comparison: "Comparison") -> None:
    """Print the demo's networks side by side."""
    runs = comparison.runs.values()
    rows = [["Simulated test events, on real spikes", *comparison.runs]]
    for key, (label, form) in _SCORES.items():
        rows.append([label, *(form.format(run.scores[key]) for run in runs)])
    rows.append(["Training time", *(f"{run.history[-1]['seconds']:.1f} s" for run in runs)])
    print(f"\n{TextTable(rows, notes=(), left=1).text()}\n")
