"""A CUDA GPU against the CPU. The neuron's kernels are checked on both in ``nn/test_fsn.py``."""

import copy
import json

import numpy as np
import pytest
import snntorch
import tonic
import torch
from spikingjelly.activation_based import functional, layer
from spikingjelly.activation_based.neuron import LIFNode
from torch import nn

import crest_plugin as crest
from crest_plugin.datasets import EVUAV, NCARS, EVUAVBoxes
from crest_plugin.nn import fused
from crest_plugin.snntorch import FewSpike, conjoint
from crest_plugin.spikingjelly import Conjoint, FSNode
from crest_plugin.tasks.classification.augment import FrameAugmentation
from crest_plugin.training.objective import DRAWS
from crest_plugin.training.recipe import read_recipe
from tests.cli.test_detection_and_segmentation import SMALL_GEN1, SMALL_SEGMENTER
from tests.foreign_models import MODELS, converted_and_calibrated
from tests.recordings import street, write_evuav, write_gen1

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def test_the_triton_kernels_are_in_use():
    assert fused.kernels_for(torch.ones(1, device="cuda")).__name__.endswith("neuron_triton")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_lif_network_stays_on_spikingjellys_kernels_under_autocast(dtype):
    model = crest.create_model("convnet", neuron="lif", widths=[8, 8]).cuda()
    with torch.profiler.profile() as profiler:
        with torch.autocast("cuda", dtype):
            scores = model(torch.rand(4, 3, 16, 16, device="cuda"))
        scores.sum().backward()
        torch.cuda.synchronize()
    launches = [event.name for event in profiler.events() if event.device_type.name == "CUDA"]
    assert (launches.count("_forward_kernel"), launches.count("_backward_kernel")) == (2, 2)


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
    model, again = (crest.fit(None, toy_ncars, recipe=recipe, accelerator="cuda") for _ in range(2))
    assert model.history[-1]["val_accuracy"] > 0.8
    torch.testing.assert_close(model.state_dict(), again.state_dict(), rtol=0, atol=0)
    assert_scored_alike(model, toy_ncars, ["accuracy", "firing_rate", "energy_mj"])


def assert_scored_alike(model, dataset, keys):
    here, there = (crest.evaluate(model.to(d), dataset, spiking=True) for d in ("cpu", "cuda"))
    for key in keys:
        assert there[key] == pytest.approx(here[key], rel=0.02), key
    return there


def spikingjelly_network():
    network = nn.Sequential(
        *(layer.Conv2d(2, 8, 4, 4), layer.BatchNorm2d(8), LIFNode()),
        *(layer.Flatten(), layer.Linear(8 * 10 * 10, 2)),
    )
    functional.set_step_mode(network, "m")
    return network


class SnnTorchNetwork(nn.Module):
    """Loops over time itself."""

    def __init__(self):
        super().__init__()
        self.conv, self.lif = nn.Conv2d(2, 8, 4, 4), snntorch.Leaky(beta=0.5, threshold=0.5)
        self.readout = nn.Linear(8 * 10 * 10, 2)

    def forward(self, frames):
        potential, scores = self.lif.reset_mem(), []
        for frame in frames:
            spikes, potential = self.lif(self.conv(frame), potential)
            scores.append(self.readout(spikes.flatten(1)))
        return torch.stack(scores)


@pytest.mark.parametrize("home", ["cpu", "cuda"])
@pytest.mark.parametrize("build", [spikingjelly_network, SnnTorchNetwork])
def test_a_users_network_learns_and_is_used_as_on_the_cpu(toy_ncars, tmp_path, build, home):
    torch.manual_seed(0)
    train, test = (list(NCARS(toy_ncars, split)) for split in ("train", "test"))
    transform = tonic.transforms.ToFrame((40, 40, 2), n_time_bins=3)
    settings = {"epochs": 8, "batch_size": 16, "learning_rate": 0.02, "accelerator": "cuda"}
    model = crest.fit(build().to(home), train, transform, **settings)
    assert {weight.device.type for weight in model.parameters()} == {home}
    assert assert_scored_alike(model, test, ["accuracy", "firing_rate"])["accuracy"] > 0.8
    crest.save(model, tmp_path / "own.safetensors")
    on_cpu = crest.load(tmp_path / "own.safetensors", build())
    here, there = (crest.predict(each, test[-1][0]) for each in (on_cpu, model))
    assert there["class_id"].tolist() == here["class_id"].tolist() == [1]
    np.testing.assert_allclose(there["class_confidence"], here["class_confidence"], atol=0.02)


