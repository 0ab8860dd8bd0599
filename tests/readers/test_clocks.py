"""Time in a recording: a unit that is not stated, and a clock that restarts."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crest_plugin as crest
from crest_plugin.readers.clock import without_restart
from crest_plugin.readers.hints import Hints
from crest_plugin.readers.recordings import open_recording, unit_note
from tests.recordings import noise, write_dat

EVENTS = noise(20_000, (346, 260), 8_000_000)
OTHER_UNITS = {
    "whole ms": lambda t: t // 1000,
    "ms since 1970": lambda t: t // 1000 + 1_700_000_000_000,
    "float32 ms": lambda t: (t / 1000).astype(np.float32).astype(float).round(6),
    "ns": lambda t: t * 1000,
    "whole s": lambda t: t // 10**6,
}


def saved(folder, events, t):
    """The events with the times ``t``: as text and as an array, each named and unnamed."""
    table = np.rec.fromarrays([t, events["x"], events["y"], events["p"]], names="t,x,y,p")
    body = "".join(f"{t},{x},{y},{p}\n" for t, x, y, p in table.tolist())
    (folder / "named.csv").write_text("t,x,y,p\n" + body)
    (folder / "bare.csv").write_text(body)
    np.save(folder / "named.npy", table)
    np.save(folder / "bare.npy", np.stack([table[name] for name in "txyp"], axis=1))
    return [folder / name for name in ("named.csv", "bare.csv", "named.npy", "bare.npy")]


@pytest.mark.parametrize("count", [30, 500, 20_000])
@pytest.mark.parametrize("unit", OTHER_UNITS)
def test_other_units_are_not_taken_for_microseconds(tmp_path, unit, count):
    for path in saved(tmp_path, EVENTS[:count], OTHER_UNITS[unit](EVENTS["t"][:count])):
        with pytest.raises(ValueError, match=rf"time unit of .*{path.name}.*--time-unit"):
            crest.read_events(path, columns="txyp")


def test_milliseconds_with_more_decimals_are_not_taken_for_seconds(tmp_path):
    for path in saved(tmp_path, EVENTS, (EVENTS["t"] / 1000.1).round(6)):
        with pytest.raises(ValueError, match="--time-unit"):
            crest.read_events(path)


def test_microseconds_are_read_however_busy_repeated_or_even(tmp_path):
    even = EVENTS[:50].copy()
    even["t"] = np.arange(50) * 1000
    for events in (noise(30_000, (1280, 720), 20_000), EVENTS[:999].repeat(3), even):
        for path in saved(tmp_path, events, events["t"]):
            np.testing.assert_array_equal(crest.read_events(path), events)


@pytest.mark.parametrize(
    "pattern",
    [
        "ev-uav/test/test_020.npz",
        "n-cars/*/cars/*.dat",
        "n-mnist/Test/3/*",
        "pedro/numpy/test/*",
        "formats/evt3_sample.raw",
        "formats/dvs128.aedat",
    ],
)
def test_real_recordings_are_read_in_microseconds_alone(real_data, tmp_path, pattern):
    events = crest.read_events(min(real_data.glob(pattern)))[:20_000]
    events["t"] -= events["t"][0]
    for path in saved(tmp_path, events, events["t"]):
        np.testing.assert_array_equal(crest.read_events(path), events)
    for in_unit in OTHER_UNITS.values():
        with pytest.raises(ValueError, match="--time-unit"):
            crest.read_events(saved(tmp_path, events, in_unit(events["t"]))[2])


def test_the_note_says_the_unit_and_duration_without_reading_again(tmp_path):
    path = saved(tmp_path, EVENTS, EVENTS["t"])[2]
    note = "named.npy states no time unit; read as µs it lasts 8.00 s (--time-unit changes that)"
    assert unit_note(open_recording(path)) == note
    for hints, expected in [(Hints(), note), (Hints(time_unit="us"), None)]:
        recording = open_recording(path, hints)
        recording.events()
        assert unit_note(replace(recording, chunks=None)) == expected
    assert unit_note(open_recording(write_dat(tmp_path / "a.dat", EVENTS))) is None
    seconds = saved(tmp_path, EVENTS, EVENTS["t"] / 1e6)[0]
    assert "read as s it lasts 8.00 s" in unit_note(open_recording(seconds))


def test_a_model_knows_its_window(tmp_path):
    sparse = EVENTS[::100]  # too sparse for its pixels to tell
    for t in (sparse["t"] // 1000, sparse["t"] * 1000 + 1):
        path = saved(tmp_path, sparse, t)[2]
        np.testing.assert_array_equal(crest.read_events(path)["t"], t)
        with pytest.raises(ValueError, match=r"model sees 8\.00 s.*--time-unit"):
            open_recording(path, window=8_000_000).events()
        assert len(open_recording(path, Hints(time_unit="us"), 8_000_000).events()) == 200
    for t in (sparse["t"], sparse["t"] // 1000 + 1_700_000_000_000_000):
        path = saved(tmp_path, sparse, t)[2]
        np.testing.assert_array_equal(open_recording(path, window=8_000_000).events()["t"], t)


def passed(events, cuts):
    return np.concatenate(list(without_restart(np.split(events, sorted(cuts)), Path("a.dat"))))


CUTS = st.lists(st.integers(0, 600) | st.integers(280, 320), max_size=30)


@given(CUTS, st.sampled_from([5000, 100_000, 60_000_000]), st.integers(0, 9))
def test_a_restart_is_refused_wherever_the_chunks_fall(cuts, span, seed):
    both = np.concatenate([noise(300, (9, 9), span, seed), noise(300, (9, 9), span, seed + 1)])
    with pytest.raises(ValueError, match=rf"a\.dat, time jumps back from {both['t'][299]} to"):
        passed(both, cuts)


@given(CUTS, st.integers(0, 9))
def test_disorder_is_no_restart(cuts, seed):
    events, rng = noise(600, (3, 3), 1_000_000, seed), np.random.default_rng(seed)
    jittered, strays = events.copy(), events.copy()
    jittered["t"] += rng.integers(-5000, 5000, 600)
    strays["t"][[100, 400, 401]] = 10**9, 0, 0
    late_packet = np.concatenate([events[:300], events[320:340], events[300:320], events[340:]])
    for table in (jittered, strays, late_packet, rng.permutation(events), events[::-1].copy()):
        np.testing.assert_array_equal(passed(table, cuts), table)
    for field in "xyp":
        table = np.sort(events, order=[field, "t"])
        np.testing.assert_array_equal(passed(table, []), table)


def test_every_reader_refuses_a_restart(tmp_path):
    both = np.tile(EVENTS[:1000], 2)
    for path in (*saved(tmp_path, both, both["t"]), write_dat(tmp_path / "a.dat", both)):
        with pytest.raises(ValueError, match=rf"{path.name}, time jumps back"):
            crest.read_events(path)
