import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import crest_plugin as crest
from crest_plugin.metrics import mean_average_precision
from crest_plugin.readers.box_labels import read_prophesee
from tests.recordings import street, write_evuav, write_gen1

SMALL_GEN1 = [
    "schedule=one-cycle",
    *(
        "epochs=40",
        "frozen_norm_epochs=8",
        "batch_size=8",
        "learning_rate=0.02",
        "model.width=0.25",
    ),
    *("model.levels=[8]", "model.coarsest=16", "mestor.output_size=[30,38]", "augment.mosaic=0"),
]
SMALL_SEGMENTER = [
    *("epochs=12", "frozen_norm_epochs=4", "learning_rate=0.04", "model.widths=[8,8]"),
    'features.axes=""',
]


def sets(*settings):
    return [f"--set={setting}" for setting in settings]


@pytest.fixture
def gen1(tmp_path):
    for seed, split in enumerate(["train"] * 4 + ["val", "test"]):
        write_gen1(tmp_path / "gen1" / split, f"drive{seed}", *street(seed))
    return tmp_path / "gen1"


@pytest.fixture
def evuav(tmp_path):
    for seed, split in enumerate(["train"] * 6 + ["val", "val", "test"]):
        write_evuav(tmp_path / "evuav" / split / f"{seed}.npz", seed, span=500_000)
    return tmp_path / "evuav"


def test_gen1_from_raw_files_to_map_and_boxes(crest_command, gen1, tmp_path):
    run = tmp_path / "run"
    assert "mAP50" in crest_command(
        "train", "gen1", "--data", gen1, "--out", run, *sets(*SMALL_GEN1)
    )
    scores = json.loads(crest_command("eval", run, "--data", gen1, "--spiking", "--json"))
    assert (scores["protocol"], scores["samples"]) == ("prophesee", 8)
    assert scores["map50"] > 0.7
    assert scores["energy_mj"] > 0
    assert "Protocol: unfiltered" in crest_command(
        "eval", run, "--data", gen1, "--protocol=unfiltered"
    )

    out, video = tmp_path / "boxes.npy", tmp_path / "boxes.gif"
    crest_command(
        "predict", run, gen1 / "test/drive5_td.dat", "--out", out, "--draw", video, "--window=200"
    )
    labels = read_prophesee(gen1 / "test/drive5_bbox.npy")
    assert mean_average_precision([labels], [np.load(out)], "prophesee")["map50"] > 0.5
    assert Image.open(video).n_frames == 27


def test_a_detector_trains_on_pedro(crest_command, real_data, tmp_path):
    data, run = real_data / "pedro", tmp_path / "run"
    changes = sets("epochs=2", "model.width=0.25", "mestor.output_size=[65,86]")
    crest_command("train", "boxes", "--data", data, "--out", run, *changes)
    assert crest.load(run).classes == ["person"]
    assert json.loads(crest_command("eval", run, "--data", data, "--json"))["samples"] == 2


def test_a_segmenter_from_training_to_trajectories(crest_command, evuav, tmp_path):
    run, out = tmp_path / "run", tmp_path / "found"
    changes = sets(*SMALL_SEGMENTER, "batch_size=2")
    crest_command("train", "evuav", "--data", evuav, "--out", run, *changes)
    scores = json.loads(crest_command("eval", run, "--data", evuav, "--spiking", "--json"))
    assert scores["iou"] > 0.9
    assert scores["energy_mj"] > 0

    crest_command("predict", run, evuav / "test/8.npz", "--out", out)
    labels, true = (
        np.load(out / "events.npy")["label"],
        np.load(evuav / "test/8.npz")["ev"]["label"],
    )
    assert (labels & true).sum() / (labels | true).sum() == pytest.approx(scores["iou"], abs=0.01)
    assert 10 <= len(np.load(out / "boxes.npy")) < 20
    assert Image.open(out / "trajectories.png").size == (800, 550)


@pytest.mark.parametrize(
    ("recipe", "changes"),
    [
        ("evuav", [*SMALL_SEGMENTER, "batch_size=2"]),
        (
            "evuav-boxes",
            [
                "model.widths=[4,8]",
                "model.coarsest=4",
                "model.neck=8",
                "augment.crop_size=32",
                "epochs=6",
                "learning_rate=0.03",
            ],
        ),
    ],
)
def test_two_processes_train_as_one_and_score_all_validation_samples(
    crest_command, evuav, tmp_path, recipe, changes
):
    # ReLU, since an FSN turns rounding differences into whole levels.
    exact = ["model.neuron=relu", "precision=float32"]
    changes = sets("batch_size=6", "frozen_norm_epochs=1", *exact, *changes)
    arguments = ["train", recipe, "--data", evuav, "--accelerator=cpu", *changes]
    options = ["--out", tmp_path / "run", "--devices=2"]
    subprocess.run([sys.executable, "-m", "crest_plugin", *arguments, *options], check=True)
    crest_command(*arguments, "--out", tmp_path / "alone")
    together, alone = (
        json.loads((tmp_path / run / "run.json").read_text())["history"] for run in ("run", "alone")
    )
    steady = 6 if recipe == "evuav" else 1  # epochs; after ten steps or so, rounding may grow
    losses = [[epoch["loss"] for epoch in history[:steady]] for history in (together, alone)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)
    last = together[-1]
    scores = json.loads(
        crest_command("eval", tmp_path / "run", "--data", evuav, "--split=val", "--json")
    )
    key = "iou" if recipe == "evuav" else "map50"
    assert 0 < scores[key] == pytest.approx(last[f"val_{key}"], abs=0.02)


def test_frozen_epochs_leave_the_statistics_alone(crest_command, evuav, tmp_path):
    changes = sets("epochs=3", "frozen_norm_epochs=2", "batch_size=3", "model.widths=[4]")
    crest_command("train", "evuav", "--data", evuav, "--out", tmp_path / "run", *changes)
    assert crest.load(tmp_path / "run").stem.norm.num_batches_tracked == torch.tensor(2)


@pytest.mark.parametrize(
    ("recipe", "change", "message"),
    [
        ("evuav-boxes", "augment.cutmix=0.5", "augment.cutmix, which detection does not use"),
        ("evuav-boxes", "loss.c=1", "'c'"),
        ("evuav-boxes", "mestor.channels=[]", "needs MESTOR's ST channel"),
        ("evuav-boxes", "mestor.sensor_size=[304,240]", "sensor of (346, 260)"),
        ("evuav", "mestor.n_time_bins=3", "mestor, which segmentation does not use"),
        ("evuav", "loss.k=4", "k must be odd"),
        ("evuav", "dataset=ncars", "dataset for segmentation"),
        ("evuav", "learning_rate=1e30", "learning_rate"),
    ],
)
def test_recipes_that_cannot_work_are_refused(
    crest_command, evuav, tmp_path, recipe, change, message
):
    arguments = [recipe, "--data", evuav, "--out", tmp_path / "run", *sets(change, "batch_size=2")]
    assert message in crest_command("train", *arguments, fails=True)
