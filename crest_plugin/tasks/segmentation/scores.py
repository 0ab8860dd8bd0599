"""A segmenter's scores on whole recordings."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from crest_plugin.models.trained import TrainedModel
from crest_plugin.tasks.segmentation.prediction import segmented
from crest_plugin.tasks.task import Subset
from crest_plugin.training.objective import Pick, Samples, Scoring


class _Rows(Samples):
    """A batch is its recordings' rows, since a long one is run in several windows."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def batch(self, pick: Pick) -> list[int]:
        return self.rows[pick.indices].tolist()


def scoring(model: TrainedModel, subset: Subset) -> Scoring:
    """IoU, ACC, Pd and Fa. A recording's result is its counts."""
    from crest_plugin.tasks.event_scores import EventScores  # torchmetrics is slow to import

    dataset = subset.dataset
    metric = EventScores(model.sensor_size or (), sync_on_compute=False)

    def results(rows: list[int], output: Callable[[Tensor], Tensor]) -> list[Tensor]:
        counts = []
        for row in rows:
            events = dataset.events(row)
            windows = [probabilities for _, probabilities in segmented(model, [events], output)]
            found = np.nan_to_num(np.concatenate([np.empty(0), *windows]))
            metric.reset()
            metric.update(found, dataset.ids[row], events)
            counts.append(metric.counts.clone())
        return counts

    def scores(counts: list[Tensor]) -> dict[str, Any]:
        return {name: float(share) for name, share in metric.shares(sum(counts)).items()}

    return Scoring(_Rows(subset.rows), results, scores)
