"""Kept runs serve the same comparison alone."""

import json

import pytest
import tonic
from torch import nn

from crest_plugin.comparison import runs
from tests.comparison.quick import STILL, TEST, TRAIN, compared
from tests.workflows import toys
from tests.workflows.test_labelled_folders import write


def scaled(gain):
    return {"transform": lambda events: gain * STILL(events)}


def augmented(share):
    return {"train": toys.Bars(transform=tonic.transforms.DropEvent(share / 10))}


def ordered(number):
    train, test = ([(events, "abc"[label]) for events, label in own] for own in (TRAIN, TEST))
    return {"train": train, "test": test, "classes": list("abc" if number == 1 else "cba")}


def amplified(gain):
    class Gain(nn.Module):
        def forward(self, frames):
            return gain * frames.flatten(1)

    return {"model": lambda neuron: nn.Sequential(Gain(), neuron(), nn.Linear(288, 3))}


@pytest.mark.parametrize(
    ("arguments", "part"),
    [(scaled, "transform"), (augmented, "transform"), (ordered, "classes"), (amplified, "network")],
)
def test_an_edit_that_no_name_shows_is_noticed(arguments, part, tmp_path, monkeypatch):
    trained, train = [], runs.train
    monkeypatch.setattr(runs, "train", lambda *given: trained.append(1) or train(*given))
    shared = {"neurons": ["fsn"], "epochs": 1, "out": tmp_path}
    for _ in range(2):
        compared(**arguments(1), **shared)
    assert len(trained) == 1
    with pytest.raises(FileExistsError, match=f"differs in {part};"):
        compared(**arguments(2), **shared)
    (mine := tmp_path / "runs/my-notes").mkdir()
    compared(**arguments(2), **shared, overwrite=True)
    assert len(trained) == 2
    assert mine.exists()


def test_files_that_are_read_otherwise_are_noticed(tmp_path):
    for index, (events, label) in enumerate(TRAIN):
        write(tmp_path / f"data/{label}/{index}.npz", events)
    arguments = {"train": tmp_path / "data", "test": None, "neurons": ["fsn"], "out": tmp_path}
    compared(**arguments, data={"time_unit": "us"})
    with pytest.raises(FileExistsError, match="differs in events"):
        compared(**arguments, data={"time_unit": "ms"})


def test_an_unfinished_comparison_measures_anew_on_another_device(tmp_path):
    def memory():
        return compared(neurons=["fsn"], epochs=1, out=tmp_path)["fsn"]["peak_memory_mb"]

    def moved_here():
        (tmp_path / "runs/device.json").write_text('{"name": "another"}')
        (path,) = tmp_path.glob("runs/*/rehearsal.json")
        path.write_text(json.dumps(json.loads(path.read_text()) | {"peak_memory_mb": 999}))

    memory()
    moved_here()
    assert memory() == 999  # as its times, it is of where it was finished
    moved_here()
    next(tmp_path.glob("runs/*/test-*.json")).unlink()
    assert memory() < 999
