"""Running a model over the samples that it is scored on."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from crest_plugin.energy.profile import profile
from crest_plugin.energy.report import Profile
from crest_plugin.inspection.inputs import device_of
from crest_plugin.models.trained import TrainedModel
from crest_plugin.tasks.table import task_named
from crest_plugin.training.objective import Pick, Scoring
from crest_plugin.workflows.inference import inferring

_COSTS = ("spikes", "energy_mj", "first_layer_mj", "other_synapses_mj", "neurons_mj")


def results_and_costs(
    model: TrainedModel, scoring: Scoring, spiking: bool
) -> tuple[list[Any], dict[str, float]]:
    """Each sample's result and, if the run is ``spiking``, what a sample costs on average."""
    whole_pass, device, count = _WholePass(model), device_of(model), len(scoring.samples)
    reports: list[Profile] = []

    def output(inputs: Tensor) -> Tensor:
        if not spiking:
            return whole_pass(inputs.to(device))
        outputs: list[Tensor] = []
        reports.append(
            profile(whole_pass, inputs.to(device), batch_dim=0, on_output=outputs.append)
        )
        return outputs[0]

    results = []
    with inferring(model):
        for start in range(0, count, scoring.batch_size):
            indices = np.arange(start, min(start + scoring.batch_size, count))
            results += scoring.results(scoring.samples.batch(Pick.of(indices)), output)
    if not reports:
        return results, {}
    sizes = np.array([report.samples for report in reports])
    rates = [report.firing_rate or 0 for report in reports]
    costs = {"firing_rate": float(np.average(rates, weights=sizes))}
    for name in _COSTS:
        costs[name] = float(sizes @ [getattr(report, name) for report in reports]) / count
    return results, costs


class _WholePass(nn.Module):
    """One call covers all of a batch's time steps, as ``profile`` needs."""

    def __init__(self, model: TrainedModel) -> None:
        super().__init__()
        self.network = model.network
        vars(self).update(model=model, training=False)

    def forward(self, inputs: Tensor) -> Tensor:
        model: TrainedModel = vars(self)["model"]
        return task_named(model.task).output(model, inputs)
