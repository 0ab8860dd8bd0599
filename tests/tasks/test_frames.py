import os
from types import SimpleNamespace

import numpy as np
import pytest

from crest_plugin import MESTOR
from crest_plugin.cache import cache_folder
from crest_plugin.datasets import NCARS
from crest_plugin.tasks import frame_cache
from crest_plugin.tasks.frames import preprocess


def test_the_cache_follows_parameters_and_files(toy_ncars, monkeypatch):
    dataset = NCARS(toy_ncars, "test")

    def check(transform, entries):
        expected = np.stack([transform(events) for events, _ in dataset])
        np.testing.assert_array_equal(preprocess(dataset, transform).frames, expected)
        assert len(os.listdir(cache_folder())) == entries

    check(MESTOR(None, 3, output_size=8), entries=1)
    check(MESTOR(None, 4, output_size=8), entries=2)
    with open(dataset.data[3], "ab") as file:
        file.write(bytes(8))
    check(MESTOR(None, 4, output_size=8), entries=3)

    monkeypatch.setattr(dataset, "events", lambda index: pytest.fail("read a cached sample"))
    preprocess(dataset, MESTOR(None, 4, output_size=(8, 8)))


def test_the_entry_used_longest_ago_goes_first(toy_ncars, monkeypatch):
    dataset, folder = NCARS(toy_ncars, "test"), cache_folder()
    entries = []
    for bins in (1, 2):
        preprocess(dataset, MESTOR(None, bins, output_size=8))
        entries += set(folder.iterdir()) - set(entries)
        os.utime(entries[-1], (bins, bins))
    (folder / "mine.npy").write_bytes(bytes(99_999))
    preprocess(dataset, MESTOR(None, 1, output_size=8))
    monkeypatch.setattr(frame_cache, "KEPT_BYTES", int(2.5 * entries[0].stat().st_size))
    preprocess(dataset, MESTOR(None, 3, output_size=8))
    assert [path.exists() for path in (*entries, folder / "mine.npy")] == [True, False, True]


def test_a_failure_names_the_file_and_leaves_no_cache(toy_ncars):
    dataset = NCARS(toy_ncars, "test")
    with open(dataset.data[3], "ab") as file:
        file.write(np.array([0, 999], "<u4").tobytes())
    with pytest.raises(ValueError, match=r"obj_000003_td\.dat, events lie off the sensor"):
        preprocess(dataset, MESTOR((120, 100)))
    assert not os.listdir(cache_folder())


def test_frames_that_would_fill_the_disk_are_refused_at_once(toy_ncars, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=10**6))
    with pytest.raises(OSError, match=r"lower mestor\.output_size"):
        preprocess(NCARS(toy_ncars), MESTOR((1280, 720)))
