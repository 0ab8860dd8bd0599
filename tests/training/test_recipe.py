from unittest.mock import patch

import pytest
import torch

import crest_plugin as crest
from crest_plugin.datasets import MovingShapes
from crest_plugin.errors import InputError
from crest_plugin.training.recipe import BUNDLED, Augmentation, Recipe, read_recipe


def untrained(recipe):
    """The model that the recipe gives for simulated events, stopped before its first step."""
    with patch("crest_plugin.workflows.fit.run_epochs", return_value=[]):
        return crest.fit(None, MovingShapes(8), recipe=recipe, validation=MovingShapes(4, "test"))


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    text = (BUNDLED / "ncars-quick.toml").read_text()
    (tmp_path / "mine.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_recipe(str(tmp_path / "mine.toml")) == read_recipe("ncars-quick")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "has no settings"),
        (b"# epochs = 3\n", "has no settings"),
        ("epochs = 3".encode("utf-16"), "not TOML in UTF-8"),
        (b"learning_rate = 0,004", "line 1"),
        (b"epochs = 3\nepochs = 4\n", "line 2"),
        (b"[augment]\nflip = true\nepochs = 3", "augment.epochs: no such key"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(tmp_path, content, message):
    (tmp_path / "mine.toml").write_bytes(content)
    with pytest.raises(InputError, match=rf"mine\.toml.*{message}"):
        read_recipe(str(tmp_path / "mine.toml"))


def test_overrides():
    recipe = read_recipe("ncars-quick", ["epochs=3", "model.neuron=lif", "model.widths = [4, 8]"])
    assert (recipe.epochs, recipe.model["neuron"], recipe.model["widths"]) == (3, "lif", [4, 8])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("epoch=3", "epoch: no such key .*epochs"),
        ("augment.flips=true", "flips: no such key .*flip"),
        ("epochs=0", "epochs"),
        ("learning_rate=nan", "learning_rate"),
        ("epochs", "KEY=VALUE"),
        ("format_version=2", "format_version"),
        ("model.width=3", "width"),
        ("model.steps=0", "steps"),
        ("model={}", "the model's name"),
        ("model.neuron=if", "'fsn'"),
        ("model.learn_alpha=no", "learn_alpha"),
        ("model.frame_per_step=true", "frame_per_step"),
        ("augment.drop=1", "augment.drop"),
        ("precision=half", "precision"),
        ("mestor.bins=3", "bins"),
        ("data.transform=ToFrame", r"use \[transform\]"),
        (f"model.widths={[8000] * 8}", "parameters, past the limit"),
        pytest.param(f"model.widths={[8] * 100_000}", "100,000 entries", id="100,000 widths"),
        ("model.steps=1000000", "steps must be"),
        ("mestor.output_size=5000", "lower output_size"),
        ("mestor.polarity_bins=1000000", "polarity_bins must be"),
        ("mestor.sensor_size=[100000,100000]", "past the limit"),
        ("augment.noise=1e9", "augment.noise"),
        ("augment.crop_size=100000", "augment.crop_size"),
    ],
)
def test_mistakes_are_named(override, message):
    with pytest.raises(InputError, match=message):
        untrained(read_recipe("ncars-quick", [override]))


@pytest.mark.parametrize("path", sorted(BUNDLED.glob("ncars*.toml")), ids=lambda path: path.stem)
def test_the_network_fits_the_recipes_frames(path):
    dataset = MovingShapes(4)
    model = untrained(read_recipe(path.stem))
    assert model(torch.from_numpy(model.transform(dataset[0][0]))[None]).shape == (1, 4)


def test_no_value_of_any_key_ends_in_another_error(toy_ncars):
    keys = [*Recipe.model_fields, *(f"augment.{key}" for key in Augmentation.model_fields)]
    keys += [f"mestor.{key}" for key in vars(crest.MESTOR(None))]
    keys += [f"model.{key}" for key in ("name", "widths", "steps", "neuron", "num_classes")]
    keys += [f"data.{key}" for key in ("columns", "time_unit", "orientation", "transform")]
    small = ["dataset=folder", "epochs=1", "model.widths=[4]", "mestor.output_size=8"]
    accepted = set()
    for key in keys:
        for value in ("1_000_000_000_000", "-1", "inf", "x", "[[8, 8], 8]", "{a = 1}"):
            try:
                crest.fit(
                    None, toy_ncars, recipe=read_recipe("ncars-quick", [*small, f"{key}={value}"])
                )
            except InputError:
                continue
            accepted.add(key)
    harmless = {"batch_size", "frozen_norm_epochs", "mestor.duration", "mestor.exponent"}
    harmless.add("mestor.time_window")  # a huge one gives one frame
    assert accepted - {"learning_rate", "weight_decay"} == harmless


def test_a_recipe_can_ask_for_each_samples_own_extent():
    sizes = [
        untrained(read_recipe("ncars-quick", changes)).transform.sensor_size
        for changes in ([], ["mestor.sensor_size=own"], ["mestor.sensor_size=[40, 50]"])
    ]
    assert sizes == [(32, 32, 2), None, (40, 50)]