@pytest.mark.parametrize("home", ["cpu", "cuda"])
def test_fine_tuning_gives_a_classifier_new_classes(toy_ncars, home):
    train, test = (
        [(events, ["noise", "band"][label]) for events, label in NCARS(toy_ncars, split)]
        for split in ("train", "test")
    )
    original = crest.load("ncars").to(home)
    model = crest.fit(original, train, epochs=6, batch_size=16, accelerator="cuda")
    assert model.classes == ["band", "noise"]
    assert crest.evaluate(model.to("cuda"), test)["accuracy"] > 0.8
    untouched = crest.load("ncars").state_dict()
    torch.testing.assert_close(original.state_dict(), untouched, rtol=0, atol=0, check_device=False)


@pytest.fixture
def drones(tmp_path):
    for seed, split in enumerate(["train"] * 6 + ["val", "val", "test"]):
        write_evuav(tmp_path / "drones" / split / f"{seed}.npz", seed, span=500_000)
    return tmp_path / "drones"


@pytest.mark.parametrize("model", ["evuav", "evuav-boxes"])
def test_the_bundled_models_score_and_predict_as_on_the_cpu(crest_command, drones, tmp_path, model):
    scores, rows = {}, {}
    for device in ("cpu", "cuda"):
        place, out = f"--accelerator={device}", tmp_path / f"{device}.npy"
        printed = crest_command(
            "eval", model, "--data", drones, "--split=val", "--spiking", "--json", place
        )
        scores[device] = json.loads(printed)
        crest_command("predict", model, drones / "train/3.npz", "--out", out, place)
        rows[device] = np.load(out)
    assert scores["cpu"]["iou"] > 0.3
    for key in ("iou", "acc", "pd", "firing_rate", "energy_mj"):
        assert scores["cuda"][key] == pytest.approx(scores["cpu"][key], rel=0.02), key
    assert len(rows["cpu"]) > 5
    np.testing.assert_allclose(rows["cuda"].tolist(), rows["cpu"].tolist(), atol=0.1)


@pytest.mark.parametrize(
    ("name", "kind", "key"), [("evuav", EVUAV, "iou"), ("evuav-boxes", EVUAVBoxes, "map50")]
)
def test_a_fine_tuned_segmenter_and_detector_still_find_drones(drones, name, kind, key):
    original = crest.load(name)
    settings = {"epochs": 1, "frozen_norm_epochs": 1, "batch_size": 2, "learning_rate": 1e-4}
    model = crest.fit(original, kind(drones), accelerator="cuda", **settings)
    assert not all(map(torch.equal, model.parameters(), original.parameters()))
    assert crest.evaluate(model.to("cuda"), kind(drones, "val"))[key] > 0.3


@pytest.fixture
def streets(tmp_path):
    for seed, split in enumerate(["train"] * 4 + ["val", "test"]):
        write_gen1(tmp_path / "streets" / split, f"drive{seed}", *street(seed))
    return tmp_path / "streets"


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize(
    ("recipe", "recordings", "changes", "key"),
    [
        ("evuav", "drones", [*SMALL_SEGMENTER, "batch_size=2"], "iou"),
        ("gen1", "streets", SMALL_GEN1, "map50"),
    ],
    ids=["segmenter", "detector"],
)
def test_a_segmenter_and_a_detector_learn(
    crest_command, request, tmp_path, recipe, recordings, changes, key, precision
):
    data, run = request.getfixturevalue(recordings), tmp_path / "run"
    settings = [f"--set={setting}" for setting in [*changes, f"precision={precision}"]]
    crest_command("train", recipe, "--data", data, "--out", run, "--accelerator=cuda", *settings)
    printed = crest_command("eval", run, "--data", data, "--json", "--accelerator=cpu")
    assert json.loads(printed)[key] > 0.7
