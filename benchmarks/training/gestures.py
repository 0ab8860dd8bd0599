"""The gestures recipe on composed clips, whose classes differ in the order of two N-MNIST digits.

A clip is one digit, a pause of up to 300 ms with a little noise, and another digit. Each class has
a twin with the same digits in the other order, so a network blind to time gets about 50%.
"""

import statistics
import time
import tomllib
from importlib import resources
from itertools import permutations

import numpy as np
import tonic
import torch

import crest_plugin as crest
from benchmarks.harness import percent_spread, real_data, save
from benchmarks.recordings import noise

SIZE, DTYPE = (34, 34, 2), tonic.datasets.NMNIST.dtype
PAIRS = list(permutations(range(4), 2))
EPOCHS, SEEDS = 8, 3
RECIPE = tomllib.loads((resources.files(crest) / "training/recipes/gestures.toml").read_text())
SLICES = RECIPE["mestor"] | {"output_size": None}


def clips(split, count):
    rng, folder = np.random.default_rng(0), real_data() / "n-mnist" / split
    files = {digit: sorted((folder / str(digit)).glob("*.bin")) for digit in np.unique(PAIRS)}
    samples = []
    for index in range(count):
        label, pause = index % len(PAIRS), int(rng.integers(10_000, 300_000))
        first, second = (
            tonic.io.read_mnist_file(str(rng.choice(files[digit])), DTYPE) for digit in PAIRS[label]
        )
        between = noise(pause // 2000, SIZE[:2], pause)
        between["t"] += first["t"].max()
        second["t"] += first["t"].max() + pause
        samples.append((np.concatenate([first, between, second]), label))
    return samples


def scaled_by_clip(events):
    """As MESTOR scales each frame, but by the typical count of all frames."""
    frames = crest.MESTOR(SIZE, **SLICES | {"normalize": False, "exponent": 1})(events)
    for counts in (frames[:, 1], frames[:, 2], frames[:, 3:]):
        typical = statistics.harmonic_mean(np.sort(counts[counts > 0])[:-1].tolist())
        counts[...] = np.minimum(counts / (4 * typical), 1)
    return frames ** SLICES["exponent"]


def frame_by_frame():
    """The recipe's network without memory, whose scores are averaged over the frames."""
    options = RECIPE["model"] | {"decay": 0, "num_classes": len(PAIRS), "in_channels": 5}

    class FrameByFrame(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = crest.create_model(**options)

        def forward(self, frames):
            return self.network(frames.flatten(0, 1)).unflatten(0, frames.shape[:2]).mean(1)

    return FrameByFrame()


def measure(network, build, scale, train, test):
    accuracies, seconds = [], []
    settings = {key: RECIPE[key] for key in ("batch_size", "learning_rate", "augment")}
    settings |= {"epochs": EPOCHS, "validation_share": 0, "verbose": False}
    for seed in range(SEEDS):
        torch.manual_seed(seed)
        start = time.process_time()
        model = crest.fit(build(), train, **settings, seed=seed)
        seconds.append(time.process_time() - start)
        accuracies.append(crest.evaluate(model, test)["accuracy"])
    return {
        "Network": network,
        "Scaled by": scale,
        "Accuracy (%)": percent_spread(accuracies),
        "Training (CPU s)": statistics.median(seconds),
    }


if __name__ == "__main__":
    splits = clips("Train", 360), clips("Test", 240)
    transforms = {"frame": crest.MESTOR(SIZE, **SLICES), "clip": scaled_by_clip}
    frames = {
        scale: [[(transform(events), label) for events, label in split] for split in splits]
        for scale, transform in transforms.items()
    }
    rows = []
    for network, build, scale in [
        ("FSN with memory", lambda: RECIPE["model"], "frame"),
        ("FSN with memory", lambda: RECIPE["model"], "clip"),
        ("LIF", lambda: RECIPE["model"] | {"neuron": "plif"}, "frame"),
        ("FSN without memory, frame by frame", frame_by_frame, "frame"),
        ("FSN without memory, frames as channels", lambda: RECIPE["model"] | {"decay": 0}, "frame"),
    ]:
        rows.append(measure(network, build, scale, *frames[scale]))
        print(rows[-1], flush=True)
    save("gestures", order=rows)
