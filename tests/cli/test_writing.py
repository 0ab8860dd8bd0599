"""Commands that meet another run, a killed run's drafts or a full disk."""

import resource
import signal
import subprocess
import sys
from contextlib import contextmanager
from unittest.mock import patch

import pytest

import crest_plugin as crest
from crest_plugin.cache import cache_folder
from crest_plugin.files import atomic_path
from crest_plugin.tasks.classification import prediction
from tests.recordings import noise, write_dat, write_evuav

SMALL = ["epochs=2", "batch_size=16", "mestor.output_size=8", "model.widths=[8,16]"]
KILLED_WHILE_WRITING = """
import os, signal, sys
from contextlib import ExitStack
from pathlib import Path
from crest_plugin.files import atomic_path, locked

with ExitStack() as files:
    for path in map(Path, sys.argv[1:]):
        files.enter_context(locked(path))
        files.enter_context(atomic_path(path)).write_bytes(bytes(9999))
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def training(toy_ncars):
    return ["train", "ncars-quick", "--data", toy_ncars, *(f"--set={s}" for s in SMALL)]


@pytest.fixture
def recording(tmp_path):
    return write_dat(tmp_path / "a.dat", noise(400, (40, 30), 100_000))


@contextmanager
def no_file_over(size):
    """Writes past that size fail as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        with patch("sys.dont_write_bytecode", True):  # Python would keep a .pyc that is cut short
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("options", [[], ["--overwrite"], ["--set=seed=1"]])
def test_a_second_run_in_one_folder_is_refused(
    crest_command, training, tmp_path, monkeypatch, options
):
    out, refusals = tmp_path / "run", []

    def start_another(*_):
        refusals.append(crest_command(*training, "--out", out, *options, fails=True))

    monkeypatch.setattr("crest_plugin.training.history.Historian.on_validation_end", start_another)
    crest_command(*training, "--out", out)
    assert [refusal.split(" /")[0] for refusal in refusals] == ["crest: another run is writing"] * 2
    assert names_in(out) == ["history.csv", "model.safetensors", "run.json", "tensorboard"]


def test_a_second_command_for_one_file_is_refused(crest_command, recording, tmp_path, monkeypatch):
    out, outputs, refusals = tmp_path / "out" / "a.csv", prediction.outputs, []
    (tmp_path / "link").symlink_to(out.parent)

    def with_others_started(*arguments):
        for path in (out, tmp_path / "link/a.csv"):
            for command in (["predict", "evuav", recording], ["export", "ncars", "--format=onnx"]):
                refusals.append(crest_command(*command, "--out", path, "--overwrite", fails=True))
        return outputs(*arguments)

    monkeypatch.setattr(prediction, "outputs", with_others_started)
    crest_command("predict", "ncars", recording, "--out", out)
    assert [refusal.split(" /")[0] for refusal in refusals] == ["crest: another run is writing"] * 4
    assert out.read_text().startswith("t,class_id,class_confidence,class\n")
    assert names_in(out.parent) == ["a.csv"]


def test_the_next_run_clears_a_killed_runs_drafts_and_no_others(
    crest_command, training, recording, tmp_path
):
    run, found = tmp_path / "run", tmp_path / "found"
    paths = [cache_folder() / "frames-0.npy", run / "model.safetensors", found / "a.npy"]
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, *paths])
    assert killed.returncode == -signal.SIGKILL
    assert len(list(tmp_path.glob("*/.partial-*/*"))) == 3
    with atomic_path(found / "living.txt") as draft:
        draft.write_text("still being written")
        crest_command(*training, "--out", run)
        crest_command("predict", run, recording, "--out", found / "a.npy")
    assert not list(tmp_path.rglob("*partial*"))
    assert names_in(found) == ["a.npy", "living.txt"]


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        *((["predict", "evuav", "DRONE", "--out"], f"a.{end}") for end in ("npy", "csv", "json")),
        (["predict", "evuav-boxes", "DRONE", "--out", "BOXES", "--draw"], "a.gif"),
        (["export", "MODEL", "--out"], "a.onnx"),
        (["export", "MODEL", "--out"], "a.nir"),
        (["eval", "MODEL", "--data", "CARS", "--draw"], "a.png"),
        (["eval", "MODEL", "--data", "CARS", "--draw"], "a.pdf"),
        (["demo", "--samples=64", "--epochs=1", "--out"], "a.png"),
    ],
)
def test_a_full_disk_is_one_line_and_keeps_the_earlier_file(
    crest_command, toy_ncars, tmp_path, arguments, name
):
    out = tmp_path / "out"
    files = {"DRONE": tmp_path / "a.npz", "MODEL": tmp_path / "a.safetensors"}
    files |= {"BOXES": out / "boxes.npy", "CARS": toy_ncars / "n-cars_test"}
    write_evuav(files["DRONE"], 3, span=100_000)
    network, transform = (
        crest.create_model("convnet", widths=[8]),
        crest.MESTOR(None, output_size=8),
    )
    model = crest.TrainedModel(network, "classification", transform, ["background", "cars"])
    crest.save(model, files["MODEL"])
    command = [*(files.get(word, word) for word in arguments), out / name, "--overwrite"]
    crest_command(*command)  # which also lets Numba write its cache
    earlier = {path: path.read_bytes() for path in out.iterdir()}
    with no_file_over(1000):
        message = crest_command(*command, fails=True)
    assert message == f"crest: no room for {out / name} (File too large); free some space"
    assert {path: path.read_bytes() for path in out.iterdir()} == earlier


@pytest.mark.parametrize("lacks", ["frames-", "checkpoint.ckpt"])
def test_training_on_a_full_disk_is_one_line_and_goes_on_afterwards(
    crest_command, training, tmp_path, lacks
):
    crest_command(*training, "--out", tmp_path / "with room")
    if lacks == "frames-":
        for entry in cache_folder().iterdir():
            entry.unlink()
    with no_file_over(9000):
        message = crest_command(*training, "--out", tmp_path / "run", fails=True)
    assert message.startswith("crest: no room for ")
    assert lacks in message
    assert (crest_command.errors, names_in(tmp_path / "run")) == ("", [])
    crest_command(*training, "--out", tmp_path / "run")
    models = [(tmp_path / run / "model.safetensors").read_bytes() for run in ("run", "with room")]
    assert models[0] == models[1]


def test_saving_on_a_full_disk_keeps_the_earlier_model(tmp_path):
    model = crest.load("evuav")
    crest.save(model, tmp_path / "a.safetensors")
    model.classes = ["sky", "drone"]
    with no_file_over(10_000), pytest.raises(OSError, match="no room"):
        crest.save(model, tmp_path / "a.safetensors")
    assert crest.load(tmp_path / "a.safetensors").classes == crest.load("evuav").classes
    assert names_in(tmp_path) == ["a.safetensors"]
