"""``crest.fit`` beside a bare PyTorch loop, on users' own networks and N-MNIST."""

import statistics
import time
from functools import partial

import numpy as np
import tonic
import torch
from spikingjelly.activation_based import functional, layer, neuron, surrogate
from torch import nn
from torch.utils.data import DataLoader, default_collate
from torchvision.datasets import DatasetFolder

import crest_plugin as crest
from benchmarks.harness import keep_freed_memory, real_data, save
from benchmarks.report import ROOT, rewrite

SENSOR = tonic.datasets.NMNIST.sensor_size
BATCH, RATE, DECAY, SMOOTHING = 64, 4e-3, 0.05, 0.1
ROUNDS = 3


def convnet():
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), crest.FSN(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32), crest.FSN(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 8 * 8, 10)),
    )


def multi_step_convnet():
    lif = partial(neuron.LIFNode, surrogate_function=surrogate.ATan(), detach_reset=True)
    network = nn.Sequential(
        *(layer.Conv2d(2, 8, 3, 2, 1), layer.BatchNorm2d(8), lif()),
        *(layer.Conv2d(8, 16, 3, 2, 1), layer.BatchNorm2d(16), lif()),
        *(layer.Flatten(), layer.Linear(16 * 9 * 9, 10)),
    )
    functional.set_step_mode(network, "m")
    return network


def perceptron():
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * 34 * 34, 64), crest.FSN(), nn.Linear(64, 10))


# The network, its transform, and the epochs.
CASES = {
    "FSN convnet, MESTOR": (convnet, crest.MESTOR(SENSOR, 3), 10),
    "SpikingJelly convnet, `ToFrame`, T = 4": (
        multi_step_convnet,
        tonic.transforms.ToFrame(SENSOR, n_time_bins=4),
        10,
    ),
    "FSN perceptron, MESTOR": (perceptron, crest.MESTOR(SENSOR, 3), 20),
}


def digits(split, transform):
    read = partial(tonic.io.read_mnist_file, dtype=tonic.datasets.NMNIST.dtype)
    return DatasetFolder(real_data() / "n-mnist" / split, read, (".bin",), transform)


def loaded(dataset, is_training):
    """Batches whose frames are made anew in each epoch, as in Tonic's tutorials."""
    loader = DataLoader(dataset, BATCH, shuffle=is_training, drop_last=is_training)
    return lambda: ((frames.float(), labels) for frames, labels in loader)


def kept(dataset, is_training):
    """Batches from one tensor of all the frames."""
    frames, labels = default_collate(list(dataset))
    frames, count = frames.float(), len(labels)

    def batches():
        order = (
            torch.randperm(count)[: count // BATCH * BATCH] if is_training else torch.arange(count)
        )
        return ((frames.index_select(0, rows), labels[rows]) for rows in order.split(BATCH))

    return batches


def scores_of(network, frames):
    if frames.ndim == 5:
        functional.reset_net(network)
        return network(frames.transpose(0, 1).contiguous()).mean(0)
    if isinstance(network[0], nn.Conv2d):
        frames = frames.contiguous(memory_format=torch.channels_last)
    return network(frames)


def by_hand(batches_of, network, training, validation, epochs):
    """The seconds at which each epoch ended, and the last validation accuracy."""
    training_batches, validation_batches = batches_of(training, True), batches_of(validation, False)
    network.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), RATE, weight_decay=DECAY, fused=True)
    steps = epochs * (len(training) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, steps, pct_start=0.15)
    ends = []
    for _ in range(epochs):
        network.train()
        for frames, labels in training_batches():
            optimizer.zero_grad()
            scores = scores_of(network, frames)
            nn.functional.cross_entropy(scores, labels, label_smoothing=SMOOTHING).backward()
            optimizer.step()
            schedule.step()
        network.eval()
        with torch.no_grad():
            right = [scores_of(network, x).argmax(1) == y for x, y in validation_batches()]
        accuracy = torch.cat(right).float().mean().item()
        ends.append(time.perf_counter())
    return ends, accuracy


def by_fit(network, training, validation, epochs):
    history = crest.fit(
        network,
        training,
        validation=validation,
        epochs=epochs,
        batch_size=BATCH,
        learning_rate=RATE,
        weight_decay=DECAY,
        label_smoothing=SMOOTHING,
        precision="float32",
        accelerator="cpu",
        verbose=False,
    ).history
    return [epoch["seconds"] for epoch in history], history[-1]["val_accuracy"]


def row(title, build, transform, epochs):
    trainers = {"fit": by_fit, "kept": partial(by_hand, kept), "loaded": partial(by_hand, loaded)}
    data = [digits(split, transform) for split in ("Train", "Test")]
    calls, later_epochs, accuracies = ({name: [] for name in trainers} for _ in range(3))
    by_fit(build(), *data, epochs=1)  # imports, compiles, and warms the file cache
    for seed in range(ROUNDS):
        for name, train in trainers.items():
            torch.manual_seed(seed)
            network, start = build(), time.perf_counter()
            ends, accuracy = train(network, *data, epochs)
            calls[name].append(time.perf_counter() - start)
            later_epochs[name].extend(np.diff(ends))
            accuracies[name].append(100 * accuracy)
    call, epoch, accuracy = (
        {name: statistics.median(figures[name]) for name in trainers}
        for figures in (calls, later_epochs, accuracies)
    )
    return {
        "Network, transform": title,
        "Epoch (ms)": epoch["fit"] * 1e3,
        "Epoch ÷ kept frames": epoch["fit"] / epoch["kept"],
        "Epoch ÷ `DataLoader`": epoch["fit"] / epoch["loaded"],
        "Epochs": epochs,
        "Call (s)": call["fit"],
        "Call ÷ kept frames": call["fit"] / call["kept"],
        "Call ÷ `DataLoader`": call["fit"] / call["loaded"],
        "Accuracy, `fit` and loop (%)": f"{accuracy['fit']:.0f}, {accuracy['kept']:.0f}",
    }


if __name__ == "__main__":
    keep_freed_memory()
    save("fit", speed=[row(title, *case) for title, case in CASES.items()])
    rewrite(ROOT / "docs/speed.md")
