import faery
import numpy as np
import pytest
from expelliarmus import Wizard

import crest_plugin as crest
from crest_plugin.readers import dat
from crest_plugin.readers.recordings import SUFFIXES
from tests.recordings import noise, write_dat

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
        ("dvs128.aedat", 19_182, (128, 128)),
        ("events_chunk.txt", 50_000, (240, 180)),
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
        ({"t": [0.001, 0.002]}, "is ambiguous"),
        ({"t": [0, np.nan]}, "t holds NaN"),
        ({"x": [0, 70_000]}, "x must be whole pixels"),
        ({"y": [1]}, "one length"),
        ({"events": EVENTS}, "one table"),
    ],
)
def test_columns_that_would_be_misread_are_refused(tmp_path, columns, message):
    np.savez(tmp_path / "a.npz", **{**{name: EVENTS[name] for name in "xytp"}, **columns})
    with pytest.raises(ValueError, match=rf"a\.npz.*{message}"):
        crest.read_events(tmp_path / "a.npz")


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".doc"])
@pytest.mark.parametrize("content", [b"", b"not a recording, this"])
def test_other_files_are_refused_by_name(tmp_path, suffix, content):
    (tmp_path / f"a{suffix}").write_bytes(content)
    with pytest.raises(ValueError, match=rf"a\{suffix} ") as refusal:
        crest.read_events(tmp_path / f"a{suffix}")
    assert "cut short" not in str(refusal.value)


def test_a_32_bit_clock_counts_on(tmp_path, monkeypatch):
    monkeypatch.setattr(dat, "CHUNK", 7)
    events = noise(100, (9, 9), 3 * 2**32)
    np.testing.assert_array_equal(crest.read_events(write_dat(tmp_path / "a.dat", events)), events)


def test_a_header_that_claims_a_huge_sensor_is_refused(tmp_path):
    path = write_dat(tmp_path / "a.dat", noise(1, (9, 9), 9), (60_000, 60_000))
    with pytest.raises(ValueError, match=r"a\.dat names is 60000×60000, past the limit"):
        crest.read_events(path)


@pytest.mark.parametrize("name", ["evt2.raw", "evt3_sample.raw", "davis.aedat4", "dvs128.aedat"])
def test_real_files_that_are_cut_short_are_refused(real_data, tmp_path, name):
    (tmp_path / name).write_bytes((real_data / "formats" / name).read_bytes()[:-50_001])
    with pytest.raises(ValueError, match=f"{name} is cut short"):
        crest.read_events(tmp_path / name)
