import numpy as np
import pytest

from crest_plugin.datasets.splits import hold_out, thin

LABELS = np.repeat([0, 1], [400, 200])


def test_what_is_held_out_is_contiguous_blocks_of_each_class():
    kept, held = hold_out(LABELS, 0.1)
    assert sorted([*kept, *held]) == list(range(600))
    assert np.bincount(LABELS[held]).tolist() == [40, 20]
    assert (np.diff(held) > 1).sum() == 7


def test_every_class_keeps_a_sample():
    assert [part.tolist() for part in hold_out([0, 1, 1], 0.99)] == [[0, 1], [2]]
    with pytest.raises(ValueError, match="too few"):
        hold_out([0, 1], 0.1)


def test_thinning_is_even():
    assert thin(LABELS, 0.25).tolist() == list(range(0, 600, 4))
    assert thin([1, 0, 1, 0], 1.0).tolist() == [0, 1, 2, 3]
