import pytest
import torch

from crest_plugin.datasets import MovingShapes
from crest_plugin.training.recipe import BUNDLED, read_recipe
from crest_plugin.workflows.fit import card_for


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    text = (BUNDLED / "ncars-quick.toml").read_text()
    (tmp_path / "mine.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_recipe(str(tmp_path / "mine.toml")) == read_recipe("ncars-quick")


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
        ("model.neuron=if", "'fsn'"),
        ("model.learn_alpha=no", "learn_alpha"),
        ("model.frame_per_step=true", "frame_per_step"),
        ("augment.drop=1", "augment.drop"),
        ("precision=half", "precision"),
        ("mestor.bins=3", "bins"),
    ],
)
def test_mistakes_are_named(override, message):
    with pytest.raises(ValueError, match=message):
        card_for(read_recipe("ncars-quick", [override]), MovingShapes(4))


@pytest.mark.parametrize("path", sorted(BUNDLED.glob("ncars*.toml")), ids=lambda path: path.stem)
def test_the_network_fits_the_recipes_frames(path):
    dataset = MovingShapes(4)
    model = card_for(read_recipe(path.stem), dataset).build().eval()
    assert model(torch.from_numpy(model.transform(dataset[0][0]))[None]).shape == (1, 4)


def test_a_recipe_can_ask_for_each_samples_own_extent():
    sizes = [
        card_for(read_recipe("ncars-quick", changes), MovingShapes(4)).mestor["sensor_size"]
        for changes in ([], ["mestor.sensor_size=own"], ["mestor.sensor_size=[40, 50]"])
    ]
    assert sizes == [(32, 32, 2), None, (40, 50)]
