import os
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from crest_plugin import MESTOR
from crest_plugin.cache import cache_folder
from crest_plugin.datasets import NCARS
from crest_plugin.models.preprocessing import Preprocessing
from crest_plugin.tasks import frame_cache
from crest_plugin.tasks.frames import Frames
from crest_plugin.training.objective import Pick

SMALL = MESTOR(None, 3, output_size=32)


def preprocess(dataset, transform):
    shape = (transform.n_channels, *transform.frame_size)
    frames = Frames(dataset, np.arange(len(dataset)), Preprocessing(transform, shape))
    frames.settle(torch.device("cpu"))
    return frames


def assert_are_frames_of(frames, dataset, transform):
    expected = np.stack([transform(events) for events, _ in dataset])
    np.testing.assert_array_equal(frames.stacked(Pick.of(frames.rows)), expected)


def test_the_cache_follows_parameters_and_files(toy_ncars, monkeypatch):
    dataset = NCARS(toy_ncars, "test")

    def check(transform, entries):
        assert_are_frames_of(preprocess(dataset, transform), dataset, transform)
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


DAMAGE = {
    "body zeroed": lambda content: content[:128] + bytes(len(content) - 128),
    "one page zeroed": lambda content: content[:8192] + bytes(4096) + content[12288:],
    "all zeroed": lambda content: bytes(len(content)),
    "another shape": lambda content: content.replace(b"3, 32, 32", b"3, 16, 64"),
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "a byte short": lambda content: content[:-1],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_made_again(toy_ncars, damage):
    dataset = NCARS(toy_ncars, "test")
    preprocess(dataset, SMALL)
    (entry,) = cache_folder().iterdir()
    sound = entry.read_bytes()
    entry.write_bytes(DAMAGE[damage](sound))
    assert entry.read_bytes() != sound
    assert_are_frames_of(preprocess(dataset, SMALL), dataset, SMALL)
    assert entry.read_bytes() == sound


def test_a_spawned_worker_is_sent_the_caches_name_and_not_its_frames(toy_ncars):
    dataset = NCARS(toy_ncars)
    sent = pickle.dumps(preprocess(dataset, SMALL))
    (entry,) = cache_folder().iterdir()
    assert len(sent) < entry.stat().st_size / 50
    received = pickle.loads(sent)
    assert_are_frames_of(received, dataset, SMALL)
    with entry.open("r+b") as file:
        file.seek(128)
        file.write(np.float32(7).tobytes())
    assert received.stacked(Pick.of(np.arange(1)))[0, 0, 0, 0] == 7  # so it maps the file


def test_frames_are_made_without_a_cache_where_none_can_be_written(
    toy_ncars, tmp_path, monkeypatch
):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CREST_CACHE", str(tmp_path / "file" / "cache"))
    dataset = NCARS(toy_ncars, "test")
    assert_are_frames_of(preprocess(dataset, SMALL), dataset, SMALL)


def test_a_run_makes_frames_beside_another_that_is_caching_the_same(toy_ncars):
    dataset, others = NCARS(toy_ncars, "test"), []

    def frames():
        yield SMALL(dataset.events(0))
        others.append(preprocess(dataset, SMALL))
        yield from (SMALL(dataset.events(row)) for row in range(1, len(dataset)))

    first = frame_cache.cached(frames(), dataset.data, dataset, SMALL)
    assert_are_frames_of(others[0], dataset, SMALL)
    np.testing.assert_array_equal(first.array, others[0].stacked(Pick.of(np.arange(16))))
    assert list(cache_folder().iterdir()) == [first.path]
