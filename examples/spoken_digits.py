"""Name two spoken digits in order, with neurons that remember.

python examples/spoken_digits.py path/to/free-spoken-digit-dataset/recordings

The recordings are real. Their events are encoded from the sound, and the pairs are composed.
"""

import argparse
from pathlib import Path

import librosa
import numpy as np
import sequences
import torch
from scipy.io import wavfile
from torch import nn

import crest_plugin as crest

BANDS, WIDTH = 32, 256
FRAMES, FRAME_MS = 50, 10  # of one recording
MERGE_STEPS, BATCH_SIZE, UPDATES, LEARNING_RATE = 5, 64, 600, 3e-2
TEST_TAKES, TRAINING_TAKES = range(5), range(5, 50)  # the data set's own split


def encode(path):
    """Counts ``[FRAMES, 2 * BANDS]``: a mel band sends ON or OFF for each 3 dB that it moves."""
    rate, sound = wavfile.read(path)
    window, hop = rate // 50, rate // 500  # 20 ms, every 2 ms
    power = librosa.feature.melspectrogram(
        y=sound.astype(np.float32),
        sr=rate,
        n_fft=256,
        win_length=window,
        hop_length=hop,
        n_mels=BANDS,
        fmin=100,
        fmax=3900,
    )
    heights = (librosa.power_to_db(power, ref=np.max, top_db=45).T + 45) / 3
    moves, level = np.zeros((FRAMES * FRAME_MS // 2, BANDS), np.float32), np.zeros(BANDS)
    for move, height in zip(moves, heights, strict=False):
        move[:] = np.trunc(height - level)
        level += move
    events = np.concatenate([moves.clip(min=0), (-moves).clip(min=0)], axis=1)
    return events.reshape(FRAMES, -1, 2 * BANDS).sum(1)


def recordings(root, takes):
    """The frames ``[N, FRAMES, 2 * BANDS]`` and digits of the files ``digit_speaker_take.wav``."""
    paths = sorted(p for p in Path(root).glob("*.wav") if int(p.stem.split("_")[-1]) in takes)
    frames = torch.from_numpy(np.stack([encode(path) for path in paths]))
    return frames, torch.tensor([int(path.name[0]) for path in paths])


def varied(frames):
    """Recordings ``[N, FRAMES, 64]``, each up to 50 ms later and 20% faster or slower."""
    speed, delay = torch.empty(len(frames), 1).uniform_(0.8, 1.2), 5 * torch.rand(len(frames), 1)
    edges = (torch.arange(FRAMES + 1) * speed - delay).round().long().clamp(0, FRAMES)
    events_before = nn.functional.pad(frames, (0, 0, 1, 0)).cumsum(1)
    return events_before[torch.arange(len(frames))[:, None], edges].diff(dim=1)


def pairs(frames, digits, merge_steps, batches, generator=None, vary=False):
    """Batches of two random recordings, one after the other: ``[T, N, 64]`` and ``[N, 2]``."""
    for _ in range(batches):
        chosen = torch.randint(len(digits), (BATCH_SIZE * 2,), generator=generator)
        singles = varied(frames[chosen]) if vary else frames[chosen]
        both = singles.view(BATCH_SIZE, 2 * FRAMES, -1).transpose(0, 1)
        yield crest.MergeSteps(merge_steps)(both).contiguous(), digits[chosen].view(-1, 2)


def decays(step_ms):
    """One for each channel, from time constants spread over 20 to 600 ms."""
    return torch.exp(-step_ms / torch.tensor(np.geomspace(20, 600, WIDTH), dtype=torch.float32))


def few_spikes(step_ms):
    return crest.FSN(decay=decays(step_ms), learn_decay=True, scale_input=True, step_mode="m")


class Net(nn.Module):
    """Frames ``[T, N, 64]`` to scores ``[T, N, 10, 2]``. Only the neurons know the steps' order."""

    def __init__(self, neuron, step_ms):
        super().__init__()
        self.synapses = nn.ModuleList(
            nn.Sequential(nn.Linear(inputs, WIDTH, bias=False), nn.BatchNorm1d(WIDTH))
            for inputs in (2 * BANDS, WIDTH)
        )
        self.neurons = nn.ModuleList(neuron(step_ms) for _ in self.synapses)
        self.head = nn.Linear(WIDTH, 10 * 2)

    def forward(self, x):
        crest.reset(self)
        for synapses, neuron in zip(self.synapses, self.neurons, strict=True):
            x = neuron(synapses(x.flatten(0, 1)).unflatten(0, x.shape[:2]))
        return self.head(x).unflatten(2, (10, 2))


def loss_of(scores, digits):
    return nn.functional.cross_entropy(scores.mean(0), digits, label_smoothing=0.1)


def train(model, frames, digits, merge_steps, rate=LEARNING_RATE, updates=UPDATES):
    """Train on fresh pairs of these recordings, with a learning rate that peaks at ``rate``."""
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, updates)
    for batch in pairs(frames, digits, merge_steps, updates, vary=True):
        sequences.train(model, optimizer, loss_of, [batch])
        schedule.step()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train on pairs of spoken digits.")
    parser.add_argument("root", help="the folder that holds the WAV files")
    parser.add_argument("--updates", type=int, default=UPDATES)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    model = Net(few_spikes, step_ms=MERGE_STEPS * FRAME_MS)
    training, test = (recordings(arguments.root, takes) for takes in (TRAINING_TAKES, TEST_TAKES))
    train(model, *training, MERGE_STEPS, updates=arguments.updates)
    with crest.spiking(model):
        score = sequences.accuracy(model, pairs(*test, MERGE_STEPS, batches=25))
    print(f"Both digits right, on real spikes: {score:.1%}")
