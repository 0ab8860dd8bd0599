"""A CUDA GPU against the CPU. The neuron's kernels are checked on both in ``nn/test_fsn.py``."""

import copy

import pytest
import torch
from torch import nn

import crest_plugin as crest
from crest_plugin.datasets import NCARS
from crest_plugin.nn import fused
from crest_plugin.snntorch import FewSpike, conjoint
from crest_plugin.spikingjelly import Conjoint, FSNode
from crest_plugin.tasks.classification.augment import DRAWS, FrameAugmentation
from crest_plugin.tasks.classification.scores import score
from crest_plugin.training.hardware import Hardware
from crest_plugin.training.recipe import read_recipe
from crest_plugin.workflows.fit import card_for, fit, parts
from tests.foreign_models import MODELS, converted_and_calibrated

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def test_the_triton_kernels_are_in_use():
    assert fused._kernels_for(torch.ones(1, device="cuda")).__name__.endswith("neuron_triton")


@pytest.mark.parametrize("options", [{}, {"learn_alpha": True}, {"rule": "bp"}])
def test_the_neuron_never_waits_for_the_gpu(options):
    neuron, u = crest.FSN(**options).cuda(), torch.randn(999, device="cuda", requires_grad=True)
    neuron(u).sum().backward()
    torch.cuda.set_sync_debug_mode("error")
    try:
        neuron(u).sum().backward()
        with pytest.raises(RuntimeError, match="synchroniz"):
            u.sum().item()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("make", [FSNode, lambda: FewSpike(init_hidden=True), Conjoint, conjoint])
def test_the_hosts_adapters(make):
    results = []
    u = torch.randn(64, 99) * 2
    for device in ("cpu", "cuda"):
        placed = u.to(device).detach().requires_grad_()
        value = make()(placed)
        results.append((value, torch.autograd.grad(value.sum(), placed)[0]))
    torch.testing.assert_close(*results, check_device=False)


@pytest.mark.parametrize("name", MODELS)
def test_foreign_models_on_spikes_and_their_counts(name):
    model, x = converted_and_calibrated(name)
    model, x = model.double(), x.double()
    on_gpu = copy.deepcopy(model).cuda()
    with torch.no_grad(), crest.spiking(on_gpu):
        torch.testing.assert_close(on_gpu(x.cuda()).cpu(), model(x), rtol=1e-7, atol=1e-7)
    here, there = crest.profile(model, x), crest.profile(on_gpu, x)
    assert (there.accumulates, there.macs) == (here.accumulates, here.macs)
    assert there.energy_mj == pytest.approx(here.energy_mj, rel=1e-3)


def test_convert_calibrates_alike_and_leaves_the_gpus_random_numbers_alone():
    model = nn.Sequential(nn.Linear(9, 99), nn.ReLU(), nn.Linear(99, 2), nn.Dropout())
    x = torch.randn(999, 9)
    expected = crest.convert(model, x)[1].alpha
    state = torch.cuda.get_rng_state()
    assert crest.convert(model.cuda(), x)[1].alpha == pytest.approx(expected, rel=0.02)
    assert torch.equal(torch.cuda.get_rng_state(), state)


def test_the_firing_rate_penalty():
    neuron, u = crest.FSN(), torch.randn(9999) * 2
    totals = [neuron.spike_total(u.to(device)).item() for device in ("cpu", "cuda")]
    assert totals == [neuron.spikes(u).sum().item()] * 2


def test_frame_augmentation():
    augment = FrameAugmentation(0.1, 0.2, 8, flip=True, erase=0.5, cutmix=0.5)
    batch = (torch.rand(16, 3, 32, 32), torch.eye(16), torch.rand(16, DRAWS))
    (frames, shares), there = augment(*batch), augment(*(part.cuda() for part in batch))
    assert (there[0].cpu() == frames).float().mean() > 0.999  # a tie may round either way
    torch.testing.assert_close(there[1].cpu(), shares, rtol=0, atol=0.01)


@pytest.mark.parametrize(
    "changes",
    [
        [],
        ["precision=float16"],
        ["augment.drop=0.3"],
        ["model.neuron=lif"],
        ["model.neuron=ilif"],
        ["model.learn_alpha=true", "compile=true"],
    ],
    ids=str,
)
def test_training_learns_repeats_and_scores_as_on_the_cpu(toy_ncars, changes):
    small = ["epochs=8", "batch_size=16", "mestor.output_size=16", "model.widths=[8,16]"]
    recipe = read_recipe("ncars-quick", [*small, "learning_rate=0.03", *changes])
    dataset = NCARS(toy_ncars)
    card = card_for(recipe, dataset)
    training, validation = parts(recipe, card, dataset)
    (model, history), (again, _) = (
        fit(recipe, card, training, validation, Hardware("cuda")) for _ in range(2)
    )
    assert history[-1]["val_accuracy"] > 0.8
    torch.testing.assert_close(model.state_dict(), again.state_dict(), rtol=0, atol=0)
    on_cpu = score(model, validation, on_spikes=True)
    assert score(model.cuda(), validation, on_spikes=True) == pytest.approx(on_cpu, rel=1e-2)
