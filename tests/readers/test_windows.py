from pathlib import Path

import numpy as np
import pytest

from crest_plugin.readers.recording import Recording
from crest_plugin.readers.windows import windows
from crest_plugin.tasks.segmentation import prediction as segmenting
from tests.recordings import noise


def in_chunks(events, count=7):
    return Recording(Path("a.dat"), lambda: iter(np.array_split(events, count)))


@pytest.mark.parametrize(("duration", "period"), [(50, 50), (200, 50), (30, 100)])
@pytest.mark.parametrize("origin", [0, 7])
def test_windows_equal_masks_of_the_whole_recording(duration, period, origin):
    events = noise(900, (9, 9), 2000)
    events["t"][500:] += 10**6  # a long silence
    shuffled = events.copy()
    shuffled[120:140] = events[120:140][::-1]  # across the end of a chunk
    found = dict(windows(in_chunks(shuffled), duration, period, origin))
    t = events["t"]
    ends = range(origin, t.max() + period + 1, period)
    expected = {end: events[(t >= end - duration) & (t < end)] for end in ends}
    assert list(found) == [end for end in ends if len(expected[end])]
    for end, window in found.items():
        assert sorted(window.tolist()) == sorted(expected[end].tolist())


def test_absurd_spans_and_restarting_clocks_are_refused():
    events = noise(900, (9, 9), 2000)
    with pytest.raises(ValueError, match=r"a\.dat, time jumps back"):
        list(windows(in_chunks(np.tile(events, 2)), 50, 50))
    events["t"][5] = 50 * 10**9
    with pytest.raises(ValueError, match=r"a\.dat spans.*past the limit"):
        next(windows(in_chunks(events), 50, 50))


@pytest.mark.parametrize("most", [1000, 150])
def test_a_segmenters_windows_give_each_event_once_with_context(most, monkeypatch):
    monkeypatch.setattr(segmenting, "MOST_EVENTS", most)
    events = noise(500, (9, 9), 17_000_000)
    found = list(segmenting.event_windows(np.array_split(events, 9)))
    np.testing.assert_array_equal(np.concatenate([window[seen:] for window, seen in found]), events)
    for window, _ in found:
        assert len(window) == most or 7.7e6 < np.ptp(window["t"]) < 8e6
