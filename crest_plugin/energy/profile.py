"""``crest.profile``."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from crest_plugin.energy.meter import Meter
from crest_plugin.energy.report import LayerProfile, Profile, Work
from crest_plugin.energy.samples import SampleCounter
from crest_plugin.energy.tally import Tally
from crest_plugin.inspection.hosts import fresh_state
from crest_plugin.inspection.inputs import Inputs, calls, evaluating, forked_random_state
from crest_plugin.nn.spike_mode import plain_outputs, uncompiled


@torch.no_grad()
def profile(
    model: nn.Module,
    x: Inputs,
    *,
    batch_dim: int | None = None,
    on_output: Callable[[Any], object] | None = None,
) -> Profile:
    """Count what ``model`` computes for each sample on real spikes, and estimate its energy.

    Few-spikes, LIF and ReLU networks are counted by the same rules. The model runs in evaluation
    mode from rest, and is left as it was. One call of it must cover all of a sample's time steps.

    Args:
        model: Any module.
        x: A batch, a tuple of the model's arguments, or a DataLoader of ``(batch, labels)``.
        batch_dim: The dimension of the input that counts samples. By default it is 0, or 1 if the
            model's layers show that time comes first.
        on_output: Called with each batch's output on spikes, to score the run that is counted.

    Raises:
        ValueError: If the model does work that cannot be counted, as quantised and TorchScript
            layers do, or if it leaves open which dimension counts samples.

    Example:
        >>> model = nn.Sequential(crest.FSN(steps=2, alpha=2.0), nn.Linear(2, 10))
        >>> report = crest.profile(model, torch.tensor([[0.5, 1.5]]))  # three spikes
        >>> report.accumulates, report.macs
        (30.0, 0.0)
    """
    meter, samples = Meter(model), 0
    with uncompiled(), evaluating(model):
        for arguments in calls(model, x):
            sample_counter = SampleCounter(arguments)
            if meter.fsns:
                # Both runs draw the same random numbers, as a rate encoder needs.
                with forked_random_state(model), fresh_state(model), meter.remembering():
                    model(*next(calls(model, arguments)))
            with fresh_state(model), meter.counting(sample_counter):
                output = model(*arguments)
            if on_output:
                on_output(plain_outputs(output))
            samples += sample_counter.count(batch_dim)

    tallies = list(meter.tallies.values())
    return Profile(
        **Work.per_sample(tallies, samples) | _split(tallies, meter.first_layer.tally(), samples),
        samples=samples,
        firing_rate=_firing_rate(_spiking(tallies)),
        layers=[_layer(meter.names[m], m, tally, samples) for m, tally in meter.tallies.items()],
    )


def _spiking(tallies: list[Tally]) -> list[Tally]:
    return [tally for tally in tallies if tally.fsn_updates or tally.lif_updates]


def _split(tallies: list[Tally], first: Tally, samples: int) -> dict[str, float]:
    rest = Tally.of(sum(map(Tally.counts, tallies), Counter[str]()) - first.counts())
    first_layer = (first.synapses_mj() + first.neurons_mj()) / samples
    other_synapses, neurons = rest.synapses_mj() / samples, rest.neurons_mj() / samples
    return {
        "first_layer_mj": first_layer,
        "other_synapses_mj": other_synapses,
        "neurons_mj": neurons,
        "energy_mj": first_layer + other_synapses + neurons,  # so that rounding leaves no gap
        "spikes": (sum(tally.spikes for tally in _spiking(tallies)) - first.spikes) / samples,
    }


def _firing_rate(tallies: list[Tally]) -> float | None:
    slots = sum(tally.spike_slots for tally in tallies)
    return sum(tally.spikes for tally in tallies) / slots if slots else None


def _layer(name: str, module: nn.Module, tally: Tally, samples: int) -> LayerProfile:
    return LayerProfile(
        **Work.per_sample([tally], samples),
        name=name,
        type=type(module).__name__,
        firing_rate=_firing_rate([tally]),
        saturated=None if tally.saturated is None else tally.saturated / tally.outputs,
        dead=tally.dead_share(),
        agreement=None if tally.agreeing is None else tally.agreeing / tally.outputs,
    )
