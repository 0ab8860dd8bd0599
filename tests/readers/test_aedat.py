import signal
import sys

import faery
import numpy as np
import pytest
import tonic
from hypothesis import given
from hypothesis import strategies as st
from spikingjelly.datasets.utils import load_aedat_v3

import crest_plugin as crest
from crest_plugin.errors import InputError
from crest_plugin.readers import aedat3
from crest_plugin.readers.cameras import is_aedat2
from crest_plugin.readers.recordings import open_recording
from tests.camera_files import aedat3_packet, write_aedat2, write_aedat3, write_aedat4
from tests.recordings import as_events, noise


@pytest.mark.parametrize(
    ("chip", "address", "upright", "stored"),
    [
        ("Davis346red", 20 << 22 | 10 << 12 | 1 << 11, (335, 239, 9, 1), (10, 20, 9, 1)),
        ("DAVIS240C", 140 << 22 | 239 << 12, (0, 39, 9, 0), (239, 140, 9, 0)),  # starts with a #
        ("davis.Davis128", 20 << 22 | 10 << 12, (117, 107, 9, 0), (10, 20, 9, 0)),
        ("DVS128", 100 << 8 | 77 << 1, (50, 27, 9, 1), (77, 100, 9, 0)),
        ("Tmpdiff128", 1, (127, 127, 9, 0), (0, 0, 9, 1)),
    ],
)
@pytest.mark.parametrize("name", ["a.aedat", "a.dat"])
def test_aedat2_is_upright_unless_asked_for_as_stored(
    tmp_path, name, chip, address, upright, stored
):
    path = write_aedat2(tmp_path / name, chip, (address, 9))
    assert is_aedat2(path)
    assert crest.read_events(path).tolist() == [upright]
    assert crest.read_events(path, orientation="stored").tolist() == [stored]


def test_a_davis346_reads_as_tonic_reads_it(tmp_path):
    records = [
        (y << 22 | x << 12 | p << 11, t) for x, y, t, p in noise(500, (346, 260), 10**6).tolist()
    ]
    path = write_aedat2(tmp_path / "a.aedat", "Davis346B", (0, 0), *records)
    assert crest.read_events(path).tolist() == tonic.io.read_davis_346(str(path))[-1].tolist()


@pytest.mark.parametrize(("chip", "trigger"), [("Davis346B", 1 << 10 | 3), ("DVS128", 1 << 15)])
def test_triggers_frames_and_imu_samples_are_no_events(tmp_path, chip, trigger):
    path = write_aedat2(tmp_path / "a.aedat", chip, (0, 1), (trigger, 2), (1 << 31 | 5, 3), (0, 4))
    assert crest.read_events(path)["t"].tolist() == [1, 4]
    assert crest.read_events(path, orientation="stored")["t"].tolist() == [1, 2, 4]


@pytest.mark.parametrize(
    ("chip", "message"),
    [
        ("Cochlea", "names no DVS128 or DAVIS"),
        ("davis.CDAVIS", "--orientation stored"),
        ("DVS128StereoPair", "--orientation stored"),
        ("DAVIS240C", "lie off the chip"),
    ],
)
def test_aedat2_that_cannot_be_turned_upright_is_refused(tmp_path, chip, message):
    with pytest.raises(InputError, match=rf"a\.aedat.*{message}"):
        crest.read_events(write_aedat2(tmp_path / "a.aedat", chip, (300 << 12, 1)))


@given(st.binary(max_size=60))
def test_any_records_are_read_or_refused_by_name(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "fuzz.aedat"
    starts = [write_aedat2(path, chip).read_bytes() for chip in ("DVS128", "Davis346B")]
    for start in (b"#!AER-DAT2", b"#!AER-DAT4.0\r\n", write_aedat3(path).read_bytes(), *starts):
        path.write_bytes(start + content)
        try:
            outcome = len(crest.read_events(path)) <= len(content) // 8
        except InputError as error:
            outcome = "fuzz.aedat" in str(error)
        assert outcome


@pytest.mark.parametrize("chunk", [30, 2**20])
def test_aedat3_reads_as_spikingjelly_reads_it(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(aedat3, "CHUNK", chunk)
    parts = [noise(25, (128, 128), 2**31, seed) for seed in range(4)]
    packets = []
    for overflow, part in enumerate(parts):
        part["t"] += overflow << 31
        packets += [aedat3_packet(part[:2], kind=0), aedat3_packet(part)]
    path = write_aedat3(tmp_path / "a.aedat", *packets)
    recording = open_recording(path)
    assert recording.events().tolist() == np.concatenate(parts).tolist()
    assert recording.events().tolist() == as_events(**load_aedat_v3(path)).tolist()
    assert (recording.sensor_size, is_aedat2(path)) == ((128, 128), False)


def test_aedat3s_invalid_events_are_left_out(tmp_path):
    events = noise(9, (346, 260), 99)
    packets = aedat3_packet(events[:4], valid=0), aedat3_packet(events[4:])
    path = write_aedat3(tmp_path / "a.aedat", *packets, source="DAVIS346B")
    assert crest.read_events(path).tolist() == events[4:].tolist()


PACKET = aedat3_packet(noise(9, (9, 9), 99))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (PACKET[:-8], {}, "is cut short"),
        (PACKET + PACKET[:9], {}, "is cut short"),
        (PACKET + bytes(99), {}, "is damaged"),
        (PACKET + aedat3_packet(noise(1, (9, 9), 99), source=2), {}, "holds several cameras"),
        (PACKET, {"version": "3.0"}, "is AEDAT 3.0"),
        (PACKET, {"version": "1.0"}, "is AEDAT 1.0"),
        (PACKET, {"form": "SerializedTS"}, "is AEDAT 3.1 compressed as SerializedTS"),
    ],
    ids=range(7),
)
def test_aedat_that_stays_unread_is_named(tmp_path, content, options, message):
    with pytest.raises(InputError, match=rf"a\.aedat {message}"):
        crest.read_events(write_aedat3(tmp_path / "a.aedat", content, **options))


def test_aedat4_whole_cut_and_damaged(tmp_path):
    events = noise(5000, (346, 260), 10**6)
    path = write_aedat4(tmp_path / "a.aedat4", events, (346, 260))
    recording, content = open_recording(path), path.read_bytes()
    assert (recording.events().tolist(), recording.sensor_size) == (events.tolist(), (346, 260))
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match=r"a\.aedat4 is cut short"):
        crest.read_events(path)
    path.write_bytes(content[:5000] + bytes(4096) + content[9096:])
    with pytest.raises(InputError, match=r"a\.aedat4 is damaged"):
        crest.read_events(path)


@pytest.mark.parametrize("method", ["__init__", "__iter__"])
def test_sigterm_during_a_read_stops_it(tmp_path, monkeypatch, method):
    path = write_aedat4(tmp_path / "a.aedat4", noise(9, (9, 9), 9), (9, 9))
    decoder = type(faery.events_stream_from_file(path))
    monkeypatch.setattr(decoder, method, lambda *_, **__: signal.raise_signal(signal.SIGTERM))
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with pytest.raises(SystemExit, match="143"):
            crest.read_events(path)
    finally:
        signal.signal(signal.SIGTERM, before)
