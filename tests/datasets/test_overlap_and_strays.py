"""Digests tell which recordings two splits share, and no stray timestamp sets a window."""

import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crest_plugin.datasets import (
    NCARS,
    BoxFolders,
    ClassFolders,
    ComposedStreets,
    Gen1,
    MovingShapes,
)
from crest_plugin.datasets.durations import common_duration, timing_of, usual_duration
from crest_plugin.errors import InputError
from tests.recordings import noise, street, write_dat, write_gen1_copy


def shared(first, second):
    return len({*first.sample_digests()} & {*second.sample_digests()})


def test_renamed_copies_are_recognised(toy_ncars, tmp_path):
    copy = shutil.copytree(toy_ncars / "n-cars_train", tmp_path / "copy")
    for number, path in enumerate(sorted(copy.glob("*/*"), reverse=True)):
        path.rename(path.with_stem(f"new{number}")) if number else path.unlink()
    training = NCARS(toy_ncars)
    assert shared(training, ClassFolders(copy, "test")) == 79
    assert shared(training, NCARS(toy_ncars, "test")) == 0  # of the same names and sizes
    digests = training.sample_digests()
    assert training.sample_digests([5, 3]) == [digests[5], digests[3]]
    assert {len(digest) for digest in digests} == {12}


def test_long_headers_and_empty_recordings_make_no_overlap(tmp_path):
    for seed, split in enumerate(("train", "test")):
        for name, count in {"empty": 0, "short": 3}.items():
            path = write_dat(tmp_path / split / f"cat/{name}.dat", noise(count, (9, 9), 99, seed))
            path.write_bytes((b"% " + b"bias " * 20 + b"\n") * 500 + path.read_bytes())
    train, test = ClassFolders(tmp_path, "train"), ClassFolders(tmp_path, "test")
    assert (len(train.sample_digests()), shared(train, test)) == (1, 0)


def test_each_recording_in_one_hdf5_file_has_its_own_digest(tmp_path):
    for name, seeds in {"training.h5": (0, 1, 2), "testing.h5": (2, 3)}.items():
        for seed in seeds:
            write_gen1_copy(tmp_path / name, f"{name}{seed}", *street(seed, labels=2))
    train, test = Gen1(tmp_path, "train"), Gen1(tmp_path, "test", duration=5000)
    assert (len(set(train.sample_digests())), shared(train, test)) == (3, 1)
    assert len(train.sample_digests([0, 1])) == 1


def test_sets_without_files_of_their_own(toy_ncars):
    assert shared(MovingShapes(3), MovingShapes(5)) == 3
    assert shared(MovingShapes(3), MovingShapes(3, "test")) == 0
    train, other = (ComposedStreets(toy_ncars, scenes=9, seed=seed) for seed in (0, 1))
    assert shared(train, other) > 0
    assert shared(train, ComposedStreets(toy_ncars, "test", scenes=9)) == 0


@pytest.mark.parametrize("kind", [ClassFolders, BoxFolders])
def test_a_stray_timestamp_is_refused_by_name(tmp_path, kind):
    def duration():
        return kind(tmp_path).duration if kind is BoxFolders else usual_duration(kind(tmp_path))

    for seed in range(4):
        events = noise(500, (9, 9), 400_000, seed)
        events["t"][[0, -1]] = 0, 399_999
        path = write_dat(tmp_path / f"cat/{seed}.dat", events, (10, 10))
        if kind is BoxFolders:
            path.with_suffix(".txt").touch()
    assert duration() == 400_000
    events["t"][-1] = 60_000_000
    write_dat(path, events, (10, 10))
    with pytest.raises(InputError, match=r"3\.dat has a stray timestamp"):
        duration()


@settings(max_examples=50)
@given(st.integers(0, 999), st.integers(100, 3000), st.integers(1, 3), st.integers(2, 10**6))
def test_strays_are_told_from_recordings_of_unequal_length(seed, count, strays, distance):
    rng = np.random.default_rng(seed)
    times = [rng.integers(0, span, count) for span in rng.integers(50_000, 400_000, 5)]
    assert common_duration([*map(timing_of, times)], "abcde") == max(map(np.ptp, times)) + 1
    times[2][:strays] += rng.choice([-1, 1]) * distance * 400_000
    with pytest.raises(InputError, match=r"^c has a stray"):
        common_duration([*map(timing_of, times)], "abcde")


def test_the_same_stray_everywhere_and_one_very_long_recording():
    times = np.arange(0, 400_000, 100)
    with pytest.raises(InputError, match="stray"):
        common_duration([timing_of(np.append(0, times + 10**15))] * 2, "ab")
    timings = [timing_of(t) for t in (times, times, times * 150, times[:0])]
    assert common_duration(timings, "abcd") == 399_901
