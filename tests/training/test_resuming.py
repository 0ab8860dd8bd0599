"""Runs that are stopped, whose checkpoints are damaged, or that SLURM starts."""

import os
import shutil
import signal
import zipfile
from unittest.mock import patch

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback

import crest_plugin as crest
from crest_plugin.errors import InputError
from crest_plugin.training.hardware import Hardware
from tests.recordings import noise

SAMPLES = [(noise(200, (16, 16), 100_000, seed), seed % 2) for seed in range(24)]
SLURM_TASK = {"SLURM_NTASKS": "1", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NODEID": "0"}


class Signals(Callback):
    """Sends them to this process within the second epoch, and notes the steps that it sees."""

    def __init__(self, *numbers):
        self.numbers, self.steps = numbers, []

    def on_train_batch_start(self, trainer, *_):
        self.steps.append(trainer.global_step)
        for number in self.numbers if trainer.global_step == 4 else ():
            signal.raise_signal(number)


def fit(out, *callbacks, **settings):
    settings = {"epochs": 3, "batch_size": 8, "validation_share": 0, **settings}
    network = {"name": "convnet", "widths": [16, 32]}
    return crest.fit(network, SAMPLES, out=out, callbacks=callbacks, accelerator="cpu", **settings)


def assert_same_weights(model, other):
    torch.testing.assert_close(model.state_dict(), other.state_dict(), rtol=0, atol=0)


@pytest.fixture(scope="module")
def unbroken():
    return fit(None)


@pytest.fixture
def stopped(tmp_path):
    with pytest.raises(InterruptedError, match="the same command goes on"):
        fit(tmp_path / "run", Signals(signal.SIGTERM))
    return tmp_path / "run"


@pytest.fixture
def slurm(monkeypatch):
    def enter(**variables):
        for name, value in (SLURM_TASK | {"SLURM_JOB_ID": "7"} | variables).items():
            monkeypatch.setenv(name, value)

    return enter


def test_a_run_stopped_within_an_epoch_does_that_epoch_again(stopped, unbroken):
    assert_same_weights(fit(stopped, seen := Signals()), unbroken)
    assert seen.steps == [3, 4, 5, 6, 7, 8]


def test_a_run_that_failed_to_save_its_model_needs_no_more_steps(unbroken, tmp_path):
    failing = patch("crest_plugin.workflows.fit.save", side_effect=OSError("no room"))
    with failing, pytest.raises(OSError, match="no room"):
        fit(tmp_path / "run")
    model = fit(tmp_path / "run", seen := Signals())
    assert (seen.steps, len(model.history)) == ([], 3)
    assert_same_weights(crest.load(tmp_path / "run"), unbroken)


def test_no_damage_to_a_checkpoint_gives_other_weights(stopped, unbroken):
    path, rng, refusals = stopped / "checkpoint.ckpt", np.random.default_rng(0), []
    sound = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        directory = archive.start_dir
    places = [*rng.integers(len(sound), size=20), *rng.integers(directory, len(sound), 8)]
    for place in places:
        for content in (
            (sound[:place] + bytes(4096) + sound[place + 4096 :])[: len(sound)],
            sound[:place] + bytes([sound[place] ^ 4]) + sound[place + 1 :],
            sound[:place],
        ):
            path.write_bytes(content)
            try:
                model = fit(stopped)
            except FileExistsError as error:
                refusals.append(str(error))
                assert path.read_bytes() == content
            else:
                assert_same_weights(model, unbroken)
    assert len(refusals) > 2 * len(places)
    assert all("checkpoint.ckpt is damaged" in message for message in refusals)


@pytest.mark.parametrize("kind", ["zeroed", "empty", "another program's"])
def test_overwriting_passes_a_damaged_checkpoint(stopped, unbroken, kind):
    path = stopped / "checkpoint.ckpt"
    content = path.read_bytes()
    path.write_bytes(content[:20_000] + bytes(4096) + content[24_096:] if kind == "zeroed" else b"")
    if kind == "another program's":
        torch.save({"crest_plugin": [1]}, path)
    with pytest.raises(FileExistsError, match="--overwrite"):
        fit(stopped)
    assert_same_weights(fit(stopped, seen := Signals(), overwrite=True), unbroken)
    assert seen.steps == list(range(9))


def test_a_last_step_that_diverges_saves_nothing(tmp_path):
    with pytest.raises(InputError, match="lower learning_rate"):
        fit(tmp_path / "run", epochs=1, batch_size=24, learning_rate=1e300)
    assert not os.listdir(tmp_path / "run")


def test_a_requeued_run_ends_as_an_unbroken_one(slurm, unbroken, tmp_path, monkeypatch):
    commands = []
    monkeypatch.setattr(
        "lightning.pytorch.trainer.connectors.signal_connector.call",
        lambda command: commands.append(command) or 0,
    )
    monkeypatch.chdir(tmp_path)
    slurm()
    for out in (None, tmp_path / "run"):
        with pytest.raises(InterruptedError):
            fit(out, Signals(signal.SIGUSR1, signal.SIGTERM))
        assert_same_weights(fit(out, seen := Signals()), unbroken)
        assert seen.steps == list(range(3 if out else 0, 9))
    assert commands == [["scontrol", "requeue", "7"]] * 2


def test_an_earlier_jobs_requeue_checkpoint_is_not_resumed(slurm, stopped):
    expected = fit(None, seed=1)
    shutil.copy(stopped / "checkpoint.ckpt", stopped / "hpc_ckpt_1.ckpt")
    slurm()
    assert_same_weights(fit(stopped, seed=1, overwrite=True), expected)


@pytest.mark.parametrize("task", ["0", "2"])
def test_one_device_in_a_job_of_four_tasks_is_one_process(slurm, unbroken, tmp_path, task):
    slurm(SLURM_NTASKS="4", SLURM_PROCID=task, SLURM_LOCALID=task)
    fit(tmp_path / "run")
    assert_same_weights(crest.load(tmp_path / "run"), unbroken)


def test_only_the_first_of_slurms_tasks_writes(slurm):
    writers = []
    for task in "0123":
        slurm(SLURM_NTASKS="4", SLURM_PROCID=task)
        writers.append(Hardware("cpu", devices=2, nodes=2).is_first_process)
    assert writers == [True, False, False, False]
    with pytest.raises(InputError, match="--nodes=2 --ntasks-per-node=4"):
        Hardware("cpu", devices=4, nodes=2)
