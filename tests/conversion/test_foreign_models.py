import re

import pytest
import torch
from spikingjelly.activation_based import functional

import crest_plugin as crest
from tests.foreign_models import MODELS, converted_and_calibrated, excitable, with_norms_fitted
from tests.spies import SynapseSpy

REMEMBERING = [name for name in MODELS if name.startswith(("spiking R", "SEW", "DVS", "snnTorch"))]


@pytest.mark.parametrize(
    ("name", "options"),
    [(name, {}) for name in MODELS]
    + [(name, {"memory": True, "merge_steps": 5}) for name in REMEMBERING],
    ids=str,
)
@torch.no_grad()
def test_spikes_and_values_agree_and_only_unfed_layers_are_dense(name, options):
    model, x = converted_and_calibrated(name, **options)
    model, x = model.double(), x.double()
    expected = model(x)
    crest.reset(model)
    with crest.spiking(model), SynapseSpy(model) as spy:
        torch.testing.assert_close(model(x), expected, rtol=0, atol=1e-9)

    layers = crest.profile(model, x).layers
    neurons = [layer for layer in layers if layer.neuron_updates]
    assert all(layer.firing_rate > 0.01 for layer in neurons[-3:])
    assert {layer.agreement for layer in neurons} == {1.0}

    unfed = {layer for layer in spy.names.values() if re.fullmatch(MODELS[name][2], layer)}
    assert spy.dense() == unfed == {layer.name for layer in layers if layer.macs}
    assert spy.on_spikes() == set(spy.names.values()) - unfed
    assert spy.on_spikes() <= {layer.name for layer in layers if layer.accumulates}


@pytest.mark.parametrize("name", [*REMEMBERING, "CIFAR10Net", "Spikformer"])
def test_the_copy_gives_the_originals_outputs_and_gradients(name):
    build, shape, _ = MODELS[name]
    x = torch.randn(shape, dtype=torch.float64) * 2
    dtype = torch.float32 if name.startswith("snnTorch") else x.dtype  # its spikes are float32
    model, x = excitable(build()).to(dtype), x.to(dtype)
    with_norms_fitted(model, x)
    converted, report = crest.convert(model, x, memory=True, report=True)
    assert all(row.remembers for row in report.replaced)
    assert not [row for row in report.left if "Node" in row.was or "Leaky" in row.was]

    results = []
    for network in (converted, model):
        functional.reset_net(network)
        output = network(x)
        output.square().sum().backward()
        results.append((output, {key: weight.grad for key, weight in network.named_parameters()}))
    assert next(model.parameters()).grad.any()
    torch.testing.assert_close(*results)
