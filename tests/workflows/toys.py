"""Small data sets that can be learnt in a second, and networks as users write them."""

import numpy as np
import snntorch as snn
import tonic
import torch
from spikingjelly.activation_based import functional, layer, neuron, surrogate
from torch import nn

import crest_plugin as crest
from crest_plugin.snntorch import FewSpike
from crest_plugin.spikingjelly import FSNode
from tests.recordings import noise

SIZE, T, CLASSES = (12, 8, 2), 4, 3
FEATURES = 2 * 8 * 12
TONICS_DTYPE = np.dtype([(name, np.int64) for name in "xytp"])
QUICKLY = {"epochs": 4, "batch_size": 8, "learning_rate": 0.02, "verbose": False}


def to_frame(size=SIZE):
    return tonic.transforms.ToFrame(size, n_time_bins=T)


def in_order(*parts):
    return np.sort(np.concatenate(parts), order="t", kind="stable")


def bars(count, seed=0, classes=CLASSES, size=SIZE, span=lambda index: 20_000):
    """Noise, and a bar whose place tells the class."""
    samples, width = [], size[0] // classes
    for index in range(count):
        label, own = index % classes, 1000 * seed + index
        bar = noise(300, (width, size[1]), span(index), own)
        bar["x"] += width * label
        bar["p"][::2] = 1
        events = in_order(bar, noise(40, size[:2], span(index), own + 500))
        samples.append((events.astype(TONICS_DTYPE), label))
    return samples


def rectangles(count, seed=0, size=(64, 48), classes=2):
    """A wide rectangle for class 0 and a tall one for class 1, labelled as for torchvision."""
    rng, samples = np.random.default_rng(seed), []
    for index in range(count):
        label, own = index % classes, 1000 * seed + index
        w, h = (12, 24) if label % 2 else (24, 12)
        x, y = rng.integers(size[0] - w), rng.integers(size[1] - h)
        inside = noise(1500, (w, h), 20_000, own)
        inside["x"] += x
        inside["y"] += y
        events = in_order(inside, noise(60, size, 20_000, own + 500)).astype(TONICS_DTYPE)
        events["t"][[0, -1]] = 0, 19_999
        boxes = torch.tensor([[x, y, x + w, y + h]])
        samples.append((events, {"boxes": boxes, "labels": torch.tensor([label])}))
    return samples


def specks(count, seed=0, size=(48, 32)):
    """Noise, and a dense speck whose events have the label 1. They are in no order of time."""
    rng, samples = np.random.default_rng(seed), []
    for index in range(count):
        speck = noise(200, (3, 3), 50_000, 1000 * seed + index)
        speck["x"] += rng.integers(size[0] - 3)
        speck["y"] += rng.integers(size[1] - 3)
        events = np.concatenate([noise(400, size, 50_000, 1000 * seed + index + 500), speck])
        order = rng.permutation(600)
        samples.append((events[order].astype(TONICS_DTYPE), (order >= 400).astype(int)))
    return samples


class Bars(tonic.Dataset):
    sensor_size = SIZE
    classes = ["left", "middle", "right"]

    def __init__(self, count=48, seed=0, transform=None):
        super().__init__("unused", transform=transform)
        self.data, self.targets = map(list, zip(*bars(count, seed), strict=True))

    def __getitem__(self, index):
        events = self.data[index]
        return self.transform(events) if self.transform else events, self.targets[index]

    def __len__(self):
        return len(self.data)


def lif():
    return neuron.LIFNode(surrogate_function=surrogate.ATan())


def jelly(step_mode, node=lif, votes=1):
    network = nn.Sequential(
        *(layer.Conv2d(2, 6, 3, padding=1), layer.BatchNorm2d(6), node(), layer.MaxPool2d(2)),
        *(layer.Flatten(), layer.Dropout(0.1), layer.Linear(6 * 4 * 6, CLASSES * votes), lif()),
        layer.VotingLayer(votes),
    )
    functional.set_step_mode(network, step_mode)
    return network


def jelly_fsn():
    network = jelly("m", FSNode)
    return nn.Sequential(*network[:-2])


