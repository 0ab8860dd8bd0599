import faery
import h5py
import numpy as np
import pytest
from expelliarmus import Wizard

import crest_plugin as crest
from crest_plugin.errors import InputError
from crest_plugin.readers import raw
from crest_plugin.readers.recordings import open_recording
from tests import camera_files as files
from tests.camera_files import write_raw
from tests.recordings import as_events, noise, write_dat

ENCODINGS = {
    "evt 2.0": (files.evt2_words, "<u4"),
    "evt 3.0": (files.evt3_words, "<u2"),
    "format EVT3;height=720;width=1280|end": (files.evt3_words, "<u2"),
    "evt 2.1": (files.evt21_words, "<u4"),
    "format EVT21;height=720;width=1280|system_ID 64": (files.evt21_words, "<u4"),
    "format EVT21|endianness little|system_ID 49": (files.evt21_words, "<u4"),
    "format EVT21;endianness=legacy": (lambda e: files.evt21_words(e, legacy=True), "<u4"),
    "format EVT21|system_ID 49": (lambda e: files.evt21_words(e, legacy=True), "<u4"),
    "system_ID 21": (files.evt2_words, "<u4"),
    "Date 2020-09-25|system_ID 48": (files.evt3_words, "<u2"),
}


def edges(seed, span):
    """Lone events, and rows of up to 200 neighbours that fire together."""
    rng, rows = np.random.default_rng(seed), []
    for x, y, t, p in noise(120, (400, 480), span, seed).tolist():
        columns = np.flatnonzero(rng.random(rng.choice([1, 8, 200])) < 0.8)
        rows += [(x + column, y, t, p) for column in columns]
    return as_events(*np.array(rows).T)


@pytest.mark.parametrize("header", ENCODINGS)
@pytest.mark.parametrize("chunk", [50, 2**20])
def test_raw_files_give_back_their_events(tmp_path, monkeypatch, header, chunk):
    monkeypatch.setattr(raw, "CHUNK", chunk)
    encode, dtype = ENCODINGS[header]
    events = edges(chunk, 40_000_000 if dtype == "<u2" else 2**35)  # the clocks wrap
    path = write_raw(tmp_path / "a.raw", header, list(encode(events)), dtype)
    assert crest.read_events(path).tolist() == events.tolist()


@pytest.mark.parametrize("version", ["evt2", "evt3"])
def test_raw_files_that_faery_wrote(tmp_path, version):
    events = edges(0, 3_000_000)
    table = np.array(events[["t", "x", "y", "p"]].tolist(), faery.EVENTS_DTYPE)
    faery.events_stream_from_array(table, (640, 480)).to_file(tmp_path / "a.raw", version=version)
    recording = open_recording(tmp_path / "a.raw")
    assert (recording.events().tolist(), recording.sensor_size) == (events.tolist(), (640, 480))


def test_a_converters_system_id_does_not_tell_the_sensor(tmp_path):
    events = noise(500, (1280, 720), 90_000)
    layout = np.dtype([("t", "i8"), ("x", "i2"), ("y", "i2"), ("p", "u1")], align=True)
    Wizard("evt2").save(tmp_path / "a.raw", np.array(events[list("txyp")].tolist(), layout))
    recording = open_recording(tmp_path / "a.raw")
    assert (recording.events().tolist(), recording.sensor_size) == (events.tolist(), None)


def test_an_old_headers_system_id_tells_the_sensor(tmp_path):
    path = write_raw(tmp_path / "a.raw", "system_ID 26", [8 << 28], "<u4")
    assert open_recording(path).sensor_size == (1280, 720)


@pytest.mark.parametrize("name", ["evt2.raw", "evt3_sample.raw"])
def test_real_raw_files_read_as_evlib_reads_them(real_data, name):
    path = real_data / "formats" / name
    table = pytest.importorskip("evlib").load_events(str(path), sort=False).collect()
    times = table["t"].dt.total_microseconds()
    expected = as_events(table["x"], table["y"], times, table["polarity"] > 0)
    np.testing.assert_array_equal(crest.read_events(path), expected)


def test_evt3s_clock_wraps_even_if_it_skips_a_step(tmp_path):
    words = [0x8000 | 4094, 0x6005, 7, 0x2803, 0x8000, 0x6009, 0x2004, 0x8001, 0x2005]
    events = crest.read_events(write_raw(tmp_path / "a.raw", "evt 3.0", words, "<u2"))
    assert events.tolist() == [
        (3, 7, 4094 * 4096 + 5, 1),
        (4, 7, 2**24 + 9, 0),
        (5, 7, 2**24 + 4096, 0),
    ]


@pytest.mark.parametrize(
    ("header", "words", "dtype"),
    [
        ("evt 3.0", [0x6001, 2, 0x2001, 0x3000, 0x4FFF, 0x8001, 0x2002, 7, 0x40FF, 0x2803], "<u2"),
        ("evt 3.0", [0x8001, 0xA101, 0xE014, 0xF001, 0x7001, 0x1002, 0x2001, 7, 0x2803], "<u2"),
        ("evt 2.0", [1 << 28 | 9, 8 << 28 | 64, 10 << 28 | 1, 1 << 28 | 3 << 11 | 7], "<u4"),
    ],
)
def test_words_without_a_time_or_a_pixel_are_no_events(tmp_path, header, words, dtype):
    path = write_raw(tmp_path / "a.raw", header, words, dtype)
    assert crest.read_events(path).tolist() == [(3, 7, 4096, 1)]


