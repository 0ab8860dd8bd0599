import json

import pytest
import torch
from safetensors.torch import save_file
from spikingjelly.activation_based import functional, layer

import crest_plugin as crest
from crest_plugin.models import neurons
from crest_plugin.models.model_file import Card, save
from crest_plugin.models.table import MODELS

CARD = Card(
    network={"name": "convnet", "widths": [4, 8], "learn_alpha": True, "num_classes": 2},
    mestor={"sensor_size": None, "output_size": [16, 16], "n_time_bins": 3},
    classes=["background", "cars"],
    dataset="ncars",
    validation_share=0.1,
)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("neuron", neurons.NAMES)
def test_one_state_dict_serves_every_neuron(name, neuron):
    model = crest.create_model(name, neuron=neuron, num_classes=3)
    model.load_state_dict(crest.create_model(name, num_classes=3).state_dict())
    scores = model(torch.rand(4, 3, 40, 33))
    scores.square().sum().backward()
    assert scores.shape == (4, 3)
    assert all(parameter.grad.any() for parameter in model.parameters())


@pytest.mark.parametrize("name", MODELS)
def test_every_layer_is_fed_spikes(name):
    assert crest.profile(crest.create_model(name), torch.rand(2, 3, 32, 32)).macs == 0


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_the_lif_twin_is_spikingjellys_multi_step_network(layout):
    model = crest.create_model("convnet", neuron="lif", widths=[4, 8]).double()
    frames = torch.rand(3, 3, 16, 16, dtype=torch.float64)
    (block,) = model.blocks
    native = torch.nn.Sequential(
        layer.SeqToANNContainer(model.stem),
        block.neuron.node,
        layer.SeqToANNContainer(block.conv, block.norm),
        model.head.neuron.node,
        layer.SeqToANNContainer(model.head.conv),
    )
    expected = native(frames.repeat(5, 1, 1, 1, 1)).mean((0, 3, 4))
    functional.reset_net(native)
    torch.testing.assert_close(model.to(memory_format=layout)(frames), expected)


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
