"""Model files that were damaged or edited: each is refused by name, or works as it did."""

import json

import numpy as np
import onnx
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

import crest_plugin as crest
from crest_plugin.errors import InputError
from crest_plugin.export import export
from crest_plugin.storage.card import card_of
from crest_plugin.training.recipe import Recipe
from tests.recordings import noise, write_evuav

EVENTS = noise(300, (24, 20), 100_000)
RECIPES = {
    "classifier": {"model": {"name": "convnet", "widths": [4, 8]}},
    "detector": {
        "model": {"name": "yolo-convnet", "widths": [4], "levels": [2], "coarsest": 2, "neck": 4},
        "mestor": {"output_size": [26, 34]},
    },
    "segmenter": {"model": {"name": "perceptron", "widths": [4]}, "features": {"counts": False}},
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A folder with a file for each of ``RECIPES``, and the classifier in ONNX."""
    folder = tmp_path_factory.mktemp("models")
    for seed, split in enumerate(["train", "train", "val"]):
        write_evuav(folder / split / f"{seed}.npz", seed, span=100_000)
    samples = [(noise(300, (24, 20), 100_000, seed), seed % 2) for seed in range(20)]
    for name, settings in RECIPES.items():
        recipe = Recipe(dataset="evuav", epochs=1, **settings)
        model = crest.fit(None, samples if name == "classifier" else folder, recipe=recipe)
        crest.save(model, folder / f"{name}.safetensors")
    export(crest.load(folder / "classifier.safetensors"), folder / "classifier.onnx")
    return folder


def parts_of(path):
    """The weights, and the card without its own checksum, as files of format 1 are."""
    with safe_open(path, "pt") as file:
        card = json.loads(file.metadata()["crest_plugin"])
        weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    del card["card_checksum"]
    return weights, card


def write_changed(path, weights, card, dotted, value):
    """``...`` deletes the key."""
    table = card = json.loads(json.dumps(card))
    *tables, key = dotted.split(".")
    for name in tables:
        table = table[name]
    table[key] = value
    if value is ...:
        del table[key]
    save_file(weights, path, {"crest_plugin": json.dumps(card)})


@pytest.mark.parametrize("name", ["classifier.safetensors", "classifier.onnx"])
def test_no_damage_changes_a_model_in_silence(saved, tmp_path, name):
    sound, path, rng = (saved / name).read_bytes(), tmp_path / name, np.random.default_rng(0)
    model, frames, refusals = crest.load(saved / name), torch.rand(2, 3, 20, 24), []
    for place in rng.integers(len(sound), size=150).tolist():
        flipped = bytes([sound[place] ^ 1 << rng.integers(8)])
        for content in (
            sound[:place] + flipped + sound[place + 1 :],
            (sound[:place] + bytes(512) + sound[place + 512 :])[: len(sound)],
            sound[:place],
        ):
            path.write_bytes(content)
            try:
                loaded = crest.load(path)
            except InputError as error:
                refusals.append((str(error), len(content)))
            else:
                assert card_of(loaded) == card_of(model)
                assert torch.equal(loaded(frames), model(frames))
    assert len(refusals) > 420
    assert all(str(path) in message for message, _ in refusals)
    assert all(size < len(sound) for message, size in refusals if "cut short" in message)


def test_one_changed_digit_of_a_card_is_noticed(saved, tmp_path):
    content = (saved / "classifier.safetensors").read_bytes()
    changed = content.replace(b'n_time_bins\\": 10', b'n_time_bins\\": 11')
    (tmp_path / "model.safetensors").write_bytes(changed)
    with pytest.raises(InputError, match="card was damaged or edited"):
        crest.load(tmp_path)


def test_an_export_is_valid_onnx_and_is_refused_once_a_weight_is_edited(saved, tmp_path):
    graph = onnx.load(saved / "classifier.onnx")
    onnx.save(graph, tmp_path / "a.onnx")
    assert crest.load(tmp_path / "a.onnx").classes == ["0", "1"]
    largest = max(graph.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    largest.raw_data = bytes(len(largest.raw_data))
    onnx.save(graph, tmp_path / "a.onnx")
    with pytest.raises(InputError, match="checksum"):
        crest.load(tmp_path / "a.onnx")


@pytest.mark.parametrize(
    ("name", "key", "value", "message"),
    [
        ("classifier", "network.widths", [8000] * 8, "parameters, past the limit"),
        ("classifier", "network.widths", [8] * 100_000, "100,000 entries"),
        ("classifier", "network.widths", [400, 800], r"the network's is \[400"),
        ("classifier", "network.steps", 1_000_000, "steps must be"),
        ("classifier", "mestor.output_size", 5000, "lower output_size"),
        ("classifier", "mestor.polarity_bins", 2, "gives 7 channels"),
        ("classifier", "classes", ["only"], "2 classes, but it names 1"),
        ("classifier", "classes", ["a", "b", "c"], "2 classes, but it names 3"),
        ("classifier", "feeding.repeats", 10**12, "repeats must be"),
        ("classifier", "network.name", "os:system", "a file holds no code"),
        ("detector", "prediction.period", ..., "period must be"),
        ("detector", "prediction.confidence", ..., "confidence must be"),
        ("detector", "classes", [], "names 0"),
        ("segmenter", "features.counts", True, "gives 45 channels"),
        ("segmenter", "features.sensor_size", [10**6, 10**6], "past the limit"),
    ],
)
def test_a_card_that_cannot_work_is_refused(saved, tmp_path, name, key, value, message):
    path = tmp_path / "a.safetensors"
    write_changed(path, *parts_of(saved / f"{name}.safetensors"), key, value)
    with pytest.raises(InputError, match=rf"a\.safetensors: .*{message}"):
        crest.load(path)


@pytest.mark.parametrize("name", RECIPES)
def test_no_value_of_any_key_ends_in_another_error(saved, tmp_path, name):
    weights, card = parts_of(saved / f"{name}.safetensors")
    tables = [key for key in card if isinstance(card[key], dict) and key != "neurons"]
    keys = [*card, *(f"{table}.{key}" for table in tables for key in card[table])]
    path, refused = tmp_path / "a.safetensors", 0
    for key in keys:
        for value in (..., None, 10**12, -1, "x", [8] * 1000, True):
            write_changed(path, weights, card, key, value)
            try:
                crest.predict(path, EVENTS)
            except InputError:
                refused += 1
    assert refused > 4 * len(keys)
