import re

import pytest
import torch

import crest_plugin as crest
from tests.foreign_models import MODELS, converted_and_calibrated
from tests.spies import SynapseSpy


@pytest.mark.filterwarnings("ignore:Few-spikes neurons keep no memory")
@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_spikes_and_values_agree_and_only_unfed_layers_are_dense(name):
    model, x = converted_and_calibrated(name)
    model, x = model.double(), x.double()
    expected = model(x)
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
