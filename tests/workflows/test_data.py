"""Users' data sets and transforms."""

import numpy as np
import pytest
import tonic
import torch
from tonic import transforms
from torch.utils.data import ConcatDataset, DataLoader, Subset, TensorDataset, random_split
from torchvision.datasets import DatasetFolder

import crest_plugin as crest
from tests.recordings import noise
from tests.workflows import toys
from tests.workflows.toys import (
    QUICKLY,
    SIZE,
    Bars,
    assert_predicts_by,
    bars,
    refusal,
    round_trip,
    to_frame,
)

TRAIN, TEST = bars(48), bars(12, seed=1)


class Mirror:
    """Applied twice or not at all, it swaps the first class with the last."""

    def __call__(self, events):
        events = events.copy()
        events["x"] = SIZE[0] - 1 - events["x"]
        return events


class Own(torch.utils.data.Dataset):
    def __init__(self, samples, transform, gain=1):
        self.samples, self.transform, self.gain = samples, transform, gain

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        events, label = self.samples[index]
        return torch.from_numpy(self.transform(events)).float() * self.gain, torch.tensor(label)


def mirrored_frames():
    return transforms.Compose([Mirror(), to_frame()])


def by_hand(model, transform):
    return lambda events: model(torch.as_tensor(transform(events)).float()[None])


