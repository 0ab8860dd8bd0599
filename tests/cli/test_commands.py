import json
import re
import shutil
import subprocess
import sys

import pytest
import torch
from matplotlib.image import imread

import crest_plugin as crest

SMALL = ["epochs=8", "batch_size=16", "mestor.output_size=16", "model.widths=[8,16]"]


@pytest.fixture
def train(crest_command, toy_ncars):
    def run(out, *settings, options=(), fails=False):
        sets = [f"--set={setting}" for setting in (*SMALL, *settings)]
        arguments = ["ncars-quick", "--data", toy_ncars, "--out", out, *sets, *options]
        return crest_command("train", *arguments, fails=fails)

    return run


@pytest.mark.parametrize("neuron", ["fsn", "lif"])
def test_train_then_eval_on_spikes(crest_command, train, toy_ncars, tmp_path, neuron):
    out = tmp_path / "run"
    train(out, f"model.neuron={neuron}", "learning_rate=0.03")
    history = json.loads((out / "run.json").read_text())["history"]
    evaluate = ["eval", out, "--data", toy_ncars]
    validation = json.loads(crest_command(*evaluate, "--split", "val", "--json"))
    assert validation["accuracy"] == history[-1]["val_accuracy"]

    shutil.rmtree(toy_ncars / "n-cars_train")
    scores = json.loads(crest_command(*evaluate, "--spiking", "--json"))
    assert scores["samples"] == 16
    assert scores["accuracy"] > 0.9
    assert 0 < scores["energy_mj"] < 0.01
    assert f"Accuracy: {scores['accuracy']:.2%}" in crest_command(*evaluate)


def test_a_seed_repeats_and_results_are_not_overwritten_unasked(train, tmp_path):
    out = tmp_path / "run"
    train(out, "epochs=1")
    first = crest.load(out).state_dict()
    assert "--overwrite" in train(out, "seed=1", fails=True)
    train(out, "epochs=1", options=["--overwrite"])
    torch.testing.assert_close(crest.load(out).state_dict(), first, rtol=0, atol=0)


def test_own_folders_from_training_to_scores(crest_command, train, toy_ncars, tmp_path):
    out, mine, other = tmp_path / "run", toy_ncars / "n-cars_train", toy_ncars / "n-cars_test"
    changes = ["dataset=folder", "learning_rate=0.03", "mestor.polarity_bins=1"]
    assert "Epoch 8 of 8" in train(out, *changes, options=["--data", mine])
    assert "no test" in crest_command("eval", out, "--data", mine, fails=True)

    shutil.rmtree(other / "background")  # the one class left must keep its score's place
    scores = json.loads(crest_command("eval", out, "--data", other, "--json"))
    assert (scores["samples"], scores["accuracy"]) == (8, 1)
    assert "one class" in train(tmp_path / "no", *changes, options=["--data", other], fails=True)
    (other / "cars").rename(other / "vans")
    assert "'vans'" in crest_command("eval", out, "--data", other, fails=True)


@pytest.mark.parametrize("change", ["precision=bfloat16", "schedule=step", "training_share=0.5"])
def test_settings_change_the_run_and_it_still_learns(train, tmp_path, change):
    histories = []
    for name, changes in {"usual": [], "changed": [change]}.items():
        train(tmp_path / name, "precision=float32", "learning_rate=0.03", "epochs=12", *changes)
        histories.append(json.loads((tmp_path / name / "run.json").read_text())["history"])
    assert histories[0][-1]["loss"] != histories[1][-1]["loss"] < 0.6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--accelerator", "tpu"], "--accelerator"),
        (["--accelerator", "cuda", "--devices", 99], "lower --devices"),
        (["--accelerator", "cpu", "--devices", 3], "multiple of 3"),
        (["--accelerator", "cpu", "--set", "precision=float16"], "needs a GPU"),
    ],
)
def test_hardware_that_cannot_work_is_refused(train, tmp_path, options, message):
    assert message in train(tmp_path / "run", options=options, fails=True)


@pytest.mark.parametrize("drop", [0, 0.5])
def test_a_damaged_recording_is_named_in_one_line(train, toy_ncars, tmp_path, drop):
    (toy_ncars / "n-cars_train/cars/obj_000001_td.dat").write_bytes(b"% cut short\n")
    message = train(tmp_path / "run", f"augment.drop={drop}", fails=True)
    assert re.fullmatch(r"crest: .*obj_000001_td\.dat is cut short.*", message)


def test_a_diverging_run_saves_nothing(train, tmp_path):
    assert "learning_rate" in train(tmp_path / "run", "learning_rate=1e30", fails=True)
    assert not list((tmp_path / "run").iterdir())


def test_bad_input_is_one_line_without_a_traceback(tmp_path):
    command = [sys.executable, "-m", "crest_plugin", "eval", "missing", "--data", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(r"crest: there is no model at missing; .*\n", result.stderr)


def test_demo(crest_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "crest-demo.png").write_text("an earlier picture")
    assert "exists" in crest_command("demo", "--out", "crest-demo.png", fails=True)
    output = crest_command("demo", "--samples", 64, "--epochs", 2)
    assert "simulated" in output
    for row in ("Accuracy", "Firing rate"):
        assert re.search(rf"{row} +[\d.]+% +[\d.]+%", output)
    assert imread(tmp_path / "crest-demo-2.png").shape[:2] == (600, 1100)
    assert (tmp_path / "crest-demo.png").read_text() == "an earlier picture"
