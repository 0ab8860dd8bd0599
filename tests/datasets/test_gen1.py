import tracemalloc

import numpy as np
import pytest

from crest_plugin.datasets import Gen1
from tests.recordings import noise, street, write_gen1, write_gen1_copy


@pytest.mark.parametrize("layout", ["newer", "older", "hdf5"])
def test_each_layout_gives_the_events_before_each_label(tmp_path, layout):
    events, rows = street(0)
    events["t"][5000] = 0  # times are not always sorted
    events[20_000:21_000] = events[20_000:21_000][::-1].copy()
    rows.insert(1, (rows[0][0], -10, 230, 40, 30, 1, 1.0, 9))
    if layout == "hdf5":
        write_gen1_copy(tmp_path / "validation.h5", "drive", events, rows)
    else:
        write_gen1(tmp_path / "a" / "val", "drive", events, rows, older=layout == "older")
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
