import json

import pytest
import torch
from safetensors.torch import save_file

import crest_plugin as crest
from crest_plugin.models.model_file import Card, save

CARD = Card(
    network={"name": "convnet", "widths": [4, 8], "learn_alpha": True, "num_classes": 2},
    mestor={"sensor_size": None, "output_size": [16, 16], "n_time_bins": 3},
    classes=["background", "cars"],
    dataset="ncars",
    validation_share=0.1,
)


def test_a_saved_model_comes_back_whole(tmp_path):
    model, frames = CARD.build().to(memory_format=torch.channels_last), torch.rand(4, 3, 16, 16)
    model.head.neuron.log_gain.data.fill_(-1.0)
    model(frames)
    save(model, CARD, tmp_path / "model.safetensors")
    loaded = crest.load(tmp_path)
    torch.testing.assert_close(loaded(frames), model.eval()(frames))
    assert loaded.transform == crest.MESTOR(None, 3, output_size=16)
    assert loaded.classes == CARD.classes


def test_bad_model_files_are_explained(tmp_path):
    path = tmp_path / "model.safetensors"
    with pytest.raises(FileNotFoundError, match="no model"):
        crest.load(path)
    save(CARD.build(), CARD, path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="damaged"):
        crest.load(path)
    save_file({}, path)
    with pytest.raises(ValueError, match="not a model from"):
        crest.load(path)
    save_file({}, path, {"crest_plugin": json.dumps({"format_version": 2})})
    with pytest.raises(ValueError, match="upgrade"):
        crest.load(path)
