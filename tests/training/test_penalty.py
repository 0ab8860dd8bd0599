import copy
import signal
from functools import partial

import pytest
import snntorch
import torch
from lightning.pytorch import Callback
from spikingjelly.activation_based import functional, neuron
from torch import nn
from torch.utils.checkpoint import checkpoint

import crest_plugin as crest
from crest_plugin.energy.accumulate_cost import AccumulateCost
from crest_plugin.errors import InputError
from crest_plugin.inspection.hosts import fresh_state
from tests.workflows import toys
from tests.workflows.toys import QUICKLY, SIZE, bars, rectangles, specks

TRAIN, MESTOR = bars(48), crest.MESTOR(SIZE)
CONVNET = {"name": "convnet", "widths": [8, 16]}
SEGMENTER = {"name": "ev-spsegnet", "widths": [8, 8]}
NEURONS = {
    "fsn": crest.FSN,
    "learnt alpha": lambda: crest.FSN(3, learn_alpha=True, inplace=True),
    "one level": lambda: crest.FSN(1, alpha=1.0),
    "fsn-bp": lambda: crest.FSN(rule="bp"),
    "memory": lambda: crest.FSN(3, decay=0.5, learn_decay=True, learn_alpha=True),
    "lif": lambda: neuron.LIFNode(v_threshold=0.3),
    "plif": lambda: neuron.ParametricLIFNode(v_threshold=0.3),
    "leaky": lambda: snntorch.Leaky(0.5, init_hidden=True),
}
if hasattr(neuron, "ILIFNode"):
    NEURONS["ilif"] = neuron.ILIFNode


class Looped(nn.Sequential):
    def forward(self, x):
        return sum(nn.Sequential.forward(self, x) for _ in range(3))


def three_layers(make):
    layers = [nn.Linear(4, 6), make(), nn.Linear(6, 5), make(), nn.Linear(5, 2), make()]
    return Looped(crest.FSN(), *layers)


def cost_of(net, x):
    return AccumulateCost(net, lambda: net(x))


def gradients(net, cost):
    return torch.autograd.grad(cost, list(net.parameters()), materialize_grads=True)


def penalty_gradients(net, x):
    cost = cost_of(net, x)
    with fresh_state(net), cost.watching():
        return gradients(net, cost.forward(x)[1])


def fan_outs(net, x):
    return list(cost_of(net, x).fan_outs.values())


@pytest.mark.parametrize("kind", NEURONS)
def test_the_gradient_is_that_of_the_formula(kind):
    net, x = three_layers(NEURONS[kind]), torch.rand(16, 4) * 3
    found = penalty_gradients(net, x)

    def spikes(layer, sent):
        if not isinstance(layer, crest.FSN):
            return sent.sum()
        gain = 1 if layer.log_gain is None else layer.log_gain.exp()
        level = sent / (layer.alpha * gain / 2**layer.steps)
        return (level if layer.steps == 1 else torch.log2(1 + level) / 2).sum()

    accumulates = 0
    for _ in range(3):
        first = net[2](net[1](net[0](x)))
        second = net[4](net[3](first))
        accumulates += 5 * spikes(net[2], first) + 2 * spikes(net[4], second)
    expected = gradients(net, accumulates / (3 * 16 * (6 * 5 + 5 * 2)))
    assert expected[0].abs().max() > 1e-3
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize(
    "options", [{}, {"neuron": "lif"}, {"neuron": "ilif"}, {"decay": 0.5}, {"pool": True}], ids=str
)
def test_fan_outs_of_a_convnet(options):
    if options.get("neuron") == "ilif" and "ilif" not in NEURONS:
        pytest.skip("needs SpikingJelly 2")
    net = crest.create_model("convnet", widths=[8, 16, 16], num_classes=3, **options)
    x = torch.rand(2, 4, 3, 8, 8) if "decay" in options else torch.rand(2, 3, 8, 8)
    widening = 9 * 16 if "pool" in options else 9 * 16 / 4
    assert fan_outs(net, x)[-3:] == [widening, 9 * 16, 3]


