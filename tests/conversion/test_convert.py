from contextlib import nullcontext
from functools import partial

import pytest
import snntorch as snn
import torch
from spikingjelly.activation_based import neuron
from torch import nn
from torch.nn import functional as F

import crest_plugin as crest
from tests.foreign_models import ExplicitStateNet, Wired

without_memory = partial(crest.convert, memory=False)


def readouts(model):
    return [name for name, m in model.named_modules() if isinstance(m, crest.FSN) and m.output]


def test_copies_and_replaces_a_shared_relu_everywhere():
    relu, x = nn.ReLU(), torch.randn(5, 4)
    model = nn.Sequential(nn.Linear(4, 4), relu, nn.Linear(4, 4), relu).eval()
    converted = crest.convert(model)
    assert converted[1] is converted[3]
    assert not converted[1].training
    assert torch.equal(converted(x), crest.FSN()(model[2](crest.FSN()(model[0](x)))))
    assert model[1] is relu
    assert converted[0].weight is not model[0].weight


@pytest.mark.parametrize("learn_alpha", [False, True])
def test_an_in_place_relu_whose_result_is_dropped_still_acts(learn_alpha):
    def wiring(net, x):
        hidden = net.fc(x)
        net.relu(hidden)
        return hidden

    model, x = Wired(wiring, fc=nn.Linear(4, 4), relu=nn.ReLU(inplace=True)), torch.randn(5, 4)
    converted, expected = crest.convert(model, learn_alpha=learn_alpha), crest.FSN()(model.fc(x))
    output = converted(x)
    (output.sum() + expected.sum()).backward()
    assert torch.equal(output, expected)
    assert torch.equal(converted.fc.weight.grad, model.fc.weight.grad)


@pytest.mark.parametrize("scale", [0.01, 1, 300])
def test_calibration_follows_the_data_and_is_saved(scale):
    model = nn.Sequential(nn.Linear(8, 64, bias=False), nn.ReLU(), nn.Linear(64, 4, bias=False))
    x = torch.randn(400, 8) * scale
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, x[:, 0]), 100)
    converted, reloaded = crest.convert(model, loader, steps=8), crest.convert(model, steps=8)
    assert (converted(x) - model(x)).norm() < 0.03 * model(x).norm()
    reloaded.load_state_dict(converted.state_dict())
    assert torch.equal(reloaded(x), converted(x))


@pytest.mark.parametrize("build", [nn.ReLU, neuron.LIFNode, lambda: snn.Leaky(0.9)])
@pytest.mark.parametrize("learn_alpha", [False, True])
def test_every_kind_of_neuron_is_calibrated(build, learn_alpha):
    assert without_memory(build(), torch.rand(999) * 40, learn_alpha=learn_alpha).alpha == 40


def test_calibration_respects_relu6_and_ignores_one_outlier():
    assert crest.convert(nn.ReLU6(), torch.rand(999) * 50).alpha == 6
    assert crest.convert(nn.ReLU(), torch.cat([torch.rand(9999), torch.tensor([4.0])])).alpha < 3


def test_calibration_leaves_statistics_sample_and_random_numbers_alone():
    model = nn.Sequential(nn.ReLU(inplace=True), nn.BatchNorm1d(4), nn.Dropout(), nn.ReLU())
    x = torch.randn(9, 4)
    before, random_state = x.clone(), torch.get_rng_state()
    converted = crest.convert(model, x)
    torch.testing.assert_close(converted[1].state_dict(), model[1].state_dict())
    assert torch.equal(x, before)
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize("with_sample", [False, True])
def test_only_a_final_neuron_becomes_a_readout(with_sample):
    def middle(net, x):
        return net.second(net.lif(net.first(x)))

    x = torch.randn(3, 784) if with_sample else None
    defined_last = Wired(
        middle, first=nn.Linear(784, 4), second=nn.Linear(4, 4), lif=neuron.LIFNode()
    )
    with (
        nullcontext() if with_sample else pytest.warns(UserWarning, match="'lif'.*may be the final")
    ):
        assert readouts(without_memory(defined_last, x)) == []
    with torch.inference_mode():
        assert readouts(without_memory(ExplicitStateNet(snn.Leaky), x)) == ["lif2"]
    assert readouts(without_memory(ExplicitStateNet(snn.Leaky), x)) == ["lif2"]
    assert readouts(without_memory(ExplicitStateNet(snn.Leaky), x, readout=())) == []
    assert readouts(without_memory(nn.Sequential(nn.Linear(784, 4), nn.ReLU()), x)) == []


def test_a_sample_finds_the_readout_of_every_head():
    def two_heads(net, x, y):
        shared = net.body(x + y)
        return {"a": net.a(net.fc_a(shared)), "b": net.b(net.fc_b(shared)), "spikes": shared}

    neurons = {name: neuron.LIFNode() for name in ("a", "b", "body")}
    model = Wired(two_heads, **neurons, fc_a=nn.Linear(4, 2), fc_b=nn.Linear(4, 2))
    assert readouts(without_memory(model, (torch.randn(3, 4), torch.randn(3, 4)))) == ["a", "b"]


def test_a_still_input_needs_one_step():
    x = torch.rand(2, 784)
    converted = crest.convert(ExplicitStateNet(snn.Leaky, time_steps=25), x)
    repeated = converted(x)
    converted.time_steps = 1
    assert torch.equal(converted(x).expand_as(repeated), repeated)


def test_k_per_layer_and_names():
    model = nn.Sequential(nn.ReLU(), nn.Sequential(nn.ReLU(), nn.ReLU()))
    converted = crest.convert(model, steps={"1.1": 2, "1": 3})
    assert [m.steps for m in converted.modules() if isinstance(m, crest.FSN)] == [5, 3, 2]
    for options in ({"steps": {"7": 2}}, {"keep": ["7"]}, {"readout": "7"}):
        with pytest.raises(ValueError, match=r"names '7'.*'1\.0'"):
            crest.convert(model, **options)


def test_the_report_says_what_was_left_and_why():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleDict({"<b>": nn.ReLU(), "kept": nn.ReLU(), "gelu": nn.GELU()})

        def forward(self, x):
            return F.relu(x)

    _, report = crest.convert(Net(), keep="layers.kept", report=True)
    assert [(row.name, row.now) for row in report.replaced] == [
        ("layers.<b>", "FSN(steps=5, alpha=3)")
    ]
    assert [(row.name, row.was) for row in report.left] == [
        ("", "relu() in Net"),
        ("layers.kept", "ReLU"),
        ("layers.gelu", "GELU"),
    ]
    assert "negative values" in str(report)
    assert "layers.&lt;b&gt;" in report._repr_html_()


def test_nothing_to_replace_is_not_silent():
    with pytest.warns(UserWarning, match="no neuron"):
        crest.convert(nn.Linear(2, 2))
