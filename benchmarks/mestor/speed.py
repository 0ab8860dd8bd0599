"""MESTOR against Tonic's ToFrame and evlib's stacked histogram, all with ten bins.

Also its sequences against ToFrame's of the same length.
"""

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


def measure_sequence(source, events, width, height, slicing):
    ours = crest.MESTOR((width, height, 2), **slicing)
    as_in_tonic = {"n_time_bins": slicing.get("n_frames"), "time_window": ours.time_window}
    to_frame = tonic.transforms.ToFrame((width, height, 2), include_incomplete=True, **as_in_tonic)
    times = race({"ours": lambda: ours(events), "tonic": lambda: to_frame(events)})
    ((name, setting),) = slicing.items()
    return {
        "Source": source,
        "Events": len(events),
        "Sensor": f"{width}×{height}",
        "Slices": f"`{name}={setting}`",
        "T": len(ours(events)),
        "MESTOR (ms)": times["ours"] * 1e3,
        "`ToFrame` ÷ MESTOR": times["tonic"] / times["ours"],
    }


def sequences(digit):
    """An N-MNIST recording, and noise of the size of a DVS Gesture clip."""
    clip = noise(400_000, (128, 128), 6_000_000)
    cases = [
        ("real", digit, 34, 34, [10, 30], [1000]),
        ("uniform noise", clip, 128, 128, [16, 60], [10_000]),
    ]
    return [
        measure_sequence(*case, slicing)
        for *case, counts, windows in cases
        for slicing in [{"n_frames": n} for n in counts] + [{"time_window": w} for w in windows]
    ]


if __name__ == "__main__":
    folder = real_data() / "formats"
    recordings = [
        (tonic.io.read_mnist_file(str(folder / "sample_nmnist.bin"), DTYPE), 34, 34),
        (Wizard("evt2").read(folder / "evt2.raw"), 640, 480),
        (Wizard("evt3").read(folder / "evt3_sample.raw"), 1280, 720),
    ]
    rows = [measure("real", *recording) for recording in recordings]
    rows += [measure("uniform noise", noise(n, size, 100_000), *size) for n, *size in UNIFORM]
    save("mestor", speed=rows, sequence=sequences(recordings[0][0]))
