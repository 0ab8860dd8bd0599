import pytest
import torch

import crest_plugin as crest
from crest_plugin.tasks.segmentation.features import EventFeatures
from tests.recordings import noise

TRANSFORM = EventFeatures((90, 20), counts=False, axes="xyt")


def rows_of(seed, recording=0, span=60_000):
    rows = torch.from_numpy(TRANSFORM(noise(700, (90, 20), span, seed)))
    rows[:, 0] = recording
    return rows


def lively(**options):
    """An untrained network in which every path, attention included, has an effect."""
    model = crest.create_model("ev-spsegnet", in_channels=4, **options).double()
    for name, weight in model.named_parameters():
        if name.endswith("attention.output.weight"):
            torch.nn.init.normal_(weight, std=0.3)
        elif isinstance(model.get_submodule(name.rpartition(".")[0]), torch.nn.BatchNorm1d):
            model.get_submodule(name.rpartition(".")[0]).momentum = 1.0
    model(rows_of(9).double())
    return model.eval()


@pytest.mark.parametrize("neuron", ["fsn", "relu", "lif"])
def test_recordings_of_a_batch_never_mix_and_the_order_of_rows_is_free(neuron):
    model, first, second = lively(neuron=neuron), rows_of(0, 3).double(), rows_of(1, 4).double()
    order = torch.randperm(1400)
    together = model(torch.cat([first, second])[order])
    assert together.std() > 0.01
    torch.testing.assert_close(together, torch.cat([model(first), model(second)])[order])


def test_attention_reaches_across_patches_of_a_recording():
    model, rows = lively(neuron="relu"), rows_of(0).double()
    for block in model.blocks:
        torch.nn.init.zeros_(block.gate[2].weight)  # the only other way across
    rows[350:, 1] += 5000
    changed = rows.clone()
    changed[350:, 4:] = 1 - changed[350:, 4:]
    assert (model(rows) - model(changed))[:350].abs().max() > 1e-4


@pytest.mark.parametrize("gdsca", [True, False])
def test_spikes_equal_values_and_only_attention_and_gates_are_dense(gdsca):
    model, rows = lively(gdsca=gdsca), rows_of(0).double()
    with crest.spiking(model):
        on_spikes = model(rows)
    torch.testing.assert_close(on_spikes, model(rows), atol=1e-9, rtol=0)
    report = crest.profile(model, rows)
    dense = [layer.name for layer in report.layers if layer.macs]
    assert all("attention" in name or "gate" in name for name in dense)
    assert bool(dense) == gdsca
    assert report.accumulates > 10 * report.macs


def test_every_weight_learns_under_autocast_and_few_events_work(device):
    model = lively().float().to(device).train()
    with torch.autocast(device, torch.bfloat16):
        model(rows_of(0, span=20_000_000).to(device)).float().square().mean().backward()
    assert [name for name, weight in model.named_parameters() if not weight.grad.any()] == []
    for count in (0, 1):
        assert model.eval()(rows_of(0)[:count].to(device)).shape == (count,)
