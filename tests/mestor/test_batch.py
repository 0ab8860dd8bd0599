import numpy as np
import pytest
import torch

import crest_plugin as crest
from tests.recordings import noise

SAMPLES = [
    noise(count, (13, 9), span, count)
    for count, span in [(900, 3000), (0, 1), (1, 5), (150, 30), (9, 1)]
]


def as_rows(samples):
    rows = [
        np.column_stack([np.full(len(e), i), *(e[name] for name in "xytp")])
        for i, e in enumerate(samples)
    ]
    return torch.from_numpy(np.concatenate(rows))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_time_bins": 2, "normalize": False, "polarity_bins": 2, "output_size": (5, 20)},
        {"n_time_bins": 3, "duration": 900, "polarity_bins": 3, "exponent": 0.5, "output_size": 7},
        {"channels": ["T"]},
        {"channels": [], "polarity_bins": 1},
    ],
    ids=str,
)
def test_a_batch_equals_its_samples(options, device):
    transform, rows = crest.MESTOR((13, 9), **options), as_rows(SAMPLES)
    frames = transform.batch(rows[torch.randperm(len(rows))].to(device), len(SAMPLES))
    np.testing.assert_allclose(
        frames.cpu(), [transform(events) for events in SAMPLES], atol=1e-5, rtol=1e-5
    )


def test_events_off_the_sensor_or_the_batch_are_refused():
    with pytest.raises(ValueError, match="off the sensor"):
        crest.MESTOR((12, 9)).batch(as_rows(SAMPLES), 5)
    with pytest.raises(ValueError, match="sample"):
        crest.MESTOR((13, 9)).batch(as_rows(SAMPLES), 4)


def test_a_window_may_end_after_its_last_event():
    events = noise(200, (13, 9), 1000)
    frame = crest.MESTOR((13, 9), 4, 1000, normalize=False)(events, end=1200)
    assert frame[1:].sum((1, 2)).tolist() == [(events["t"] >= start).sum() for start in (200, 950)]
    with pytest.raises(ValueError, match="end is 500"):
        crest.MESTOR((13, 9))(events, end=500)
