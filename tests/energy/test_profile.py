import copy
import json

import pytest
import snntorch as snn
import torch
from spikingjelly.activation_based import neuron, op_counter
from torch import nn

import crest_plugin as crest
from tests.foreign_models import OverTime, hidden_state_net

LAYERS = [
    (nn.Linear(6, 3), (2, 5, 6)),
    (nn.Conv1d(4, 6, 3, padding=2, dilation=2), (2, 4, 9)),
    (nn.Conv2d(4, 6, 3, 2, 1, groups=2), (2, 4, 6, 7)),
    (nn.Conv2d(3, 3, (1, 4), 3, groups=3), (2, 3, 6, 9)),
    (nn.Conv3d(2, 3, 2, padding=1), (2, 2, 3, 4, 3)),
    (nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), (2, 4, 4, 5)),
]


def by_name(report):
    return {layer.name: layer for layer in report.layers}


@pytest.mark.parametrize(("layer", "shape"), LAYERS, ids=str)
@torch.no_grad()
def test_accumulates_equal_a_brute_force_count(layer, shape):
    x, silent = torch.randn(shape), layer(torch.zeros(shape))
    reached = 0
    for _, *position in crest.FSN().spikes(x).nonzero().tolist():
        one_spike = torch.zeros(shape)
        one_spike[tuple(position)] = 1e4
        reached += int((layer(one_spike) != silent).sum())
    report = crest.profile(nn.Sequential(crest.FSN(), layer), x)
    assert (report.accumulates, report.macs) == (reached / 2, 0)


@pytest.mark.parametrize(("layer", "shape"), LAYERS, ids=str)
@torch.no_grad()
def test_accumulates_equal_spikingjellys_counter(layer, shape):
    x, counter = torch.randn(shape), op_counter.SynOpCounter()
    planes = crest.FSN().spikes(x).flatten(0, 1)
    with op_counter.DispatchCounterMode([counter]):
        layer(planes)
    assert (
        crest.profile(nn.Sequential(crest.FSN(), layer), x).accumulates * 2 == counter.get_total()
    )


def test_a_network_small_enough_to_count_by_hand():
    net = nn.Sequential(crest.FSN(), nn.Linear(4, 3), nn.BatchNorm1d(3), nn.ReLU(), nn.Linear(3, 2))
    nn.init.constant_(net[1].bias, 9.0)
    x = torch.tensor([[1.0, 9.0, -1.0, 0.0], [0.0, 0.1, -1.0, 1.5]])  # 2 + 5 and 1 + 1 spikes
    report = crest.profile(net, x)
    first = report.layers[0]
    assert (first.firing_rate, first.saturated, first.dead) == (9 / 40, 1 / 8, 1 / 4)
    assert first.agreement == 1
    assert (report.accumulates, report.macs, report.neuron_updates) == (13.5, 6, 20)
    assert report.energy_mj == pytest.approx((13.5 + 20) * 0.9e-9 + 6 * 4.6e-9)
    assert report.paper_energy_mj == pytest.approx(5 * 12 * 9 / 40 * 0.9e-9 + 6 * 4.6e-9)
    assert [layer.name for layer in report.layers] == ["0", "1", "3", "4"]


def test_what_cannot_run_on_spikes_is_counted_as_dense():
    net = nn.Sequential(
        *(crest.FSN(), nn.MaxPool2d(2), nn.AvgPool2d(2), nn.Sigmoid(), nn.Conv2d(2, 3, 1))
    )
    layers = by_name(crest.profile(net, torch.randn(5, 2, 8, 8)))
    assert "1" not in layers
    assert (layers["2"].other_additions, layers["3"].other_multiplications) == (32, 8)
    assert (layers["4"].accumulates, layers["4"].macs) == (0, 24)


@pytest.mark.parametrize(
    ("layer", "macs"),
    [
        (nn.LSTM(8, 4, batch_first=True), 5 * 4 * 4 * (8 + 4)),
        (nn.GRU(8, 4, batch_first=True), 5 * 3 * 4 * (8 + 4)),
        (
            nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
            5 * (4 * 8 * 8 + 2 * 8 * 16) + 2 * 5 * 5 * 8,
        ),
    ],
    ids=["LSTM", "GRU", "attention"],
)
def test_products_inside_other_layers(layer, macs):
    assert crest.profile(layer, torch.randn(3, 5, 8)).macs == macs


def test_a_loader_gives_what_one_batch_gives():
    net = nn.Sequential(nn.Linear(6, 9), crest.FSN(), nn.Dropout(), nn.Linear(9, 2)).double()
    x = torch.randn(7, 6, dtype=torch.float64)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, x[:, 0]), 3)
    assert str(crest.profile(net, loader)) == str(crest.profile(net, x.numpy()))
    with pytest.raises(ValueError, match="no batch"):
        crest.profile(net, [])


def test_time_first_input_and_rate_coded_spikes():
    net, x = OverTime(hidden_state_net(snn.Leaky)), (torch.rand(3, 2, 1, 28, 28) < 0.5).float()
    report = crest.profile(net, x)
    assert (report.samples, report.macs) == (2, 0)
    assert report.neuron_updates == 3 * (12 * 12 * 12 + 64 * 4 * 4 + 10)
    assert crest.profile(net, x, batch_dim=0).samples == 3


def test_an_integer_lif_output_counts_as_that_many_spikes():
    net, x = nn.Sequential(neuron.ILIFNode(), nn.Linear(4, 3)), torch.tensor([[0.0, 1.0, 2.0, 3.0]])
    spikes = copy.deepcopy(net[0])(x).sum().item()
    assert crest.profile(net, x).accumulates == spikes * 3 > 9


def test_agreement_shows_a_disagreement():
    class Drifting(nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x * torch.tensor([1.0, 1.0, 1.0, self.calls])

    assert crest.profile(nn.Sequential(Drifting(), crest.FSN()), torch.ones(1, 4)).layers[
        -1
    ].agreement == pytest.approx(0.75)


def test_the_model_is_left_as_it_was_even_after_an_error():
    net = nn.Sequential(nn.BatchNorm1d(4), crest.FSN(), nn.Dropout().eval(), nn.Linear(4, 2))
    before = copy.deepcopy(net.state_dict())
    crest.profile(net, torch.randn(3, 4))
    with pytest.raises(RuntimeError):
        crest.profile(net, torch.randn(3, 4, 5))
    torch.testing.assert_close(net.state_dict(), before)
    assert [m.training for m in net] == [True, True, False, True]
    assert not any(m._forward_hooks or m._forward_pre_hooks for m in net.modules())
    assert type(net[1](torch.ones(1))) is torch.Tensor


def test_table_html_json_and_plot(tmp_path):
    net = nn.Sequential(crest.FSN())
    net.add_module("<i>$_$", nn.Linear(4, 1000))
    report = crest.profile(net, torch.ones(1, 4))
    assert str(report).splitlines()[3].split() == ["<i>$_$", "Linear", "8,000", "0.007"]
    assert "<td>&lt;i&gt;$_$</td>" in report._repr_html_()
    assert json.loads(report.to_json())["layers"][1]["accumulates"] == 8000
    bars = report.plot(tmp_path / "energy.png").axes[0].patches
    assert sum(bar.get_width() for bar in bars) == pytest.approx(report.energy_mj * 1e3)
    assert (tmp_path / "energy.png").read_bytes().startswith(b"\x89PNG")
