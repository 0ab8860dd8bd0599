"""All of snntorch.functional, and Tonic's PadTensors, give the right answer or refuse."""

import copy
import inspect
import io

import numpy as np
import pytest
import snntorch
import tonic
import torch
from snntorch import functional as tools
from snntorch.functional import probe, quant
from snntorch.functional.stdp_learner import STDPLearner
from torch import nn

import crest_plugin as crest
from crest_plugin.errors import InputError
from crest_plugin.snntorch import FewSpike
from tests.recordings import noise

LABELS = torch.tensor([0, 1, 2, 3, 1, 2])
COUNTING = {
    "accuracy_rate": tools.accuracy_rate,
    "accuracy_rate, population": lambda spk, y: tools.accuracy_rate(spk, y % 2, True, 2),
    "ce_count_loss": tools.ce_count_loss(),
    "mse_count_loss": tools.mse_count_loss(correct_rate=0.8, incorrect_rate=0.2),
    "mse_count_loss, population": lambda spk, y: tools.mse_count_loss(0.8, 0.2, True, 2)(
        spk, y % 2
    ),
    "l1_rate_sparsity": lambda spk, _: tools.l1_rate_sparsity(0.1)(spk),
}
TIMING = {
    "accuracy_temporal": tools.accuracy_temporal,
    "ce_temporal_loss": tools.ce_temporal_loss(),
    "mse_temporal_loss": tools.mse_temporal_loss(),
    "SpikeTime": lambda spk, y: tools.SpikeTime()(spk, y)[0].sum(),
}
OF_SPIKES = COUNTING | TIMING | {"ce_rate_loss": tools.ce_rate_loss()}
OF_POTENTIALS = {
    "ce_max_membrane_loss": tools.ce_max_membrane_loss(),
    "mse_membrane_loss": tools.mse_membrane_loss(),
}
MONITORS = ["InputMonitor", "OutputMonitor", "GradInputMonitor", "GradOutputMonitor"]
NOT_ONE_SPIKE_A_STEP = {
    "merged": {"beta": 0.9, "merge_steps": 5},
    "several spikes a step": {"beta": 0.9, "steps": 3},
    "graded": {"beta": 0.9, "alpha": 3.0},
    "stateless": {},
    "readout": {"output": True},
}


def currents(steps):
    values = torch.rand(steps, len(LABELS), 4, generator=torch.Generator().manual_seed(0))
    return (1.5 * values - 0.3).requires_grad_()


def records(neuron, inputs):
    """The spikes and the potentials, as snnTorch's tutorials gather them."""
    mem, steps = neuron.reset_mem(), []
    for current in inputs:
        spk, mem = neuron(current, mem)
        steps.append((spk, mem))
    return [torch.stack(record) for record in zip(*steps, strict=True)]


def with_gradient(result, inputs):
    if not isinstance(result, torch.Tensor):
        return result
    return result, torch.autograd.grad(result.sum(), inputs)


def test_no_tool_is_left_out():
    names = {
        name
        for name, tool in vars(tools).items()
        if (inspect.isclass(tool) or inspect.isfunction(tool))
        and tool.__module__.startswith("snntorch.")
    }
    plumbing = {"LossFunctions", "BaseMonitor", "unpack_len1_tuple"}
    assert names - plumbing <= {*OF_SPIKES, *OF_POTENTIALS, *MONITORS, "AttributeMonitor"}


@pytest.mark.parametrize("name", OF_SPIKES | OF_POTENTIALS)
def test_with_beta_each_tool_gives_what_it_gives_for_leaky(name):
    tool, inputs = (OF_SPIKES | OF_POTENTIALS)[name], currents(10)
    ours, leaky = (
        with_gradient(tool(records(kind(beta=0.9), inputs)[name in OF_POTENTIALS], LABELS), inputs)
        for kind in (FewSpike, snntorch.Leaky)
    )
    torch.testing.assert_close(ours, leaky)


@pytest.mark.parametrize("name", COUNTING)
@pytest.mark.parametrize(("merged", "steps"), [(4, 3), (16, 1)])
def test_counts_of_merged_steps_are_those_of_the_original_steps(name, merged, steps):
    inputs = currents(steps)
    ours, _ = records(FewSpike(beta=0.9, merge_steps=merged), inputs)
    leaky, _ = records(snntorch.Leaky(beta=0.9), inputs.repeat_interleave(merged, 0))
    ours, leaky = (with_gradient(COUNTING[name](spk, LABELS), inputs) for spk in (ours, leaky))
    torch.testing.assert_close(ours, leaky)


