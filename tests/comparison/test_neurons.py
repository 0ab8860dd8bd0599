"""The baselines in our own networks are the hosts' neurons, with the settings that were asked."""

import pytest
import snntorch
import torch
from spikingjelly.activation_based import neuron

import crest_plugin as crest
from tests.workflows.toys import refusal

HOSTS = {
    "lif": lambda: neuron.LIFNode(4.0, decay_input=False, v_threshold=0.3),
    "plif": lambda: neuron.ParametricLIFNode(4.0, decay_input=False, v_threshold=0.3),
    "leaky": lambda: snntorch.Leaky(0.75, threshold=0.3, init_hidden=True),
}


@pytest.mark.parametrize("name", HOSTS)
def test_a_network_gives_what_a_loop_over_the_hosts_neuron_gives(name, tmp_path):
    options = {"neuron": name, "steps": 4, "tau": 4, "threshold": 0.3, "input_steps": 2}
    model, frames = crest.create_model("convnet", widths=[6], **options), torch.rand(5, 3, 8, 8)
    model(frames)  # which must leave nothing behind
    host, model = HOSTS[name](), model.eval()
    currents = model.stem.norm(model.stem.conv((frames * 4).floor() / 4))
    spikes = torch.stack([host(currents) for _ in range(4)])
    assert 0 < spikes.mean() < 0.5
    expected = model.head.conv(spikes.mean(0)).mean((2, 3))
    torch.testing.assert_close(model(frames), expected)
    crest.save(model, tmp_path / "model.safetensors")
    torch.testing.assert_close(crest.load(tmp_path / "model.safetensors")(frames), expected)


def test_fsn_bps_gradient_does_not_grow_with_depth():
    def growth(**options):
        model = crest.create_model("convnet", widths=[8] * 20, neuron="fsn-bp", **options)
        model(torch.rand(8, 3, 16, 16)).square().sum().backward()
        return model.stem.conv.weight.grad.norm() / model.blocks[-1].conv.weight.grad.norm()

    assert growth() < 100 < growth(half_width=0.5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"threshold": 0.5}, "'fsn' has no threshold"),
        ({"neuron": "lif", "tau": 1}, "tau must be above 1"),
        ({"neuron": "lif", "tau": 2, "decay": 0.5}, "omit tau"),
        ({"neuron": "ilif", "threshold": "high"}, "threshold must be"),
        ({"input_steps": 25}, "input_steps must be"),
    ],
)
def test_a_setting_that_the_neuron_cannot_take_is_refused(options, cause):
    assert cause in refusal(crest.create_model, "convnet", **options)
