"""A converted model against the host's own neurons, over time."""

import warnings

import pytest
import snntorch as snn
import torch
from snntorch import surrogate as snn_surrogate
from spikingjelly.activation_based import functional, layer, neuron, surrogate
from torch import nn

import crest_plugin as crest
from crest_plugin.conversion.report import MemoryLossWarning
from crest_plugin.spikingjelly import FSNode
from tests.foreign_models import ExplicitStateNet, OverTime, hidden_state_net
from tests.hosts.test_memory import assert_same
from tests.nn.test_memory import currents

pytestmark = pytest.mark.filterwarnings("error:(The memory of|.* applied to nothing)")
NODES = {
    "IF": lambda: neuron.IFNode(v_threshold=1.5, v_reset=-0.2),
    "LIF": lambda: neuron.LIFNode(3.0, False, 0.8, None, surrogate.ATan(), True),
    "PLIF": lambda: neuron.ParametricLIFNode(2.5, v_threshold=0.5),
}
if hasattr(neuron, "SimpleLIFNode"):  # not in 0.0.0.0.14
    NODES |= {
        "SimpleIF": neuron.SimpleIFNode,
        "SimpleLIF": lambda: neuron.SimpleLIFNode(2.0, False),
    }
SNNTORCH = {
    "Leaky": lambda: snn.Leaky(0.9),
    "learnt Leaky": lambda: snn.Leaky(
        torch.linspace(0.1, 0.9, 9), 0.7, learn_beta=True, learn_threshold=True
    ),
    "Leaky to zero": lambda: snn.Leaky(0.8, reset_mechanism="zero", graded_spikes_factor=0.5),
    "Lapicque": lambda: snn.Lapicque(beta=0.6),
    "Lapicque by R and C": lambda: snn.Lapicque(R=5, C=1e-3, time_step=1e-3, learn_threshold=True),
    "Synaptic": lambda: snn.Synaptic(0.5, 0.6, 2.0, snn_surrogate.fast_sigmoid(5)),
    "learnt Synaptic": lambda: snn.Synaptic(
        torch.linspace(-0.1, 0.7, 9), 0.5, learn_alpha=True, learn_beta=True, reset_delay=False
    ),
}


@pytest.mark.parametrize("merged", [1, 3])
@pytest.mark.parametrize("step_mode", ["s", "m"])
@pytest.mark.parametrize("name", NODES)
def test_a_node_keeps_its_spikes_potential_and_gradients(name, step_mode, merged):
    theirs, x = NODES[name]().double(), currents(12, 4, 9)
    functional.set_step_mode(theirs, step_mode)
    ours = crest.convert(theirs, merge_steps=merged)
    assert isinstance(ours, crest.FSN)

    def run(node, steps):
        return node(steps) if step_mode == "m" else torch.stack([node(step) for step in steps])

    spikes = run(theirs, x.repeat_interleave(merged, 0)).unflatten(0, (-1, merged)).mean(1)
    inputs = [x, *ours.parameters()], [x, *theirs.parameters()]
    assert_same([run(ours, x), ours.v], [spikes, theirs.v], *inputs)


@pytest.mark.parametrize("name", SNNTORCH)
def test_an_snntorch_neuron_keeps_its_spikes_states_and_gradients(name):
    theirs, x = SNNTORCH[name]().double(), currents(12, 4, 9)
    ours = crest.convert(theirs)
    assert isinstance(ours, crest.FSN)

    def run(cell):
        states, spikes = cell.reset_mem(), []
        states = states if isinstance(states, tuple) else [states]
        for step in x:
            spike, *states = cell(step, *states)
            spikes.append(spike)
        return [torch.stack(spikes), *states]

    inputs = [x, *ours.parameters()], [x, *theirs.parameters()]
    assert_same(run(ours), run(theirs), *inputs, 1e-5)  # its spikes are float32


def test_merged_synaptic_keeps_its_current_exactly_and_its_rate_nearly():
    theirs, x = snn.Synaptic(0.6, 0.8, threshold=4.0), currents(12, 40, 9).detach().float()
    ours = crest.convert(theirs, merge_steps=5)
    values = torch.stack([ours(step)[0] for step in x])
    spikes = torch.stack([sum(theirs(step)[0] for _ in range(5)) / 5 for step in x])
    torch.testing.assert_close(ours.syn, theirs.syn)
    assert (values - spikes).abs().mean() < 0.2 * spikes.mean()


