"""Whole commands in processes of their own, which are killed or run side by side."""

import csv
import json
import os
import signal
import subprocess
import sys
import time

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import crest_plugin as crest
from crest_plugin.training.recipe import read_recipe

SETTINGS = [
    *("batch_size=16", "mestor.output_size=16", "model.widths=[8,16]", "precision=float32"),
    *("augment.cutmix=0.5", "augment.drop=0.3"),
]
# Runs the command, and notes every file that this process opens for writing or renames.
WATCHED = """
import os, sys
from crest_plugin.cli.main import main

def note(event, details):
    writes = event == "os.rename" or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR))
    if writes and str(details[0]).startswith(sys.argv[sys.argv.index("--out") + 1]):
        os.write(2, f"<process {os.environ.get('LOCAL_RANK', 0)} writes>".encode())

sys.addaudithook(note)
os.write(2, f"<process {os.environ.get('LOCAL_RANK', 0)} starts>".encode())
main()
"""


def arguments(data, out, settings):
    return ["train", "ncars-quick", "--data", data, "--out", out, *(f"--set={s}" for s in settings)]


def train(recipe, data, out, **options):
    return crest.fit(None, data, recipe=recipe, out=out, **options).history


def figures(history):
    return [float(row[key]) for row in history for key in ("epoch", "loss", "val_accuracy")]


def test_a_killed_run_ends_as_an_unbroken_one(toy_ncars, tmp_path, device):
    settings, out = [*SETTINGS, "epochs=40"], tmp_path / "run"
    recipe = read_recipe("ncars-quick", settings)
    command = [sys.executable, "-m", "crest_plugin", *arguments(toy_ncars, out, settings)]
    with subprocess.Popen([*command, "--accelerator", device], stdout=subprocess.DEVNULL) as run:
        while not (out / "history.csv").exists() and run.poll() is None:
            time.sleep(0.01)
        time.sleep(0.1)
        run.kill()
    time.sleep(1)  # TensorBoard orders its files by the second in which they were made
    assert run.returncode == -signal.SIGKILL
    assert not (out / "model.safetensors").exists()
    done = list(csv.DictReader((out / "history.csv").read_text().splitlines()))

    with pytest.raises(FileExistsError, match="another epochs, seed"):
        train(read_recipe("ncars-quick", [*SETTINGS, "seed=1"]), toy_ncars, out)
    spare = toy_ncars / "n-cars_train/cars/obj_000000_td.dat"
    spare.rename(tmp_path / "spare")
    with pytest.raises(FileExistsError, match="other data"):
        train(recipe, toy_ncars, out)
    (tmp_path / "spare").rename(spare)

    resumed = train(recipe, toy_ncars, out, accelerator=device)
    assert resumed[0]["seconds"] == float(done[0]["seconds"])  # so it did not start again
    unbroken = train(recipe, toy_ncars, tmp_path / "unbroken", accelerator=device)
    assert figures(resumed) == figures(unbroken)
    weights = [crest.load(folder).state_dict() for folder in (out, tmp_path / "unbroken")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)

    assert sorted(os.listdir(out)) == [
        "history.csv",
        "model.safetensors",
        "run.json",
        "tensorboard",
    ]
    table = csv.DictReader((out / "history.csv").read_text().splitlines())
    assert figures(table) == figures(unbroken)
    board = EventAccumulator(str(out / "tensorboard")).Reload().Scalars("loss")
    assert [point.value for point in board] == pytest.approx([row["loss"] for row in unbroken])


def test_a_damaged_checkpoint_is_kept_until_overwriting_is_asked_for(toy_ncars, tmp_path):
    recipe, checkpoint = (
        read_recipe("ncars-quick", [*SETTINGS, "epochs=1"]),
        tmp_path / "checkpoint.ckpt",
    )
    checkpoint.write_bytes(b"half a checkpoint")
    with pytest.raises(FileExistsError, match="damaged"):
        train(recipe, toy_ncars, tmp_path)
    assert checkpoint.read_bytes() == b"half a checkpoint"
    assert len(train(recipe, toy_ncars, tmp_path, overwrite=True)) == 1


def test_two_processes_train_as_one_and_only_one_writes(toy_ncars, tmp_path):
    # ReLU, since an FSN turns rounding differences into whole levels. The 17 validation samples
    # leave the second process none of the last batch.
    (toy_ncars / "n-cars_train/cars/obj_000000_td.dat").unlink()
    settings = [*SETTINGS, "epochs=3", "model.neuron=relu", "validation_share=0.215"]
    out, script = tmp_path / "two", tmp_path / "watched.py"
    script.write_text(WATCHED)
    command = [sys.executable, script, *arguments(toy_ncars, out, settings)]
    options = ["--accelerator", "cpu", "--devices", "2"]
    one_slurm_task = {**os.environ, "SLURM_NTASKS": "1", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"}
    run = subprocess.run(
        [*command, *options], capture_output=True, text=True, timeout=300, env=one_slurm_task
    )
    assert run.returncode == 0, run.stderr
    assert "<process 1 starts>" in run.stderr
    assert "<process 0 writes>" in run.stderr
    assert "<process 1 writes>" not in run.stderr
    assert run.stdout.count("Saved the model") == 1

    alone = train(
        read_recipe("ncars-quick", settings), toy_ncars, tmp_path / "one", accelerator="cpu"
    )
    together = json.loads((out / "run.json").read_text())["history"]
    assert figures(together) == pytest.approx(figures(alone), rel=1e-4)
    weights = [crest.load(folder).state_dict() for folder in (out, tmp_path / "one")]
    torch.testing.assert_close(*weights, rtol=1e-3, atol=1e-4)
    scores = crest.evaluate(out, toy_ncars, split="val")
    assert (scores["samples"], scores["accuracy"]) == (
        17,
        pytest.approx(together[-1]["val_accuracy"]),
    )
