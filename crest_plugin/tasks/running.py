"""Running a trained model over a split, on values or on spikes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from crest_plugin.energy.profile import profile
from crest_plugin.inspection.inputs import device_of
from crest_plugin.prediction.frames import batch_size
from crest_plugin.training.hardware import full_precision


def frame_batches(model: Any, samples: Any) -> DataLoader:
    """Frames and labels in order, in batches that suit the model's device."""
    size = batch_size(model, samples.__getitems__([0])[0].numel())
    return DataLoader(samples, size, collate_fn=tuple)


@torch.no_grad()
def run_over(
    model: Any, batches: DataLoader, on_spikes: bool, on_output: Callable[[Tensor], object]
) -> dict[str, Any]:
    """Pass on each batch's output. On spikes, returns the firing rate and the energy a sample."""
    device = device_of(model)
    model.to(memory_format=torch.channels_last)
    with full_precision(device):
        if on_spikes:
            report = profile(model, batches, on_output=on_output)
            return {"firing_rate": report.firing_rate, "energy_mj": report.energy_mj}
        for batch, _ in batches:
            on_output(model(batch.to(device)))
    return {}