@pytest.mark.parametrize("name", [*NODES, *SNNTORCH])
def test_the_originals_checkpoint_fills_a_copy_on_the_meta_device(name):
    build, x = (NODES | SNNTORCH)[name], currents(6, 4, 9).detach().float() * 2
    trained = build()
    for setting in trained.parameters():
        setting.data *= 0.7
    converted, report = crest.convert(build().to("meta"), report=True)
    converted.load_state_dict(trained.state_dict(), assign=True)
    assert "decay" in str(report)
    for step in x:
        torch.testing.assert_close(converted(step), trained(step))


def test_what_is_shared_stays_shared_and_what_is_frozen_stays_frozen():
    first, second = snn.Leaky(0.9, learn_beta=True), snn.Leaky(0.5, learn_threshold=True)
    second.beta = first.beta
    second.threshold.requires_grad_(False)
    original = nn.ModuleList([first, second, first]).half().eval()
    converted = crest.convert(original, merge_steps=2)
    assert converted[0] is converted[2]
    assert converted[0].beta is converted[1].beta
    assert converted[0].beta.data_ptr() != first.beta.data_ptr()
    assert not converted[0].training
    described = [
        [(name, weight.dtype, weight.requires_grad) for name, weight in model.named_parameters()]
        for model in (converted, original)
    ]
    assert described[0] == described[1]


class Squaring(snn.Leaky):
    def _base_state_function(self, input_):
        return self.beta * self.mem + input_**2


def changed(module, **attributes):
    vars(module).update(attributes)
    return module


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (neuron.QIFNode, "remembers as QIFNode"),
        (neuron.IzhikevichNode, "remembers as IzhikevichNode"),
        (lambda: changed(neuron.LIFNode(), v_threshold=torch.ones(3)), "is a tensor"),
        (lambda: neuron.IFNode(v_threshold=0.0), "above 0"),
        (lambda: neuron.IFNode(surrogate_function=surrogate.ATan(spiking=False)), "0 and 1"),
        (lambda: snn.Alpha(0.9, 0.8), "remembers as Alpha"),
        (lambda: snn.RLeaky(0.9, linear_features=3), "recurrent"),
        (lambda: snn.Synaptic(0.9, 0.8, reset_mechanism="zero"), "reset to zero"),
        (lambda: snn.Lapicque(0.9, reset_mechanism="zero"), "reset to zero"),
        (lambda: snn.Synaptic(0.9, 0.8, state_quant=torch.round), "quantises"),
        (lambda: snn.Leaky(0.9, learn_graded_spikes_factor=True), "graded_spikes_factor"),
        (lambda: snn.Leaky(0.9, spike_grad=torch.sigmoid), "0 and 1"),
        (lambda: changed(snn.Leaky(0.9), state_function=torch.neg), "state_function"),
        (lambda: Squaring(0.9), "_base_state_function is not Leaky's"),
    ],
)
def test_other_memory_is_left_with_the_reason_and_warned_of_when_steps_merge(build, reason):
    model = nn.Sequential(neuron.LIFNode(), build())
    converted, report = crest.convert(model, report=True)
    assert [type(module) for module in converted] == [FSNode, type(model[1])]
    assert [(row.name, reason in row.reason) for row in report.left] == [("1", True)]
    with pytest.warns(MemoryLossWarning, match="memory of '1' cannot"):
        assert type(crest.convert(model, merge_steps=2)[1]) is type(model[1])


def test_kept_neurons_and_other_layers_with_memory_are_warned_of_when_steps_merge():
    stateless = [layer.Dropout(), FSNode(), nn.ReLU(), neuron.LIFNode()]
    stateful = [neuron.LIFNode(), layer.SynapseFilter(), nn.GRUCell(2, 2), crest.FSN(decay=0.5)]
    model = nn.Sequential(*stateful, *stateless)
    crest.convert(model, keep="0")
    with pytest.warns(MemoryLossWarning, match="memory of '0', '1', '2', '3' cannot"):
        _, report = crest.convert(model, keep="0", merge_steps=3, report=True)
    assert [row.name for row in report.left] == ["0", "1", "2", "3"]


def remembers(model):
    return {module.remembers for module in model.modules() if isinstance(module, crest.FSN)}


def test_only_a_still_input_drops_memory_and_it_says_so(caplog):
    model, x = ExplicitStateNet(snn.Leaky), torch.rand(2, 784)
    for options in ({"memory": True}, {"merge_steps": 3}, {"keep": "lif2"}):
        assert remembers(crest.convert(model, x, **options)) == {True}
    for no_evidence in (None, torch.zeros(2, 784), torch.ones(2, 784)):
        assert remembers(crest.convert(model, no_evidence)) == {True}
    assert remembers(crest.convert(model, x, memory=False)) == {False}
    assert not caplog.text

    with warnings.catch_warnings(action="error"):
        converted, report = crest.convert(model, iter([x]), report=True)
    torch.testing.assert_close(converted(x), crest.convert(model, x, memory=False)(x))
    for advice in ("Run one step", "train it", "memory=True"):
        assert advice in str(report)
        assert advice in caplog.text