class Looping(nn.Module):
    """As in snnTorch's tutorials."""

    def __init__(self, features=FEATURES, time_axis=0, leaky=snn.Leaky):
        super().__init__()
        self.hidden, self.last = nn.Linear(features, 24), nn.Linear(24, CLASSES)
        self.norm, self.time_axis = nn.BatchNorm1d(24), time_axis
        self.lif1, self.lif2 = leaky(beta=0.9), leaky(beta=0.9, output=True)

    def forward(self, x):
        mem1, mem2, spikes, potentials = self.lif1.init_leaky(), self.lif2.init_leaky(), [], []
        for step in x.unbind(self.time_axis):
            hidden, mem1 = self.lif1(self.norm(self.hidden(step.flatten(1))), mem1)
            spike, mem2 = self.lif2(self.last(hidden), mem2)
            spikes.append(spike)
            potentials.append(mem2)
        return torch.stack(spikes, self.time_axis), torch.stack(potentials, self.time_axis)


class Listing(Looping):
    def forward(self, x):
        return list(super().forward(x)[0])


def looping_few_spikes():
    return Looping(leaky=FewSpike)


def stepped(first=None):
    return nn.Sequential(
        *(nn.Flatten(), first or nn.Linear(FEATURES, 24), snn.Leaky(0.9, init_hidden=True)),
        *(nn.Linear(24, CLASSES), snn.Leaky(0.9, init_hidden=True, output=True)),
    )


def mlp(num_classes=CLASSES):
    return nn.Sequential(
        nn.Flatten(), nn.LazyLinear(24), crest.FSN(), nn.Dropout(0.1), nn.Linear(24, num_classes)
    )


def convnet(in_channels=3, num_classes=CLASSES):
    return nn.Sequential(
        *(nn.Conv2d(in_channels, 6, 3, padding=1), nn.BatchNorm2d(6), crest.FSN()),
        *(nn.AdaptiveAvgPool2d((1, 6)), nn.Flatten(), nn.Linear(36, num_classes)),
    )


def tied():
    network = nn.Sequential(
        *(nn.Flatten(), nn.Linear(3 * 8 * 12, 16), crest.FSN(), nn.Linear(16, 16), crest.FSN()),
        *(nn.Linear(16, 16), crest.FSN(), nn.Linear(16, CLASSES)),
    )
    network[5].weight = network[3].weight
    return network


def one_head_detector(in_channels=3, num_classes=2):
    layers = []
    for before, after, stride in ((in_channels, 8, 2), (8, 16, 2), (16, 24, 2), (24, 24, 1)):
        layers += [nn.Conv2d(before, after, 3, stride, 1), nn.BatchNorm2d(after), crest.FSN()]
    return nn.Sequential(*layers, nn.Conv2d(24, 3 * (5 + num_classes), 1))


def pixel_segmenter(in_channels=3):
    return nn.Sequential(
        nn.Conv2d(in_channels, 8, 3, padding=1), nn.BatchNorm2d(8), crest.FSN(), nn.Conv2d(8, 1, 1)
    )


def event_segmenter():
    return nn.Sequential(nn.LazyLinear(16), nn.BatchNorm1d(16), crest.FSN(), nn.Linear(16, 1))


def refusal(call, *arguments, **options):
    """The one line that the call is refused with."""
    try:
        call(*arguments, **options)
    except crest.errors.InputError as error:
        message = str(error)
    else:
        raise AssertionError("it was not refused")
    assert "\n" not in message
    return message


def round_trip(model, build, test, folder, least=0.9, **loading):
    """The model from its file, which scores and predicts as the model does."""
    crest.save(model, folder / "model.safetensors")
    loaded = crest.load(folder / "model.safetensors", model=build and build(), **loading)
    scores = crest.evaluate(loaded, test)
    assert scores == crest.evaluate(model, test)
    assert scores["accuracy"] >= least
    return loaded


def assert_predicts_by(model, scores_of, samples):
    """``scores_of(events)`` is a hand-written pass of one sample."""
    for events, _ in samples:
        (row,) = crest.predict(model, events)
        with torch.no_grad():
            shares = scores_of(events).softmax(-1).ravel()
        assert row["class_id"] == shares.argmax()
        np.testing.assert_allclose(row["class_confidence"], shares.max(), rtol=1e-4)
