"""Ways to scale MESTOR's S and T: short N-CARS runs, scored on validation data only."""

import numpy as np

import crest_plugin as crest
from benchmarks.harness import real_data, save
from crest_plugin.datasets import NCARS

SIDE = 64
# With fit's defaults and the convnet's, these are the ncars-quick recipe's, but for fewer epochs.
SETTINGS = {
    "augment": {"shift": 0.1, "zoom": 0.2, "degrees": 8, "flip": True},
    "epochs": 5,
    "validation_share": 0.2,
    "accelerator": "cpu",
    "verbose": False,
}


def typical(counts):
    return 1 / np.mean(1 / (np.sort(counts)[:-1] if len(counts) > 1 else counts))


FULL_SCALES = {
    "Maximum ÷ 5.88 (the authors')": lambda counts: counts.max() / 5.88,
    "2 × harmonic mean": lambda counts: 2 * typical(counts),
    "4 × harmonic mean (ours)": lambda counts: 4 * typical(counts),
    "8 × harmonic mean": lambda counts: 8 * typical(counts),
}


def scaled(frame, full_scale):
    frame = frame.copy()
    for image in frame[1:]:
        if image.any():
            image[:] = np.minimum(image / full_scale(image[image > 0]), 1)
    return frame


def area_shares(before):
    """``[SIDE, before]``: how much of each new pixel each old one covers."""
    return np.eye(before).repeat(SIDE, axis=0).reshape(SIDE, before, before).mean(1)


def resized(frame):
    """By area, as MESTOR does after scaling. ST stays binary."""
    frame = area_shares(frame.shape[1]) @ frame @ area_shares(frame.shape[2]).T
    frame[0] = frame[0].round(6) >= 0.5
    return frame.astype(np.float32)


def brightness_left(frame, full_scale):
    """S elsewhere once one pixel fires 10,000 times, as a share of what it was."""
    hot = frame.copy()
    hot[1, 0, 0] = 10_000
    before, after = (scaled(f, full_scale)[1].ravel()[1:].sum() for f in (frame, hot))
    return after / before


if __name__ == "__main__":
    dataset = NCARS(real_data() / "n-cars", transform=crest.MESTOR(None, 3, normalize=False))
    counts = [frame for frame, _ in dataset]
    rows = []
    for name, full_scale in FULL_SCALES.items():
        frames = [resized(scaled(frame, full_scale)) for frame in counts]
        samples = list(zip(frames, dataset.targets, strict=True))
        history = crest.fit("convnet", samples, **SETTINGS).history
        left = np.mean([brightness_left(frame, full_scale) for frame in counts[::50]])
        rows.append(
            {
                "Count that maps to 1": name,
                "Validation (%)": 100 * history[-1]["val_accuracy"],
                "Brightness left beside a hot pixel (%)": 100 * float(left),
            }
        )
    save("mestor_scale", accuracy=rows)
