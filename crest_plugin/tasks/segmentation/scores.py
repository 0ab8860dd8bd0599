"""Scoring a trained segmenter."""

from typing import Any

import numpy as np
from torch import Tensor

from crest_plugin.datasets.evuav import EVUAV
from crest_plugin.energy.profile import profile
from crest_plugin.inspection.inputs import device_of
from crest_plugin.metrics import EventScores
from crest_plugin.tasks.segmentation.prediction import probabilities
from crest_plugin.training.hardware import full_precision


def score_events(model: Any, dataset: EVUAV, rows: np.ndarray, on_spikes: bool) -> dict[str, Any]:
    """IoU, ACC, Pd and Fa of the recordings ``rows``; on spikes also the energy a recording."""
    scores, reports = EventScores(dataset.sensor_size), []

    def counted(features: Tensor) -> Tensor:
        outputs: list[Tensor] = []
        reports.append(profile(model, features, batch_dim=0, on_output=outputs.append))
        return outputs[0]

    with full_precision(device_of(model)):
        for row in rows:
            events = dataset.events(row)
            found = probabilities(model, events, counted if on_spikes else None)
            scores.update(found, dataset.ids[row], events)
    figures = {name: float(share) for name, share in scores.compute().items()}
    if reports:
        sizes = np.array([report.samples for report in reports])
        rates = [report.firing_rate or 0 for report in reports]
        figures["firing_rate"] = float(np.average(rates, weights=sizes))
        figures["energy_mj"] = float(sizes @ [report.energy_mj for report in reports]) / len(rows)
    return figures
