import tracemalloc

import h5py
import numpy as np
import pytest

from crest_plugin.datasets import Gen1
from tests.recordings import noise, street, write_gen1, write_gen1_copy


def write_columns(path, events, **sides):
    with h5py.File(path, "w") as file:
        for name, column in {**{name: events[name] for name in "xytp"}, **sides}.items():
            file[f"events/{name}"] = column


def box(t, w, h, x=0):
    return (t, x, 0, w, h, 0, 1.0, 0)


def sides(dataset):
    return [side for boxes in dataset.targets for side in boxes[["w", "h"]].tolist()]


@pytest.mark.parametrize("layout", ["newer", "older", "hdf5", "_td.dat.h5", "_td.h5"])
def test_each_layout_gives_the_events_before_each_label(tmp_path, layout):
    events, rows = street(0)
    events["t"][5000] = 0  # times are not always sorted
    events[20_000:21_000] = events[20_000:21_000][::-1].copy()
    rows.insert(1, (rows[0][0], -10, 230, 40, 30, 1, 1.0, 9))
    if layout == "hdf5":
        write_gen1_copy(tmp_path / "validation.h5", "drive", events, rows)
    else:
        write_gen1(tmp_path / "a" / "val", "drive", events, rows, older=layout == "older")
    if layout.endswith(".h5"):
        (tmp_path / "a/val/drive_td.dat").unlink()
        write_columns(tmp_path / f"a/val/drive{layout}", events)
    dataset = Gen1(tmp_path, "val", transform=np.copy)
    assert (len(dataset), dataset.sensor_size, dataset.protocol) == (8, (304, 240, 2), "prophesee")
    for window, boxes in dataset:
        end = boxes["t"][0]
        expected = events[(events["t"] >= end - 200_000) & (events["t"] < end)]
        np.testing.assert_array_equal(window, expected)
    columns = ["t", "x", "y", "w", "h", "class_id"]
    assert dataset[0][1][columns].tolist() == [rows[0][:6], (rows[0][0], 0, 230, 30, 10, 1)]


def test_one_megapixel_keeps_the_three_scored_classes(tmp_path):
    rows = [(600_000, 900, 500, 80, 80, kind, 1.0, 0) for kind in (2, 5)]
    write_gen1(tmp_path / "test", "a", noise(9, (1280, 720), 99), rows, size=(1280, 720))
    dataset = Gen1(tmp_path, "test")
    assert [dataset.classes[kind] for kind in dataset[0][1]["class_id"]] == ["car"]
    assert dataset.protocol == "prophesee-1mpx"


def test_memory_does_not_grow_with_the_file(tmp_path):
    events = noise(2_000_000, (304, 240), 60_000_000)
    write_gen1(tmp_path / "train", "a", events, [(30_000_000, 5, 5, 40, 40, 0, 1.0, 0)])
    tracemalloc.start()
    window, _ = Gen1(tmp_path)[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(window) == pytest.approx(2_000_000 / 300, 0.1)
    assert peak < events.nbytes / 15


def test_faults_in_the_folder_are_named(tmp_path):
    write_gen1(tmp_path / "train", "a", *street(0))
    with pytest.raises(FileNotFoundError, match="give the one above"):
        Gen1(tmp_path / "train")
    np.save(tmp_path / "train/a_bbox.npy", np.zeros(3, [("t", "i8")]))
    with pytest.raises(ValueError, match=r"a_bbox\.npy.*lacks 'x'"):
        Gen1(tmp_path)
    (tmp_path / "train/a_bbox.npy").unlink()
    with pytest.raises(FileNotFoundError, match=r"put a_bbox\.npy beside"):
        Gen1(tmp_path)


def test_lettered_folders_and_a_recording_in_two_formats(tmp_path):
    events, rows = street(0, labels=1)
    for folder in ("train_a", "train_b", "test_b"):
        write_gen1(tmp_path / folder, folder, events, rows)
    write_columns(tmp_path / "train_a/train_a_td.dat.h5", events, width=304, height=240)
    assert Gen1(tmp_path).data == [str(tmp_path / f"train_{c}/train_{c}_td.dat") for c in "ab"]
    assert len(Gen1(tmp_path, "test")) == 1


@pytest.mark.parametrize("layout", ["dat", "dat without a size", "h5"])
def test_events_off_the_sensor_are_dropped(tmp_path, layout):
    events = noise(50, (1280, 720), 200_000)
    events["x"][7], events["y"][9] = 1308, 720
    size = (1280, 720) if layout == "dat" else None
    write_gen1(tmp_path / "train", "a", events, [box(200_000, 80, 80)], size=size)
    if layout == "h5":
        (tmp_path / "train/a_td.dat").unlink()
        write_columns(tmp_path / "train/a_td.h5", events)
    assert Gen1(tmp_path)[0][0].tolist() == np.delete(events, [7, 9]).tolist()


@pytest.mark.parametrize(
    ("size", "kept", "dropped"),
    [
        ((304, 240), [(18, 24), (10, 99), (273, 50)], [(4, 4), (18, 23), (9, 99), (274, 50)]),
        ((1280, 720), [(5, 5), (1152, 50)], [(4, 4), (99, 4), (1153, 50), (1280, 50)]),
    ],
)
def test_only_training_leaves_out_tiny_and_frame_wide_boxes(tmp_path, size, kept, dropped):
    rows = [box(600_000, *side) for side in kept + dropped]
    rows += [box(50_000, 40, 40), box(900_000, 50, 50, x=-47)]  # too early; tiny once clipped
    for split in ("train", "val", "test"):
        write_gen1(tmp_path / split, "a", noise(9, size, 99), rows, size=size)
    assert (sides(Gen1(tmp_path)), len(Gen1(tmp_path))) == (kept, 1)
    for dataset in (
        Gen1(tmp_path, filter_labels=False),
        *(Gen1(tmp_path, s) for s in ("val", "test")),
    ):
        assert sides(dataset) == [(40, 40), *kept, *dropped, (3, 50)]


@pytest.mark.parametrize(("rate", "step"), [(60, 6), (30, 3), (4, 1)])
@pytest.mark.parametrize("split", ["train", "test"])
def test_labels_are_thinned_to_10_hz(tmp_path, split, rate, step):
    jitter = np.random.default_rng(rate).integers(0, 900, 120)
    times = (600_000 + np.arange(120) * 10**6 // rate + jitter).tolist()
    rows = [box(t, 80, 80, x) for t in times for x in (0, 500)]
    write_gen1(tmp_path / split, "a", noise(9, (1280, 720), 99), rows, size=(1280, 720))
    dataset = Gen1(tmp_path, split)
    assert [end for _, end in dataset.samples] == times[::step]
    assert {len(boxes) for boxes in dataset.targets} == {2}
    assert len(Gen1(tmp_path, split, filter_labels=False)) == 120


def test_unfiltered_labels_keep_the_fingerprint_that_checkpoints_hold(tmp_path):
    rows = [box(50_000, 4, 4), box(60_000, 304, 50, x=-3), box(600_000, 40, 40)]
    write_gen1(tmp_path / "train", "a", noise(9, (304, 240), 99), rows)
    assert Gen1(tmp_path, filter_labels=False).fingerprint() == "f5767aac8e79af5161ac6f7712585ae1"