def test_the_other_losses_of_merged_steps_see_each_steps_rate_and_last_potential():
    inputs = currents(3)
    spk, mem = records(FewSpike(beta=0.9, merge_steps=4), inputs)
    spikes, potentials = records(snntorch.Leaky(beta=0.9), inputs.repeat_interleave(4, 0))
    rates, loss = crest.MergeSteps(4)(spikes), tools.ce_rate_loss()
    torch.testing.assert_close(loss(spk, LABELS), loss(rates, LABELS))
    for loss in OF_POTENTIALS.values():
        torch.testing.assert_close(loss(mem, LABELS), loss(potentials[3::4], LABELS))


@pytest.mark.parametrize("name", TIMING)
@pytest.mark.parametrize("setting", NOT_ONE_SPIKE_A_STEP)
@pytest.mark.parametrize("steps", [1, 4])
def test_tools_that_need_spike_times_refuse(name, setting, steps):
    spk, _ = records(FewSpike(**NOT_ONE_SPIKE_A_STEP[setting]), currents(steps))
    with pytest.raises(InputError, match=f"^{name} needs the time of each spike.*give it beta"):
        TIMING[name](spk.detach().cpu(), LABELS)


@pytest.mark.parametrize("steps", [1, 5])
def test_a_stateless_readout_is_scored_on_its_potentials(steps):
    scores = 2.0 * nn.functional.one_hot(LABELS) - 0.5  # a perfect classifier; each row sums to 0
    spk, mem = records(FewSpike(output=True), scores.expand(steps, -1, -1))
    cross_entropy = nn.functional.cross_entropy
    assert tools.accuracy_rate(spk, LABELS) == 1
    assert tools.l1_rate_sparsity(1)(spk) == steps * scores.abs().sum()
    squared_error = (scores - nn.functional.one_hot(LABELS)).square().mean()
    for loss, record, expected in [
        (tools.ce_rate_loss(), spk, cross_entropy(scores, LABELS)),
        (tools.ce_count_loss(), spk, cross_entropy(steps * scores, LABELS)),
        (tools.mse_count_loss(), spk, steps * squared_error),
        (tools.ce_max_membrane_loss(), mem, cross_entropy(scores, LABELS)),
        (tools.mse_membrane_loss(), mem, squared_error),
    ]:
        torch.testing.assert_close(loss(record, LABELS).squeeze(), expected)


@pytest.mark.parametrize("output", [False, True])
def test_mse_count_loss_refuses_targets_that_are_all_zero(output):
    class Mine(tools.mse_count_loss):
        pass

    spk, _ = FewSpike(output=output)(torch.zeros(len(LABELS), 4))
    assert tools.mse_count_loss(0.8, 0.2)(torch.zeros(1, len(LABELS), 4), LABELS) == 0  # the trap
    for loss in (tools.mse_count_loss(0.8, 0.2), Mine(0.8, 0.2)):
        for record in (spk[None], spk.unsqueeze(0), torch.stack([spk])):
            with pytest.raises(InputError, match=r"asks 0 spikes.*correct_rate=1"):
                loss(record, LABELS)
        assert loss(torch.stack([spk] * 5), LABELS).item() == pytest.approx((16 + 3) / 4 / 5)


def test_the_sparsity_of_a_stateless_layer_is_the_sum_of_its_values():
    spk, _ = records(FewSpike(), currents(3))
    torch.testing.assert_close(tools.l1_rate_sparsity(1)(spk), crest.FSN()(currents(3)).sum())


@pytest.mark.parametrize("merged", [1, 4])
def test_state_quant_acts_at_each_of_leakys_steps(merged):
    options, inputs = {"beta": 0.9, "state_quant": quant.state_quant(3)}, currents(3)
    spk, mem = records(FewSpike(**options, merge_steps=merged), inputs)
    spikes, potentials = records(snntorch.Leaky(**options), inputs.repeat_interleave(merged, 0))
    torch.testing.assert_close(spk, crest.MergeSteps(merged)(spikes))
    torch.testing.assert_close(mem, potentials[merged - 1 :: merged])
    with pytest.raises(InputError, match="give beta too"):
        FewSpike(state_quant=quant.state_quant(3))