def test_one_moving_batch_keeps_memory():
    model, moving = OverTime(hidden_state_net(snn.Leaky)), torch.rand(3, 2, 1, 28, 28)
    still = moving[:1].expand_as(moving)
    assert remembers(crest.convert(model, [still, still])) == {False}
    assert remembers(crest.convert(model, [still, moving])) == {True}


def test_a_final_neuron_keeps_spiking_unless_it_is_named_as_a_readout():
    model, x = nn.Sequential(nn.Identity(), neuron.LIFNode(step_mode="m")), currents(6, 4, 9) * 3
    assert torch.equal(crest.convert(model, x)(x), model(x))
    never_fires = neuron.LIFNode(v_threshold=1e9, step_mode="m", store_v_seq=True)
    never_fires(x)
    torch.testing.assert_close(crest.convert(model, x, readout="1")(x), never_fires.v_seq)


def test_settings_of_graded_neurons_reach_relus_and_are_never_ignored_in_silence():
    mixed = nn.Sequential(nn.ReLU(), neuron.LIFNode())
    converted = crest.convert(mixed, torch.rand(999) * 40, steps=4, learn_alpha=True)
    assert [(module.steps, module.alpha) for module in converted] == [(4, 40), (1, 2)]
    with pytest.warns(UserWarning, match=r"^steps\['1'\] applied to nothing"):
        crest.convert(mixed, steps={"0": 2, "1": 3})
    with pytest.warns(UserWarning, match="^steps, alpha, learn_alpha applied to nothing"):
        crest.convert(mixed[1], steps=5, alpha=3.0, learn_alpha=True)


@pytest.mark.parametrize("name", ["PLIF", "Leaky to zero", "learnt Synaptic"])
def test_a_converted_model_can_be_merged_once(name):
    original, x = nn.Sequential((NODES | SNNTORCH)[name]()), currents(6, 4, 9).detach().float()
    single, direct = crest.convert(original), crest.convert(original, merge_steps=5)
    merged = crest.convert(single, merge_steps=5)
    assert (single[0].merge_steps, merged[0].steps) == (1, 3)
    for step in x:
        torch.testing.assert_close(merged(step), direct(step))
    with pytest.raises(ValueError, match="'0' already merges 5 steps"):
        crest.convert(merged, merge_steps=2)


@pytest.mark.parametrize(
    "options",
    [
        {"merge_steps": 0},
        {"merge_steps": 2.5},
        {"memory": "no"},
        {"merge_steps": 2, "memory": False},
    ],
)
def test_options_that_mean_nothing_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        crest.convert(nn.ReLU(), **options)


def test_the_report_shows_what_each_neuron_remembers():
    leaky = snn.Leaky(torch.tensor([0.25, 0.75]), threshold=2.0)
    model = nn.Sequential(neuron.LIFNode(tau=4.0), leaky, nn.ReLU())
    _, report = crest.convert(model, merge_steps=5, report=True)
    assert [(row.now, row.remembers) for row in report.replaced] == [
        ("FSNode(steps=3, merge_steps=5)", "v: decay 0.75, threshold 1"),
        ("FewSpike(steps=3, merge_steps=5)", "mem: decay 0.25 to 0.75, threshold 2"),
        ("FSN(steps=5, alpha=3)", ""),
    ]
    assert "mean of every 5 frames" in str(report)


@pytest.mark.parametrize("name", ["PLIF", "learnt Leaky", "learnt Synaptic", "Lapicque"])
def test_a_model_file_reopens_only_in_a_model_that_remembers_alike(name, tmp_path):
    def converted(**options):
        return crest.convert(nn.Sequential(nn.Linear(9, 9), (NODES | SNNTORCH)[name]()), **options)

    saved, path = converted(merge_steps=5), tmp_path / "model.safetensors"
    for weight in saved.parameters():
        weight.data *= 0.8
    crest.save(saved, path)
    loaded = crest.load(path, model=converted(merge_steps=5)).network
    for step in torch.randn(4, 3, 9) * 3:
        torch.testing.assert_close(loaded(step), saved(step), rtol=0, atol=0)
    for other in ({"merge_steps": 4}, {"merge_steps": 1}, {"memory": False}):
        with pytest.raises(ValueError, match="'1' counts spikes with merge_steps=5, and the net"):
            crest.load(path, model=converted(**other))
    crest.save(converted(memory=False), path)
    with pytest.raises(ValueError, match=r"'1' has no memory|lacks 1\.\w+; build"):
        crest.load(path, model=converted())