@pytest.mark.parametrize(
    ("header", "words", "message"),
    [
        ("format EVT4;height=720;width=1280", [1, 2], "is encoded in EVT4"),
        ("format HISTO3D", [1, 2], "is encoded in HISTO3D"),
        ("system_ID 7", [1, 2], "names neither its encoding"),
        ("evt 2.0", [1, 2, 3], "is cut short"),
        ("evt 2.1", [1, 2], "is cut short"),
        ("evt 3.0", [1, 2], "is damaged.*no word tells the time"),
    ],
)
def test_raw_files_that_stay_unread_are_named(tmp_path, header, words, message):
    with pytest.raises(InputError, match=rf"a\.raw {message}"):
        crest.read_events(write_raw(tmp_path / "a.raw", header, words, "<u2"))


def dat(path, header, addresses, kind=b"\0\x08"):
    start = f"% {header}\n".encode() + kind if header else b""
    path.write_bytes(start + np.array([(9, address) for address in addresses], "<u4").tobytes())
    return path


@pytest.mark.parametrize("header", ["Version 1", "Date 2016-01-01", ""])
def test_dat_version_1(tmp_path, header):
    path = dat(tmp_path / "a.dat", header, [5 | 7 << 9, 303 | 239 << 9 | 1 << 17])
    assert crest.read_events(path).tolist() == [(5, 7, 9, 0), (303, 239, 9, 1)]


@pytest.mark.parametrize("header", ["Version 2", "Date 2016-01-01", ""])
def test_dat_version_2(tmp_path, header):
    path = dat(tmp_path / "a.dat", header, [5 | 7 << 14], b"\x0c\x08")
    assert crest.read_events(path).tolist() == [(5, 7, 9, 0)]


@pytest.mark.parametrize(
    ("kind", "message"),
    [(b"\x0e\x08", "triggers"), (b"\x28\x1c", "optical flow"), (b"\x0d\x08", "other records")],
)
def test_dat_files_of_other_records_are_refused(tmp_path, kind, message):
    with pytest.raises(InputError, match=rf"a\.dat holds {message}"):
        crest.read_events(dat(tmp_path / "a.dat", "Version 2", [1], kind))


def test_text_is_no_dat_file(tmp_path):
    (tmp_path / "a.dat").write_text("1 2 3 1\n4 5 6 0\n")
    with pytest.raises(InputError, match="its records are no events"):
        crest.read_events(tmp_path / "a.dat")


def test_strays_are_dropped_but_not_the_events_of_a_wrong_header(tmp_path):
    events = noise(300, (1280, 720), 9000)
    events["x"][7], events["y"][9] = 1308, 720
    words = list(files.evt2_words(events))
    for path in (
        write_dat(tmp_path / "a.dat", events, (1280, 720)),
        write_raw(tmp_path / "a.raw", "evt 2.0|geometry 1280x720", words, "<u4"),
    ):
        assert crest.read_events(path).tolist() == np.delete(events, [7, 9]).tolist()
    assert len(crest.read_events(write_dat(tmp_path / "b.dat", events, (320, 240)))) == 300


@pytest.mark.parametrize("layout", [0, 1, 2])
@pytest.mark.parametrize("span", [500, 2**33])
def test_metavision_hdf5_in_each_of_its_layouts(tmp_path, layout, span):
    events = edges(layout, span)
    chunks = [files.ecf_chunk(events[i : i + 1001], layout) for i in range(0, len(events), 1001)]
    recording = open_recording(
        files.write_metavision(tmp_path / "a.hdf5", chunks, len(events), 1001)
    )
    assert (recording.events().tolist(), recording.sensor_size) == (events.tolist(), (1280, 720))


@pytest.mark.parametrize("layout", [0, 1, 2])
def test_metavision_hdf5_reads_as_evlib_reads_it(tmp_path, layout):
    events = edges(layout, 10**8)
    chunks = [files.ecf_chunk(events, layout)]
    path = files.write_metavision(tmp_path / "a.hdf5", chunks, len(events), 16_384)
    table = pytest.importorskip("evlib").load_events(str(path), sort=False).collect()
    times = table["t"].dt.total_microseconds()
    expected = as_events(table["x"], table["y"], times, table["polarity"] > 0)
    np.testing.assert_array_equal(crest.read_events(path), expected)


def test_metavision_hdf5_that_was_repacked(tmp_path):
    events = noise(50, (64, 48), 999)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        table = np.array(events[list("xypt")].tolist(), files.METAVISION_EVENT)
        file.create_dataset("CD/events", data=table, compression="gzip")
        file.attrs["geometry"] = np.bytes_("640x480")
    recording = open_recording(tmp_path / "a.h5")
    assert (recording.events().tolist(), recording.sensor_size) == (events.tolist(), (640, 480))


@pytest.mark.parametrize("layout", [0, 1, 2])
def test_a_damaged_metavision_chunk_is_refused(tmp_path, layout):
    events = edges(0, 999)[:500]
    chunk = files.ecf_chunk(events, layout)
    for content in (chunk[:3], chunk[:20], chunk[:-1], bytes(len(chunk)), b"\xff" * len(chunk)):
        with pytest.raises(InputError, match=r"a\.hdf5 is damaged"):
            crest.read_events(files.write_metavision(tmp_path / "a.hdf5", [content], 500, 500))