@pytest.mark.parametrize("options", [{"beta": 0.9}, {"beta": 0.9, "merge_steps": 4}, {}], ids=str)
def test_monitors_record_what_passes(options):
    neuron, inputs = FewSpike(**options, init_hidden=True), currents(1)[0]
    expected = copy.deepcopy(neuron)(inputs)
    (gradient,) = torch.autograd.grad((3 * expected).sum(), inputs)
    monitors = [getattr(probe, name)(neuron, instance=snntorch.Leaky) for name in MONITORS]
    (3 * neuron(inputs)).sum().backward()
    torch.testing.assert_close(
        [monitor.records for monitor in monitors],
        [[inputs], [expected], [gradient], [torch.full_like(inputs, 3)]],
    )


def test_the_attribute_monitor_records_a_potential_that_is_kept():
    def watched(neuron):
        monitor = probe.AttributeMonitor("mem", False, neuron, instance=snntorch.Leaky)
        return records(neuron, currents(3))[1], torch.stack(monitor.records)

    for merged in (1, 4):
        torch.testing.assert_close(*watched(FewSpike(beta=0.9, merge_steps=merged)))
    with pytest.raises(AttributeError, match=r"keeps no mem.*InputMonitor"):
        watched(FewSpike())


def stdp_change(neuron):
    torch.manual_seed(0)
    synapse = nn.Linear(4, 3)
    learner = STDPLearner(synapse, neuron, tau_pre=2.0, tau_post=3.0)
    for spikes in (currents(8) > 0.4).float():
        neuron(synapse(spikes) + 0.7)
    return learner.step(on_grad=False)


def test_stdp_learns_as_with_leaky_or_refuses():
    expected = stdp_change(snntorch.Leaky(beta=0.9, init_hidden=True))
    assert expected.any()
    torch.testing.assert_close(stdp_change(FewSpike(beta=0.9, init_hidden=True)), expected)
    for options in ({"beta": 0.9, "merge_steps": 4}, {}):
        with pytest.raises(InputError, match=r"^STDPLearner needs the time of each spike"):
            stdp_change(FewSpike(**options, init_hidden=True))


def test_to_all_other_code_the_output_is_a_plain_tensor():
    neuron, inputs = FewSpike(beta=0.9, merge_steps=4), currents(3)
    spk = records(neuron, inputs)[0].detach()
    assert spk.shape == inputs.shape
    assert type(spk.sum(0)) is type(copy.deepcopy(spk)) is torch.Tensor
    assert repr(spk) == repr(spk + 0)
    torch.save(spk, file := io.BytesIO())
    assert torch.equal(torch.load(io.BytesIO(file.getvalue())), spk)
    assert torch.equal(torch.vmap(lambda x: FewSpike()(x)[0])(inputs), crest.FSN()(inputs))
    assert torch.equal(torch.compile(lambda x: x.sum(0), backend="eager")(spk), spk.sum(0))


@pytest.mark.parametrize(
    ("slicing", "steps"), [({"n_frames": 1}, 1), ({"n_frames": 4}, 4), ({"time_window": 100}, 5)]
)
def test_pad_tensors_takes_a_mestor_sequences_first_axis_for_time(slicing, steps):
    transform = crest.MESTOR((13, 9), **slicing)
    samples = [(transform(noise(300, (13, 9), span)), 0) for span in (200, 500)]
    frames, _ = tonic.collation.PadTensors(batch_first=False)(samples)
    assert frames.shape == (steps, 2, 3, 9, 13)
    for padded, (sample, _) in zip(frames.unbind(1), samples, strict=True):
        np.testing.assert_array_equal(padded[: len(sample)], sample)
        assert not padded[len(sample) :].any()


def test_only_the_last_stateless_neuron_keeps_paying_for_the_mark():
    hidden, layer, last = FewSpike(), torch.nn.Linear(3, 2), FewSpike()
    for _ in range(2):
        sent, _ = hidden(torch.ones(4, 3))
        spk, _ = last(layer(sent))
    assert type(sent) is torch.Tensor
    with pytest.raises(ValueError, match="time of each spike"):
        tools.accuracy_temporal(torch.stack([spk]), torch.zeros(4, dtype=torch.long))
