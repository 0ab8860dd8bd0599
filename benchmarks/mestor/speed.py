"""MESTOR against Tonic's ToFrame and evlib's stacked histogram, all with ten bins."""

import numpy as np
import polars
import tonic
from evlib.representations import create_stacked_histogram
from expelliarmus import Wizard

import crest_plugin as crest
from benchmarks.harness import race, real_data, save
from benchmarks.recordings import noise

BINS = 10
DTYPE = tonic.datasets.NMNIST.dtype
UNIFORM = [
    (4_000, 120, 100),
    (20_000, 304, 240),
    (100_000, 304, 240),
    (1_000_000, 640, 480),
    (5_000_000, 1280, 720),
    (5_000, 1280, 720),
    (50_000, 1280, 720),
    (200_000, 1280, 720),
]


def measure(source, events, width, height):
    ours = crest.MESTOR((width, height, 2), BINS)
    to_frame = tonic.transforms.ToFrame((width, height, 2), n_time_bins=BINS)
    # evlib gets its own table ready-made, and returns sparse counts rather than a dense frame.
    table = polars.DataFrame({name: events[name] for name in "xytp"}).rename({"p": "polarity"})
    bin_ms = (np.ptp(events["t"]) + 1) / BINS / 1000
    times = race(
        {
            "ours": lambda: ours(events),
            "tonic": lambda: to_frame(events),
            "evlib": lambda: create_stacked_histogram(table, height, width, BINS, bin_ms),
        }
    )
    return {
        "Source": source,
        "Events": len(events),
        "Sensor": f"{width}×{height}",
        "MESTOR (ms)": times["ours"] * 1e3,
        "`ToFrame` ÷ MESTOR": times["tonic"] / times["ours"],
        "evlib ÷ MESTOR": times["evlib"] / times["ours"],
    }


if __name__ == "__main__":
    folder = real_data() / "formats"
    recordings = [
        (tonic.io.read_mnist_file(str(folder / "sample_nmnist.bin"), DTYPE), 34, 34),
        (Wizard("evt2").read(folder / "evt2.raw"), 640, 480),
        (Wizard("evt3").read(folder / "evt3_sample.raw"), 1280, 720),
    ]
    rows = [measure("real", *recording) for recording in recordings]
    rows += [measure("uniform noise", noise(n, size, 100_000), *size) for n, *size in UNIFORM]
    save("mestor", speed=rows)
