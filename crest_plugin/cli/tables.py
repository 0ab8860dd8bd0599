"""Results as text for the terminal."""

from typing import TYPE_CHECKING, Any

from crest_plugin.text_table import TextTable

if TYPE_CHECKING:
    from crest_plugin.demo.comparison import Comparison
    from crest_plugin.pictures.view import Facts

_MOST_COLUMNS, _WIDEST_NAMES = 20, 60  # of a confusion matrix, and of its header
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
    "spikes": ("Spikes a sample", "{:,.0f}"),
    "energy_mj": ("Estimated energy a sample", "{:.3g} mJ"),
    "first_layer_mj": ("  of which the first layer, with the input's coding", "{:.3g} mJ"),
    "other_synapses_mj": ("  other synapses", "{:.3g} mJ"),
    "neurons_mj": ("  neurons", "{:.3g} mJ"),
}


def print_last_epoch(epoch: dict[str, float]) -> None:
    """Print the validation score that says most about the task, or else the loss."""
    figure = f"Loss {epoch['loss']:.4g}"
    for key, label in {"accuracy": "accuracy", "map50": "mAP50", "iou": "IoU of events"}.items():
        if f"val_{key}" in epoch:
            _, form = _SCORES[key]
            figure = f"Validation {label} {form.format(epoch[f'val_{key}'])}"
            break
    print(f"{figure} after {epoch['seconds']:.0f} s.")


def print_scores(scores: dict[str, Any]) -> None:
    """Print what ``crest eval`` measured."""
    print(f"{scores['samples']:,} samples of the {scores['split']} split")
    for key, (label, form) in _SCORES.items():
        if key in scores:
            print(f"{label}: {form.format(scores[key])}")
    for key, score in scores.items():  # those of a task that users added
        if key not in _SCORES and isinstance(score, float):
            print(f"{key}: {score:.4g}")
    if "class_accuracy" in scores:
        print(f"\n{_by_class(scores).text()}")
    if "class_ap" in scores:
        rows = [
            [name, f"{ap:.3f}", f"{scores['class_ap50'][name]:.3f}"]
            for name, ap in scores["class_ap"].items()
        ]
        print(f"\n{TextTable([['Class', 'AP', 'AP50'], *rows], notes=(), left=1).text()}")


def _by_class(scores: dict[str, Any]) -> TextTable:
    """Each true class's accuracy, and the confusion matrix if a terminal can hold it."""
    names = scores["classes"]
    has_matrix = len(names) <= _MOST_COLUMNS
    is_numbered = sum(map(len, names)) > _WIDEST_NAMES
    columns = [str(number) if is_numbered else name for number, name in enumerate(names)]
    rows = [["True class", "Accuracy", *(columns if has_matrix else ())]]
    for number, name in enumerate(names):
        if name in scores["class_accuracy"]:
            counts = scores["confusion"][number] if has_matrix else ()
            label = f"{number}: {name}" if is_numbered and has_matrix else name
            accuracy = f"{scores['class_accuracy'][name]:.2%}"
            rows.append([label, accuracy, *(f"{count:,}" for count in counts)])
    note = "Columns count the predicted classes." if has_matrix else "--draw shows the confusions."
    return TextTable(rows, [note], left=1)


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
    for key in ("accuracy", "firing_rate", "energy_mj", "first_layer_mj"):
        label, form = _SCORES[key]
        rows.append([label, *(form.format(run.scores[key]) for run in runs)])
    rows.append(["Training time", *(f"{run.model.history[-1]['seconds']:.1f} s" for run in runs)])
    print(f"\n{TextTable(rows, notes=(), left=1).text()}\n")
