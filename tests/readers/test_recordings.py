import faery
import numpy as np
import pytest
from expelliarmus import Wizard

import crest_plugin as crest

EVENTS = np.array(
    [(3, 5, 7, 1), (300, 2, 2**33, -1)], [("x", "i8"), ("y", "u2"), ("t", "f8"), ("p", "i1")]
)
EXPECTED = [(3, 5, 7, 1), (300, 2, 2**33, 0)]


@pytest.mark.parametrize(
    ("name", "count", "size"),
    [
        ("evt2.raw", 521_252, (640, 480)),
        ("evt3_sample.raw", 219_596, (1280, 720)),
        ("davis.aedat4", 117_667, (346, 260)),
        ("sample_nmnist.bin", 4_325, (34, 34)),
    ],
)
def test_real_files(real_data, name, count, size):
    events = crest.read_events(real_data / "formats" / name)
    assert (len(events), events["x"].max() + 1, events["y"].max() + 1) == (count, *size)
    assert set(events["p"]) == {0, 1}


def test_a_raw_file_reads_as_expelliarmus_reads_it(real_data):
    path = real_data / "formats/evt2.raw"
    events, expected = crest.read_events(path), Wizard("evt2").read(path)
    for field in "xytp":
        np.testing.assert_array_equal(events[field], expected[field])


def test_an_event_stream_file(tmp_path):
    events = np.array([(0, 3, 5, True), (9, 30, 2, False)], faery.EVENTS_DTYPE)
    faery.events_stream_from_array(events, (40, 8)).to_file(tmp_path / "a.es")
    assert crest.read_events(tmp_path / "a.es").tolist() == [(3, 5, 0, 1), (30, 2, 9, 0)]


def test_numpy_files_in_each_usual_form(tmp_path):
    with open(tmp_path / "table.NPY", "wb") as file:
        np.save(file, EVENTS)
    np.savez(tmp_path / "named.npz", events=EVENTS, other=np.zeros(3))
    np.savez(tmp_path / "columns.npz", **{name: EVENTS[name] for name in "ptyx"})
    for name in ("table.NPY", "named.npz", "columns.npz"):
        assert crest.read_events(tmp_path / name).tolist() == EXPECTED


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"t": [0.001, 0.002]}, "t must be whole microseconds"),
        ({"t": [0, np.nan]}, "t must be whole microseconds"),
        ({"x": [0, 70_000]}, "x must be whole pixels"),
        ({"y": [1]}, "one length"),
        ({"events": EVENTS}, "one table"),
    ],
)
def test_columns_that_would_be_misread_are_refused(tmp_path, columns, message):
    np.savez(tmp_path / "a.npz", **{**{name: EVENTS[name] for name in "xytp"}, **columns})
    with pytest.raises(ValueError, match=rf"a\.npz.*{message}"):
        crest.read_events(tmp_path / "a.npz")


@pytest.mark.parametrize("suffix", [".dat", ".aedat4", ".es", ".bin", ".npy", ".npz", ".doc"])
@pytest.mark.parametrize("content", [b"", b"not a recording, this"])
def test_other_files_are_refused_by_name(tmp_path, suffix, content):
    (tmp_path / f"a{suffix}").write_bytes(content)
    with pytest.raises(ValueError, match=rf"a\{suffix} "):
        crest.read_events(tmp_path / f"a{suffix}")
