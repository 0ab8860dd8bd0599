"""EV-UAV's scores of events that are marked as targets."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from crest_plugin.checks import whole_number
from crest_plugin.errors import InputError
from crest_plugin.readers.box_arrays import THRESHOLD, WINDOW


class EventScores(Metric):
    """IoU, ACC, Pd and Fa, pooled over all recordings and all processes.

    - ``iou`` and ``acc`` count events: hits over their union, and over the target events.
    - ``pd`` is the share of targets, window by window, with at least one event hit.
    - ``fa`` is the falsely marked pixels over all pixels of all windows.

    Windows start at t = 0 and end with a recording's last event. A share of nothing is 0.

    Args:
        sensor_size: ``(W, H)`` or Tonic's ``(W, H, P)``.
        threshold: The least probability that marks an event.
        window: In µs.
        **options: Those of any torchmetrics ``Metric``.
    """

    full_state_update = False
    is_differentiable = False
    counts: Tensor

    def __init__(
        self,
        sensor_size: tuple[int, ...],
        threshold: float = THRESHOLD,
        window: int = WINDOW,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.width, self.height = (whole_number("sensor_size", side) for side in sensor_size[:2])
        self.threshold, self.window = threshold, whole_number("window", window)
        self.add_state("counts", torch.zeros(7, dtype=torch.int64), dist_reduce_fx="sum")

    def update(self, probabilities: Any, ids: Any, events: np.ndarray) -> None:
        """Add one whole recording.

        Args:
            probabilities: ``[N]`` from 0 to 1, or booleans.
            ids: ``[N]``, each event's target, or 0 for background.
            events: ``[N]``, with fields x, y and t (µs).
        """
        if isinstance(probabilities, np.ndarray):  # torch refuses a column of predict's rows
            probabilities = probabilities.copy()
        probabilities = torch.as_tensor(probabilities).detach().cpu().double().numpy()
        ids = torch.as_tensor(ids).cpu().long().numpy()
        if not probabilities.shape == ids.shape == events.shape:
            raise InputError("probabilities, ids and events must each have one entry an event")
        if not ((probabilities >= 0) & (probabilities <= 1)).all():
            raise InputError("probabilities must be from 0 to 1; take the sigmoid of logits")
        marked, is_target = probabilities >= self.threshold, ids != 0
        hit, false = marked & is_target, marked & ~is_target
        windows = (events["t"] // self.window).astype(np.int64)
        counts = [
            hit.sum(),
            false.sum(),
            is_target.sum(),
            _distinct(windows[hit], ids[hit]),
            _distinct(windows[is_target], ids[is_target]),
            _distinct(windows[false], events["x"][false], events["y"][false]),
            (windows.max(initial=-1) + 1) * self.width * self.height,
        ]
        self.counts += torch.tensor(counts, device=self.counts.device)

    def compute(self) -> dict[str, Tensor]:
        """The four scores, as fractions."""
        return self.shares(self.counts)

    @staticmethod
    def shares(counts: Any) -> dict[str, Tensor]:
        """The scores of one state's ``counts``, or of the sum of several."""
        hits, false, true, detected, targets, false_pixels, pixels = counts.double()
        shares = {
            "iou": (hits, true + false),
            "acc": (hits, true),
            "pd": (detected, targets),
            "fa": (false_pixels, pixels),
        }
        return {name: part / whole.clamp(min=1) for name, (part, whole) in shares.items()}


def _distinct(*columns: np.ndarray) -> int:
    rows = np.stack(columns)[:, np.lexsort(columns)]
    return int(np.diff(rows).any(0).sum()) + bool(rows.size)
