"""Results as text for the terminal."""

from typing import TYPE_CHECKING, Any

from crest_plugin.text_table import TextTable

if TYPE_CHECKING:
    from crest_plugin.demo.comparison import Comparison
    from crest_plugin.pictures.view import Facts

_SCORES = {
    "accuracy": ("Accuracy", "{:.2%}"),
    "protocol": ("Protocol", "{}"),
    "map": ("mAP", "{:.3f}"),
    "map50": ("mAP50", "{:.3f}"),
    "confidence": ("Confidence chosen on validation data", "{:.3f}"),
    "iou": ("IoU of events", "{:.3f}"),
    "acc": ("ACC", "{:.3f}"),
    "pd": ("Pd", "{:.3f}"),
    "fa": ("Fa", "{:.2e}"),
    "firing_rate": ("Firing rate", "{:.1%}"),
    "energy_mj": ("Estimated energy a sample", "{:.3g} mJ"),
}


def headline(epoch: dict[str, float]) -> str:
    """The validation score of an epoch that says most about its task."""
    key = next(key for key in ("accuracy", "map50", "iou") if f"val_{key}" in epoch)
    label, form = _SCORES[key]
    return f"{label.replace('Accuracy', 'accuracy')} {form.format(epoch[f'val_{key}'])}"


def print_scores(scores: dict[str, Any]) -> None:
    """Print what ``crest eval`` measured."""
    print(f"{scores['samples']:,} samples of the {scores['split']} split")
    for key, (label, form) in _SCORES.items():
        if key in scores:
            print(f"{label}: {form.format(scores[key])}")


def print_facts(facts: "Facts", is_size_stated: bool) -> None:
    """Print what ``crest view`` found."""
    seconds = (facts.last - facts.first) / 1e6
    print(f"Events: {facts.events:,}")
    print(f"Duration: {seconds:.6g} s")
    if seconds:
        print(f"Rate: {facts.events / seconds:,.0f} events a second")
    origin = "" if is_size_stated else " (the events' extent; --sensor-size gives the true size)"
    print(f"Size: {facts.size[0]}x{facts.size[1]}{origin}")


def print_comparison(comparison: "Comparison") -> None:
    """Print the demo's networks side by side."""
    runs = comparison.runs.values()
    rows = [["Simulated test events, on real spikes", *comparison.runs]]
    for key in ("accuracy", "firing_rate", "energy_mj"):
        label, form = _SCORES[key]
        rows.append([label, *(form.format(run.scores[key]) for run in runs)])
    rows.append(["Training time", *(f"{run.history[-1]['seconds']:.1f} s" for run in runs)])
    print(f"\n{TextTable(rows, notes=(), left=1).text()}\n")
