"""A simple model of an event camera."""

import numpy as np

from crest_plugin.readers.dtype import EVENT_DTYPE


def record(
    log_brightness: np.ndarray,
    duration: int,
    threshold: float,
    noise_hz: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Events, in order of time, from a video ``[frames, H, W]`` that lasts ``duration`` µs.

    A pixel fires whenever its log brightness has moved by ``threshold`` since it last fired, and
    also at random, ``noise_hz`` times a second.
    """
    frames, height, width = log_brightness.shape
    reference = log_brightness[0].copy()
    crossings = np.empty((frames - 1, height, width), np.int64)
    for index, frame in enumerate(log_brightness[1:]):
        crossings[index] = np.trunc((frame - reference) / threshold)
        reference += crossings[index] * threshold

    cells = np.flatnonzero(crossings)
    signal = np.repeat(cells, np.abs(crossings.flat[cells]))
    n_noise = rng.poisson(noise_hz * duration * 1e-6 * height * width)
    noise = rng.integers(crossings.size, size=n_noise)
    interval, y, x = np.unravel_index(np.concatenate([signal, noise]), crossings.shape)

    events = np.empty(len(x), EVENT_DTYPE)
    events["x"], events["y"] = x, y
    events["t"] = (interval + rng.random(len(x))) * duration / (frames - 1)
    events["p"] = np.concatenate([crossings.flat[signal] > 0, rng.integers(2, size=n_noise)])
    return events[np.argsort(events["t"], kind="stable")]
