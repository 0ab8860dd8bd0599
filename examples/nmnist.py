"""What the examples share: N-MNIST through Tonic and MESTOR, and a plain training loop."""

import argparse
import statistics
import time
from functools import partial
from pathlib import Path

import tonic
import torch
from torchvision.datasets import DatasetFolder

import crest_plugin as crest

SENSOR_SIZE = tonic.datasets.NMNIST.sensor_size


def loader(root, split):
    """Batches of MESTOR frames from ``root/split/<digit>/*.bin``; the split is Train or Test."""
    read = partial(tonic.io.read_mnist_file, dtype=tonic.datasets.NMNIST.dtype)
    transform = tonic.transforms.Compose([crest.MESTOR(SENSOR_SIZE, n_time_bins=3)])
    dataset = DatasetFolder(Path(root, split), read, extensions=(".bin",), transform=transform)
    cached = tonic.MemoryCachedDataset(dataset)
    return torch.utils.data.DataLoader(cached, batch_size=50, shuffle=split == "Train")


def train(model, batches, epochs, loss_of):
    """Train on ``loss_of(outputs, labels)``. Returns the median seconds that a step took."""
    optimizer = torch.optim.Adam(model.train().parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, epochs * len(batches))
    seconds = []
    for _ in range(epochs):
        for frames, labels in batches:
            start = time.perf_counter()
            optimizer.zero_grad()
            loss_of(model(frames), labels).backward()
            optimizer.step()
            schedule.step()
            seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


@torch.no_grad()
def accuracy(model, batches):
    """The share of right answers, for a model whose outputs are ``[T, B, 10]``."""
    model.eval()
    right = [model(frames).sum(0).argmax(1) == labels for frames, labels in batches]
    return torch.cat(right).float().mean().item()


def main(build, loss_of):
    """Train ``build()`` on the folder named on the command line, and test it on real spikes."""
    parser = argparse.ArgumentParser(description="Train a few-spikes network on N-MNIST.")
    parser.add_argument("root", help="the folder that holds Train and Test")
    parser.add_argument("--epochs", type=int, default=10)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    model, test = build(), loader(arguments.root, "Test")
    train(model, loader(arguments.root, "Train"), arguments.epochs, loss_of)
    print(crest.profile(model, test))
    with crest.spiking(model):
        print(f"Test accuracy on real spikes: {accuracy(model, test):.1%}")
