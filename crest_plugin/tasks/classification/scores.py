"""A classifier's accuracy, overall and by class."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from crest_plugin.files import atomic_path
from crest_plugin.models.trained import TrainedModel
from crest_plugin.tasks.classification.objective import labels_of
from crest_plugin.tasks.frames import Frames
from crest_plugin.tasks.running import batch_size
from crest_plugin.tasks.task import Subset
from crest_plugin.training.objective import Scoring

PICTURES = (".png", ".pdf", ".svg")
_MOST_CLASSES_IN_A_MATRIX = 2000
_MOST_CLASSES_WRITTEN_OUT = 30


def scoring(model: TrainedModel, subset: Subset) -> Scoring:
    """``accuracy``, ``class_accuracy`` by name, and ``confusion[true][predicted]`` as counts."""
    scores = partial(_scores, labels_of(subset, model.classes), model.classes)
    return Scoring(Frames(*subset, model.preprocessing), _predictions, scores, batch_size(model))


def draw_confusion(scores: dict[str, Any], path: Path) -> None:
    """Save the matrix, shaded by each true class's shares."""
    from matplotlib.figure import Figure

    counts, names = np.array(scores["confusion"]), scores["classes"]
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    side = min(4 + 0.35 * len(names), 14)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.add_subplot()
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, label="share of the true class", shrink=0.8)
    axes.set(xlabel="predicted", ylabel="true", title=f"Accuracy {scores['accuracy']:.2%}")
    if len(names) <= _MOST_CLASSES_WRITTEN_OUT:
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", parse_math=False)
        axes.set_yticks(range(len(names)), names, parse_math=False)
        for true, predicted in np.argwhere(counts):
            colour = "white" if shares[true, predicted] > 0.5 else "black"
            count = f"{counts[true, predicted]:,}"
            axes.text(predicted, true, count, color=colour, ha="center", va="center")
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=100)


def _predictions(batch: list[Tensor], output: Callable[[Tensor], Tensor]) -> list[int]:
    return [number for frames in batch for number in output(frames).argmax(1).tolist()]


def _scores(labels: np.ndarray, classes: list[str], predictions: list[int]) -> dict[str, Any]:
    is_right, count = labels == predictions, len(classes)
    totals, right = np.bincount(labels, minlength=count), np.bincount(labels, is_right, count)
    present = np.flatnonzero(totals)
    scores = {
        "accuracy": float(is_right.mean()),
        "classes": list(classes),
        "class_accuracy": {classes[k]: float(right[k] / totals[k]) for k in present},
    }
    if count <= _MOST_CLASSES_IN_A_MATRIX:
        pairs = np.bincount(labels * count + predictions, minlength=count * count)
        scores["confusion"] = pairs.reshape(count, count).tolist()
    return scores
