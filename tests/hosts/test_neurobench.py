import pytest
import torch
from neurobench.benchmarks import Benchmark
from neurobench.metrics.workload import ActivationSparsity, SynapticOperations
from torch import nn

import crest_plugin as crest
from crest_plugin.neurobench import SpikingModel
from tests.foreign_models import Wired
from tests.remembering import CASES, NEURONS, AllSteps, event_counts, network


def test_neurobench_counts_what_profile_counts():
    net = nn.Sequential(
        *(nn.Conv2d(2, 4, 3), crest.FSN(), nn.MaxPool2d(2), nn.Conv2d(4, 6, 3, 2, 1), crest.FSN(3)),
        *(nn.Flatten(), nn.Linear(24, 3), crest.FSN(output=True)),
    )
    data = torch.utils.data.TensorDataset(torch.randn(10, 2, 10, 10) * 3, torch.zeros(10))
    loader = torch.utils.data.DataLoader(data, 5)
    metrics = [[], [SynapticOperations, ActivationSparsity]]
    results = Benchmark(SpikingModel(net), loader, [], [], metrics).run(quiet=True)
    report = crest.profile(net, loader)
    assert results["SynapticOperations"]["Effective_ACs"] == report.accumulates > 0
    assert results["SynapticOperations"]["Effective_MACs"] == report.macs
    assert results["ActivationSparsity"] == pytest.approx(1 - report.firing_rate)


@pytest.mark.parametrize(("name", "step_mode"), CASES)
def test_neurons_with_memory_start_each_batch_from_rest(name, step_mode):
    readout = crest.FSN(decay=0.5, output=True)
    steps = AllSteps(network(NEURONS[name], step_mode, [readout]))
    net = Wired(lambda net, clips: net.steps(clips.transpose(0, 1)).mean(0), steps=steps)
    data = torch.utils.data.TensorDataset(event_counts(4, 5).transpose(0, 1), torch.zeros(5))
    loader = torch.utils.data.DataLoader(data, 3)
    metrics = [[], [SynapticOperations, ActivationSparsity]]
    results = Benchmark(SpikingModel(net), loader, [], [], metrics).run(quiet=True)
    report = crest.profile(net, loader, batch_dim=0)
    assert results["SynapticOperations"]["Effective_ACs"] == pytest.approx(report.accumulates)
    assert results["ActivationSparsity"] == pytest.approx(1 - report.firing_rate)
    assert report.accumulates > 0
