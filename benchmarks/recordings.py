"""Made-up events, for timings that do not depend on what a recording shows."""

import numpy as np
import tonic


def noise(count, size, span):
    """Uniform events on a sensor of ``size`` (W, H) over ``span`` µs, in order of time."""
    rng, events = np.random.default_rng(0), np.zeros(count, tonic.datasets.NMNIST.dtype)
    for field, high in zip("xytp", (*size, span, 2), strict=True):
        events[field] = rng.integers(high, size=count)
    events["t"].sort()
    return events


def write_noise(path, size, events_a_second, seconds):
    """A Prophesee ``.dat`` file, in which each second repeats the first."""
    events = noise(events_a_second, size, 10**6)
    addresses = events["x"] | events["y"] << 14 | events["p"] << 28
    with path.open("wb") as file:
        file.write(b"% Version 2\n\0\x08")
        for second in range(seconds):
            file.write(np.column_stack([events["t"] + second * 10**6, addresses]).astype("<u4"))
    return path
