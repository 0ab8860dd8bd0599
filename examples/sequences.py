"""What the examples with memory share: N-MNIST as sequences of frames, and a training loop."""

import argparse
from functools import partial
from pathlib import Path

import tonic
import torch
from torchvision.datasets import DatasetFolder

import crest_plugin as crest


def nmnist_frames(root, split, time_steps):
    """Event counts ``[N, T, 2, 34, 34]`` and labels, from ``root/split/<digit>/*.bin``."""
    read = partial(tonic.io.read_mnist_file, dtype=tonic.datasets.NMNIST.dtype)
    to_frames = tonic.transforms.ToFrame(tonic.datasets.NMNIST.sensor_size, n_time_bins=time_steps)
    dataset = DatasetFolder(Path(root, split), read, extensions=(".bin",), transform=to_frames)
    frames, labels = torch.utils.data.default_collate(list(dataset))
    return frames.float(), labels


def batches(frames, labels, size, shuffle=False):
    """Batches with time first, ``[T, size, ...]``, and their labels."""
    order = torch.randperm(len(labels)) if shuffle else torch.arange(len(labels))
    for chosen in order.split(size):
        yield frames[chosen].transpose(0, 1).contiguous(), labels[chosen]


def train(model, optimizer, loss_of, batches):
    """One step of the optimiser for each batch."""
    model.train()
    for frames, labels in batches:
        optimizer.zero_grad()
        loss_of(model(frames), labels).backward()
        optimizer.step()


@torch.no_grad()
def accuracy(model, batches):
    """The share of samples whose every label is right, by the outputs' sum over time."""
    model.eval()
    right = [model(frames).sum(0).argmax(1) == labels for frames, labels in batches]
    right = torch.cat(right)
    return right.view(len(right), -1).all(1).float().mean().item()


def main(build, loss_of, time_steps, batch_size, learning_rate):
    """Train ``build(merge_steps=G)`` on the N-MNIST folder named on the command line."""
    parser = argparse.ArgumentParser(description="Train on N-MNIST as a sequence of frames.")
    parser.add_argument("root", help="the folder that holds Train and Test")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--merge-steps", type=int, default=5, choices=[1, 3, 5, 15])
    arguments = parser.parse_args()

    def merged(split):
        frames, labels = nmnist_frames(arguments.root, split, time_steps)
        return crest.MergeSteps(arguments.merge_steps, dim=1)(frames), labels

    torch.manual_seed(0)
    model = build(merge_steps=arguments.merge_steps).to(memory_format=torch.channels_last)
    optimizer, training = torch.optim.Adam(model.parameters(), learning_rate), merged("Train")
    for _ in range(arguments.epochs):
        train(model, optimizer, loss_of, batches(*training, batch_size, shuffle=True))
    with crest.spiking(model):
        score = accuracy(model, batches(*merged("Test"), batch_size))
    print(f"Test accuracy on real spikes: {score:.1%}")
