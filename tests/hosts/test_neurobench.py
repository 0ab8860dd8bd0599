import pytest
import torch
from neurobench.benchmarks import Benchmark
from neurobench.metrics.workload import ActivationSparsity, SynapticOperations
from torch import nn

import crest_plugin as crest
from crest_plugin.neurobench import SpikingModel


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
