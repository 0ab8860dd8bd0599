import os

import numpy as np
import pytest

from crest_plugin import MESTOR
from crest_plugin.datasets import NCARS
from crest_plugin.training.frames import Frames, cache_folder, preprocess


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

    read, events = [], dataset.events
    monkeypatch.setattr(dataset, "events", lambda index: read.append(index) or events(index))
    preprocess(dataset, MESTOR(None, 4, output_size=(8, 8)))
    assert read == [0]  # for the frame's shape alone


def test_a_failure_names_the_file_and_leaves_no_cache(toy_ncars):
    dataset = NCARS(toy_ncars, "test")
    with open(dataset.data[3], "ab") as file:
        file.write(np.array([0, 999], "<u4").tobytes())
    with pytest.raises(ValueError, match=r"obj_000003_td\.dat, events lie off the sensor"):
        preprocess(dataset, MESTOR((120, 100)))
    assert not os.listdir(cache_folder())


def test_validation_is_contiguous_blocks_of_each_class():
    labels = np.repeat([0, 1], [400, 200])
    training, validation = Frames(np.zeros((600, 1)), labels, np.arange(600)).hold_out(0.1)
    assert sorted([*training.rows, *validation.rows]) == list(range(600))
    assert np.bincount(labels[validation.rows]).tolist() == [40, 20]
    assert (np.diff(validation.rows) > 1).sum() == 7