def files(seed, folder):
    for index, (events, label) in enumerate(bars(48, seed)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        np.save(folder / str(label) / f"{index}.npy", events)
    return DatasetFolder(folder, np.load, (".npy",), mirrored_frames())


# Each gives a data set of a seed, and the transform that fit needs beside it.
DATA = {
    "list": lambda seed, _: (bars(48, seed), mirrored_frames()),
    "bare": lambda seed, _: (Bars(48, seed), mirrored_frames()),
    "own transform": lambda seed, _: (Bars(48, seed, mirrored_frames()), None),
    "the same twice": lambda seed, _: (Bars(48, seed, mirrored_frames()), mirrored_frames()),
    "half of it": lambda seed, _: (Bars(48, seed, Mirror()), to_frame()),
    "split": lambda seed, _: (random_split(Bars(60, seed, Mirror()), [48, 12])[0], to_frame()),
    "joined": lambda seed, _: (
        ConcatDataset([Bars(24, 2 * seed + n, mirrored_frames()) for n in (2, 3)]),
        None,
    ),
    "cached events": lambda seed, _: (
        tonic.MemoryCachedDataset(Bars(48, seed, Mirror())),
        to_frame(),
    ),
    "cached frames": lambda seed, folder: (
        tonic.DiskCachedDataset(Bars(48, seed, mirrored_frames()), str(folder), torch.from_numpy),
        None,
    ),
    "own class": lambda seed, _: (Own(bars(48, seed), mirrored_frames()), None),
    "torchvision's": lambda seed, folder: (files(seed, folder), None),
}


@pytest.mark.parametrize("name", DATA)
def test_each_step_is_applied_once_in_training_scoring_and_prediction(name, tmp_path):
    train, transform = DATA[name](0, tmp_path / "train")
    test, _ = DATA[name](1, tmp_path / "test")
    before = np.asarray(train[0][0]).copy()
    model = crest.fit(toys.mlp(), train, transform, **QUICKLY | {"epochs": 2})
    assert np.array_equal(train[0][0], before)
    loaded = round_trip(model, toys.mlp, test, tmp_path, transform=mirrored_frames())
    assert crest.evaluate(loaded, TEST)["accuracy"] == 1
    assert_predicts_by(loaded, by_hand(model, mirrored_frames()), TEST[:3])


def narrow(transform):
    return transforms.Compose([transforms.Downsample(spatial_factor=0.5), transform])


@pytest.mark.parametrize(
    "transform",
    [
        transforms.ToVoxelGrid(SIZE, 3),
        transforms.ToTimesurface(SIZE, dt=6000, tau=5000),
        transforms.ToImage(SIZE),
        transforms.Compose([transforms.Denoise(5000), narrow(to_frame((6, 4, 2)))]),
        narrow(crest.MESTOR((6, 4))),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_tonics_representations_are_saved_with_the_model(transform, tmp_path):
    model = crest.fit(toys.mlp(), TRAIN, transform, **QUICKLY)
    loaded = round_trip(model, toys.mlp, TEST, tmp_path)
    assert_predicts_by(loaded, by_hand(model, lambda events: transform(events.copy())), TEST[:3])
    np.save(tmp_path / "events.npy", TEST[0][0])
    assert crest.predict(loaded, tmp_path / "events.npy") == crest.predict(model, TEST[0][0])


@pytest.mark.parametrize("polarities", [[False, True], [-1, 1]])
def test_prediction_gives_the_transform_the_polarities_of_training(polarities):
    def recoded(events):
        columns = [events["x"], events["y"], events["t"], np.take(polarities, events["p"])]
        return np.rec.fromarrays(columns, names="x,y,t,p").view(np.ndarray)

    def transform(events):
        return np.bincount(events["x"], events["p"] + 0.5 * (events["p"].dtype == bool), 12) / 30

    train = [(recoded(events), label) for events, label in TRAIN]
    model = crest.fit(toys.mlp(), train, transform, **QUICKLY | {"epochs": 1})
    assert_predicts_by(model, by_hand(model, transform), train[:2])


@pytest.mark.parametrize("network", ["convnet", "looping"])
def test_recordings_of_any_length_give_frames_that_the_network_takes(network, tmp_path):
    def span(index):
        return 29_000 if index == 2 else 12_000 + 3000 * (index % 4)  # one far longer than the rest

    build = toys.Looping if network == "looping" else None
    train, transform = bars(48, span=span), transforms.ToFrame(SIZE, time_window=4000)
    given = build() if build else {"name": "convnet", "widths": [8, 16]}
    model = crest.fit(given, train, transform, **QUICKLY | {"epochs": 6})
    test = bars(12, seed=1, span=span)
    loaded = round_trip(model, build, test, tmp_path, least=0.9 if build else 0)
    predicted = [crest.predict(loaded, events)["class_id"].item() for events, _ in test]
    confusion = np.zeros((3, 3), int)
    np.add.at(confusion, ([label for _, label in test], predicted), 1)
    assert crest.evaluate(loaded, test)["confusion"] == confusion.tolist()


def test_augmentation_is_drawn_anew_in_each_epoch_and_left_out_afterwards(tmp_path):
    drop = transforms.Compose([transforms.DropEvent(p=0.5), to_frame()])
    network, seen = toys.mlp(), []
    network.register_forward_pre_hook(
        lambda module, inputs: (
            seen.extend(inputs[0].flatten(1).tolist()) if module.training else None
        )
    )
    model = crest.fit(network, Bars(transform=drop), **QUICKLY, validation_share=0)
    assert len(set(map(tuple, seen))) == len(seen) == 4 * 48
    with pytest.warns(UserWarning, match="leaves out the data set's DropEvent"):
        loaded = round_trip(model, toys.mlp, Bars(12, 1, drop), tmp_path)
    assert loaded.transform == to_frame()


def test_a_step_of_ones_own_must_be_given_again_after_loading(tmp_path):
    def transform():
        return transforms.Compose([to_frame(), lambda frames: frames.clip(0, 1)])

    model = crest.fit(toys.mlp(), TRAIN, transform(), **QUICKLY)
    loaded = round_trip(model, toys.mlp, Bars(12, 1, transform()), tmp_path)
    assert "transform=" in refusal(crest.predict, loaded, TEST[0][0])
    loaded = round_trip(model, toys.mlp, TEST, tmp_path, transform=transform())
    assert_predicts_by(loaded, by_hand(model, transform()), TEST[:2])


def test_frames_are_trained_on_as_they_are():
    frames = torch.from_numpy(np.stack([to_frame()(events) for events, _ in TRAIN]))
    tensors = TensorDataset(frames, torch.tensor([label for _, label in TRAIN]))
    model = crest.fit(toys.Looping(), tensors, to_frame(), **QUICKLY)
    assert crest.evaluate(model, tensors)["split"] == "train"
    assert crest.evaluate(model, TEST)["accuracy"] == 1
    assert "would go unused" in refusal(crest.fit, toys.mlp(), tensors, lambda frame: frame / 9)


def test_a_data_set_that_does_more_than_its_transform_leaves_the_model_none():
    model = crest.fit(toys.mlp(), Own(TRAIN, to_frame(), gain=-1), **QUICKLY)
    assert crest.evaluate(model, Own(TEST, to_frame(), gain=-1))["accuracy"] == 1
    assert "transform=" in refusal(crest.predict, model, TEST[0][0])


def sounds(count, seed, time_type):
    """In SHD's layout: no y, and every p is 1."""
    samples = []
    for index in range(count):
        events = noise(200, (10, 1), 500_000, 1000 * seed + index)
        sound = np.ones(200, [("t", time_type), ("x", int), ("p", int)])
        sound["t"] = events["t"] / 1e6 if time_type is float else events["t"]
        sound["x"] = events["x"] + 10 * (index % 3)
        samples.append((sound, index % 3))
    return samples


@pytest.mark.parametrize(
    ("transform", "time_type", "features"),
    [
        (transforms.ToFrame((30, 1, 1), n_time_bins=5), int, 30),
        (transforms.ToFrame((30, 1, 1), time_window=0.1), float, 30),
        (crest.MESTOR((30, 1, 1)), int, 90),
        (None, int, 90),
    ],
)
def test_sound_is_classified(transform, time_type, features, tmp_path):
    test = sounds(6, 1, time_type)
    model = crest.fit(toys.Looping(features), sounds(48, 0, time_type), transform, **QUICKLY)
    loaded = round_trip(model, lambda: toys.Looping(features), test, tmp_path)
    assert [crest.predict(loaded, events)["class_id"].item() for events, _ in test] == [0, 1, 2] * 2


def test_classes_are_matched_by_name_or_else_by_number():
    names = ["10", "9", "8"]
    named = [(events, names[label]) for events, label in TRAIN]
    model = crest.fit(toys.mlp(), named, to_frame(), **QUICKLY)
    assert model.classes == ["10", "8", "9"]
    some = [(events, names[label]) for events, label in TEST if label]
    assert crest.evaluate(model, some)["class_accuracy"] == {"8": 1, "9": 1}
    assert "'7'" in refusal(crest.evaluate, model, [(TEST[0][0], "7")])
    model.classes = ["2", "0", "1"]  # a number is a place, whatever the names
    assert crest.evaluate(model, [(TEST[0][0], 0)])["accuracy"] == 1

    numbered = crest.fit(toys.mlp(), TRAIN, to_frame(), **QUICKLY)
    assert crest.evaluate(numbered, Subset(Bars(12, 1), [1, 2, 5]))["accuracy"] == 1
    one_hot = [(events, np.eye(3)[label]) for events, label in TEST]
    assert crest.evaluate(numbered, one_hot) == crest.evaluate(numbered, TEST)
    assert "'b'" in refusal(crest.evaluate, numbered, [(TEST[1][0], "b"), (TEST[2][0], "c")])


@pytest.mark.parametrize(
    ("dataset", "transform", "words"),
    [
        (DataLoader(TRAIN), None, "loader.dataset"),
        (iter(TRAIN), None, "no data set"),
        ([], None, "no samples"),
        ([events for events, _ in TRAIN], None, "no pair"),
        ([(np.zeros((50, 4)), 0)], None, "without names"),
        ([(events, label - 1) for events, label in TRAIN], None, "from 0"),
        ([(events, 0.5) for events, _ in TRAIN], None, "suits no task"),
        (TRAIN, transforms.Denoise(100), "gives events"),
        (TRAIN, to_frame((5, 5, 2)), "sensor_size"),
        (TRAIN, transforms.ToFrame, "ToFrame"),
        (Bars(transform=to_frame()), crest.MESTOR(SIZE), "omit one"),
        (tonic.MemoryCachedDataset(Bars(transform=to_frame())), crest.MESTOR(SIZE), "omit one"),
    ],
)
def test_wrong_data_is_refused_in_a_line(dataset, transform, words):
    assert words in refusal(crest.fit, toys.mlp(), dataset, transform)


def test_other_samples_with_the_same_labels_are_a_test():
    from crest_plugin.datasets import MovingShapes

    model = crest.fit({"name": "convnet", "widths": [4]}, MovingShapes(8), epochs=1, verbose=False)
    splits = [crest.evaluate(model, MovingShapes(8, split))["split"] for split in ("train", "test")]
    assert splits == ["train", "test"]
