import json

import h5py
import numpy as np
import pytest

import crest_plugin as crest
from crest_plugin.datasets import EVUAV, LabelledFolders
from tests.recordings import write_evuav
from tests.workflows.toys import refusal, specks


def write(path, events, **others):
    """A table in the format of the path's ending. ``beside`` names one with arrays beside it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = {name: events[name] for name in "txyp"} | others
    rows = np.rec.fromarrays(list(columns.values()), names=list(columns))
    if path.stem == "beside":
        np.savez(path, events=events, **others)
    elif path.suffix == ".npz":
        np.savez(path, **columns)
    elif path.suffix == ".npy":
        np.save(path, rows)
    elif path.suffix == ".csv":
        np.savetxt(path, rows, "%d", ",", header=",".join(columns).title(), comments="")
    else:
        with h5py.File(path, "w") as file:
            for name, column in columns.items():
                file[f"events/{name}"] = column


def in_order(sample):
    order = np.argsort(sample[0]["t"], kind="stable")
    return sample[0][order], sample[1][order]


@pytest.mark.parametrize("name", ["a.npz", "beside.npz", "a.npy", "a.csv", "a.h5"])
def test_labels_and_ids_stay_with_their_events(name, tmp_path):
    events, _ = in_order(specks(1)[0])
    events = events.reshape(-1, 2)[:, ::-1].ravel()  # a little out of order, as a camera's are
    path = tmp_path / "Training" / "day" / name
    write(path, events, label=events["x"] % 2, track_id=events["y"] % 3)
    (path.parent / "README.txt").write_text("Recorded in the garden.")
    dataset = LabelledFolders(tmp_path, time_unit="us")
    ((read, labels),), (ids,) = dataset, dataset.ids
    assert read.tolist() == events[np.argsort(events["t"], kind="stable")].tolist()
    assert np.array_equal(labels, read["x"] % 2)
    assert np.array_equal(ids, labels * (read["y"] % 3 + 1))
    assert dataset.sensor_size == (48, 32, 2)


def test_ev_uavs_files_read_as_its_own_class_reads_them(tmp_path):
    write_evuav(tmp_path / "val" / "val_000.npz", seed=1)
    for ours, theirs in zip(
        LabelledFolders(tmp_path, "val")[0], EVUAV(tmp_path, "val")[0], strict=True
    ):
        assert np.array_equal(ours, theirs)


def test_the_commands_train_and_score_on_a_folder_and_on_their_own_predictions(
    crest_command, tmp_path
):
    data, run, predicted = tmp_path / "data", tmp_path / "run", tmp_path / "predicted"
    for index, (events, labels) in enumerate(map(in_order, specks(14))):
        split = "train" if index < 12 else "test"
        write(data / split / f"{index}.npz", events, label=labels)
    crest_command("train", "segments", "--data", data, "--out", run, "--set=learning_rate=0.02")
    scores = json.loads(crest_command("eval", run, "--data", data, "--json"))
    assert scores["samples"] == 2
    assert scores["iou"] > 0.8
    assert crest.load(run).sensor_size == (48, 32)
    for out in ("test/a", "test/b.csv"):
        crest_command("predict", run, data / "test/13.npz", "--out", predicted / out)
    scores = crest.evaluate(run, predicted)
    assert (scores["samples"], scores["iou"]) == (2, 1)


def test_a_table_without_a_sound_label_for_each_event_is_refused(tmp_path):
    events, labels = in_order(specks(1)[0])
    for others, words in (({}, "called label"), ({"label": labels - 1}, "from 0")):
        write(tmp_path / "train" / "a.npz", events, **others)
        assert words in refusal(LabelledFolders, tmp_path)
    np.savez(tmp_path / "train" / "a.npz", events=events, label=labels[1:])
    assert "each of 600 events" in refusal(LabelledFolders, tmp_path)
    write(tmp_path / "train" / "a.npz", events, label=labels)
    assert "48×32" in refusal(LabelledFolders, tmp_path, sensor_size=(20, 20))
    with pytest.raises(FileNotFoundError, match="test split"):
        LabelledFolders(tmp_path, "test")