def test_fan_outs_follow_the_spikes_and_not_the_order_of_the_layers():
    class Branches(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.left, self.right = nn.Linear(2, 8), crest.FSN(), neuron.LIFNode()
            self.joined, self.skip = nn.Linear(8, 10), nn.Linear(2, 7)
            self.dense = nn.Linear(10, 100)

        def forward(self, x):
            left, right = self.first(x).split([2, 6], dim=1)
            left, right = self.left(left), self.right(right)
            return self.dense(self.joined(torch.cat([left, right], 1))), self.skip(left)

    assert fan_outs(Branches(), torch.rand(3, 2)) == [10 + 7, 10]


def test_a_sparse_layer_reaches_its_occupied_neighbours():
    net = crest.create_model(**SEGMENTER | {"widths": [8]}, in_channels=1, gdsca=False)
    rows = torch.tensor([[0, x, 0, 0, 0.5] for x in (0, 1, 2, 9)])
    pairs = 2 + 3 + 2 + 1
    assert fan_outs(net, rows) == [8 * pairs / 4, 8 * pairs / 4, 1]
    cost = cost_of(net, rows)
    with cost.watching():
        assert cost.forward(rows[:0])[1] == 0


def test_finding_fan_outs_leaves_the_model_as_it_was():
    class Noisy(nn.Sequential):
        def forward(self, x):
            return super().forward(x + torch.rand_like(x))

    net = Noisy(nn.Linear(4, 6), nn.BatchNorm1d(6), neuron.LIFNode(), nn.Linear(6, 2))
    x = torch.rand(5, 4)
    net(x)
    before = (copy.deepcopy(net.state_dict()), net[2].v.clone(), torch.get_rng_state())
    cost_of(net, x)
    torch.testing.assert_close((net.state_dict(), net[2].v, torch.get_rng_state()), before)
    assert all(module.training and not module._forward_hooks for module in net.modules())


def test_spikes_may_be_overwritten_or_checkpointed():
    class Checkpointed(nn.Sequential):
        def forward(self, x):
            return self[-1](checkpoint(nn.Sequential(*list(self)[:-1]), x, use_reentrant=False))

    first, fsn, last, x = nn.Linear(4, 6), crest.FSN(), nn.Linear(6, 2), torch.rand(5, 4)
    expected = penalty_gradients(nn.Sequential(first, fsn, last), x)
    for net in (
        nn.Sequential(first, fsn, nn.Dropout(inplace=True), last),
        Checkpointed(first, fsn, last),
    ):
        torch.testing.assert_close(penalty_gradients(net, x), expected)


@pytest.mark.parametrize("kind", ["fsn", "learnt alpha", "lif"])
def test_it_compiles_into_one_graph_and_once(kind):
    net, x = three_layers(NEURONS[kind]), torch.rand(16, 4) * 3
    expected, cost = penalty_gradients(net, x), cost_of(net, x)
    torch.compiler.reset()
    compiled = torch.compile(cost.forward, backend="aot_eager", fullgraph=True)
    for stance in ("default", "fail_on_recompile", "fail_on_recompile"):
        functional.reset_net(net)
        with torch.compiler.set_stance(stance), cost.watching():
            torch.testing.assert_close(gradients(net, compiled(x)[1]), expected)


def test_no_run_takes_the_compiled_code_of_another(monkeypatch):
    class Breaking(nn.Sequential):
        def forward(self, x):
            torch._dynamo.graph_break()
            return super().forward(x)

    def weights(penalty, compiles):
        torch.manual_seed(0)
        net = Breaking(nn.Flatten(), nn.Linear(3 * 8 * 12, 6), crest.FSN(), nn.Linear(6, 3))
        settings = QUICKLY | {"epochs": 1, "accumulate_penalty": penalty, "compile": compiles}
        return crest.fit(net, TRAIN, MESTOR, **settings).state_dict()

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager"))
    for penalty in (0, 100, 0):
        torch.testing.assert_close(weights(penalty, True), weights(penalty, False))


def time_as_channels():
    return nn.Sequential(nn.Conv2d(8, 6, 3), crest.FSN(), nn.Flatten(), nn.LazyLinear(3))


def synapses_after(build, data, transform, penalty, **settings):
    torch.manual_seed(0)
    settings = QUICKLY | {"epochs": 3, "validation_share": 0} | settings
    model = crest.fit(build(), data, transform, accumulate_penalty=penalty, **settings)
    assert not any(module._forward_hooks for module in model.modules())
    return crest.evaluate(model, data[:4], spiking=True)["other_synapses_mj"]


@pytest.mark.parametrize(
    ("build", "data", "transform", "settings"),
    [
        (lambda: CONVNET, TRAIN, MESTOR, {"augment": {"shift": 0.1, "zoom": 0.2, "cutmix": 0.5}}),
        (lambda: CONVNET, TRAIN, MESTOR, {"precision": "bfloat16", "frozen_norm_epochs": 1}),
        (lambda: CONVNET | {"neuron": "lif"}, TRAIN, MESTOR, {}),
        (lambda: CONVNET | {"decay": 0.5}, TRAIN, toys.to_frame(), {}),
        (lambda: toys.jelly("m"), TRAIN, toys.to_frame(), {}),
        (lambda: toys.jelly("s"), TRAIN, toys.to_frame(), {}),
        (lambda: toys.Looping(time_axis=1), TRAIN, toys.to_frame(), {}),
        (lambda: crest.convert(toys.Looping()), TRAIN, toys.to_frame(), {}),
        (toys.stepped, TRAIN, toys.to_frame(), {}),
        (time_as_channels, TRAIN, toys.to_frame(), {}),
        (lambda: CONVNET | {"name": "yolo-convnet", "neck": 8}, rectangles(8), None, {}),
        (lambda: SEGMENTER, specks(4), None, {"batch_size": 2}),
    ],
    ids="fsn bfloat16 lif memory time steps batch converted leaky channels boxes segments".split(),
)
def test_training_with_it_lowers_the_accumulates(build, data, transform, settings):
    plain, penalised = (synapses_after(build, data, transform, p, **settings) for p in (0, 100))
    assert penalised < 0.95 * plain


def test_a_segmenter_resumes_exactly(tmp_path):
    class Stop(Callback):
        def on_train_batch_start(self, trainer, *_):
            if trainer.global_step == 3:
                signal.raise_signal(signal.SIGTERM)

    def fit(**options):
        settings = {"epochs": 3, "batch_size": 2, "validation_share": 0, "accumulate_penalty": 1}
        return crest.fit(SEGMENTER, specks(4), **QUICKLY | settings, **options).state_dict()

    with pytest.raises(InterruptedError):
        fit(out=tmp_path, callbacks=Stop())
    torch.testing.assert_close(fit(out=tmp_path), fit(), rtol=0, atol=0)


@pytest.mark.parametrize(
    "build",
    [
        lambda: CONVNET | {"neuron": "relu"},
        lambda: nn.Sequential(crest.FSN(), nn.Flatten(), nn.LazyLinear(3)),
    ],
    ids=["relu", "input coding alone"],
)
def test_a_network_with_nothing_to_penalise_is_refused(build):
    with pytest.raises(InputError, match=r"needs spiking neurons.*set accumulate_penalty=0"):
        crest.fit(build(), TRAIN, MESTOR, accumulate_penalty=1, **QUICKLY)
