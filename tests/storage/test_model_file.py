import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch.utils.data import default_collate

import crest_plugin as crest
from crest_plugin.datasets import NCARS
from crest_plugin.export import export
from crest_plugin.storage.model_file import BUNDLED
from crest_plugin.tasks.networks import arguments_of
from crest_plugin.training.recipe import read_recipe

SCORES_OF_FORMAT_1 = [0.1373641, -0.2273702, 0.1001029, -0.2423943]
NETWORK = {"name": "convnet", "widths": [4, 8], "learn_alpha": True, "num_classes": 2}


def small_model():
    transform = crest.MESTOR(None, 3, output_size=16)
    network = crest.create_model(**NETWORK)
    return crest.TrainedModel(network, "classification", transform, ["background", "cars"])


def test_a_saved_model_comes_back_whole(tmp_path):
    model, frames = small_model().to(memory_format=torch.channels_last), torch.rand(4, 3, 16, 16)
    model.head.neuron.log_gain.data.fill_(-1.0)
    model(frames)
    crest.save(model, tmp_path / "model.safetensors")
    loaded = crest.load(tmp_path)
    torch.testing.assert_close(loaded(frames), model.eval()(frames))
    assert loaded.transform == crest.MESTOR(None, 3, output_size=16)
    assert loaded.classes == ["background", "cars"]


@pytest.mark.parametrize(("write", "name"), [(crest.save, "b.safetensors"), (export, "b.onnx")])
def test_what_is_changed_on_a_loaded_model_is_written(tmp_path, write, name):
    crest.save(small_model(), tmp_path / "a.safetensors")
    model = crest.load(tmp_path / "a.safetensors")
    model.classes = ["road", "van"]
    model.classes[1] = "lorry"
    model.transform = replace(model.transform, n_time_bins=7, output_size=12)
    model.prediction["period"] = 40_000
    write(model, tmp_path / name)
    loaded = crest.load(tmp_path / name)
    assert (loaded.classes, loaded.prediction) == (["road", "lorry"], {"period": 40_000})
    assert loaded.transform == crest.MESTOR(None, 7, output_size=12)
    assert loaded(torch.rand(1, 3, 12, 12)).shape == (1, 2)

    model.transform = replace(model.transform, polarity_bins=1)
    with pytest.raises(ValueError, match="gives 5 channels, and the network takes 3"):
        write(model, tmp_path / name)
    with pytest.raises(ValueError, match="needs 2 class names"):
        model.classes = ["road"]


def test_a_detectors_changed_settings_are_saved(tmp_path):
    model = crest.load("evuav-boxes")
    model.nms_iou, model.prediction["confidence"] = 0.7, 0.125
    crest.save(model, tmp_path / "a.safetensors")
    loaded = crest.load(tmp_path / "a.safetensors")
    assert (loaded.nms_iou, loaded.prediction["confidence"]) == (0.7, 0.125)


def test_bad_model_files_are_explained(tmp_path):
    path = tmp_path / "model.safetensors"
    with pytest.raises(FileNotFoundError, match="no model"):
        crest.load(path)
    crest.save(small_model(), path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="cut short"):
        crest.load(path)
    save_file({}, path)
    with pytest.raises(ValueError, match="has no card"):
        crest.load(path)
    save_file({}, path, {"crest_plugin": json.dumps({"format_version": 3})})
    with pytest.raises(ValueError, match="upgrade"):
        crest.load(path)


def test_a_file_of_format_1_gives_the_scores_that_it_gave_when_saved():
    model = crest.load(Path(__file__).parent / "format-1.safetensors")
    frames = torch.linspace(0, 1, 2 * 3 * 8 * 8).view(2, 3, 8, 8)
    assert model(frames).flatten().tolist() == pytest.approx(SCORES_OF_FORMAT_1, abs=1e-6)


def test_a_run_folder_with_a_bundled_name_is_not_guessed_at(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ncars").mkdir()
    assert crest.load("ncars").classes == ["background", "cars"]
    crest.save(small_model(), tmp_path / "ncars/model.safetensors")
    with pytest.raises(ValueError, match=r"write \./ncars"):
        crest.load("ncars")
    assert arguments_of(crest.load("./ncars").network) == NETWORK


@pytest.mark.parametrize("name", ["ncars", "evuav", "evuav-boxes"])
def test_a_bundled_model_is_small_and_is_its_recipes(name):
    assert (BUNDLED / f"{name}.safetensors").stat().st_size <= 4_000_000
    model, recipe = crest.load(name), read_recipe(name)
    assert arguments_of(model.network).items() >= recipe.model.items()
    settings = recipe.mestor | recipe.features
    assert model.transform == type(model.transform)(model.transform.sensor_size, **settings)


@pytest.mark.parametrize(("name", "key"), [("evuav", "iou"), ("evuav-boxes", "map50")])
def test_the_bundled_models_find_real_drones(real_data, tmp_path, name, key):
    table = np.load(real_data / "ev-uav/val/val_020.npz")["ev"]
    (tmp_path / "val").mkdir()
    np.savez(tmp_path / "val/a.npz", ev=table[table["t"] < (8000 if name == "evuav" else 1000)])
    scores = crest.evaluate(name, tmp_path, spiking=True, split="val")
    assert min(scores[key], scores["pd"]) > 0.7


def test_the_bundled_model_tells_real_cars_from_background(real_data):
    model = crest.load("ncars")
    dataset = NCARS(real_data / "n-cars", "train", transform=model.transform)
    frames, labels = default_collate([dataset[index] for index in range(0, len(dataset), 150)])
    with crest.spiking(model):
        assert (model(frames).argmax(1) == labels).float().mean() > 0.95
    assert crest.profile(model, frames).energy_mj < 0.04


def test_classes_change_in_number_only_with_the_last_layer():
    model = crest.load("ncars")
    with pytest.raises(ValueError, match="needs 2 class names"):
        model.classes = list("abc")
    model.head.conv = torch.nn.Conv2d(model.head.conv.in_channels, 3, 1)
    model.classes = list("abc")
    assert model.classes == ["a", "b", "c"]
