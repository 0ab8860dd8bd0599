"""Neurons with memory as NIR's own, which a forward Euler step of ``STEP_SECONDS`` makes equal."""

import nir
import numpy as np
from torch import Tensor, nn

from crest_plugin.errors import InputError
from crest_plugin.export.layers import as_array
from crest_plugin.export.state import carried_states, neuron_calls
from crest_plugin.inspection.hosts import is_multi_step
from crest_plugin.nn.dynamics import Dynamics
from crest_plugin.nn.memory import Remembering, remembering_neurons

STEP_SECONDS = 1e-4  # as both hosts take a step to be

Chains = dict[str, dict[str, nir.NIRNode]]  # for each layer, its nodes by name and in order


def chains_of(network: nn.Module, example: Tensor) -> Chains:
    """Each neuron with memory as NIR nodes. Raises for one that they cannot equal."""
    if not any(remembering_neurons(network)):
        return {}
    calls = neuron_calls(network, example)
    carrying = {state.neuron for state in carried_states(network, example)}
    chains: Chains = {}
    for name, neuron in network.named_modules():
        steps = [step for called, step in calls if called is neuron]
        if not (steps and isinstance(neuron, Remembering)):
            continue
        if len(neuron.state_names) > 1:
            raise _refusal(name, "has a synaptic current")
        if is_multi_step(neuron) or len(steps) > 1 or neuron not in carrying:
            raise InputError(
                f"a NIR graph is one time step, and {name or 'the model'} runs through a whole "
                "sequence in one call; export a network that takes one step a call, or to ONNX"
            )
        (dynamics, unit), shape = neuron.settings(steps[0]), steps[0].shape[1:]
        chains[name] = {name: _neuron(name, dynamics, shape)}
        if unit != 1:
            chains[name][f"{name}.weigh"] = nir.Scale(np.full(shape, unit, np.float32))
    return chains


def _neuron(name: str, dynamics: Dynamics, shape: tuple[int, ...]) -> nir.NIRNode:
    """LIF or IF, or for a readout LI or I. Raises if none of them has these dynamics."""
    if dynamics.merged > 1:
        raise _refusal(name, "merges steps")
    if not dynamics.is_readout and dynamics.top > 1:
        raise _refusal(name, "has memory and several levels")
    if not dynamics.is_readout and (dynamics.reset != "zero" or dynamics.also_resets_at_once):
        raise _refusal(name, "does not simply reset to a fixed potential")
    decay, gain, threshold, rest = (
        np.broadcast_to(as_array(setting), (1, *shape))[0].copy()
        for setting in (dynamics.decay, dynamics.gain, dynamics.threshold, dynamics.rest)
    )
    if not dynamics.resets_late:  # NIR fires above its threshold, and this neuron at it too
        threshold = np.nextafter(threshold, np.float32(-np.inf))
    metadata = {"dt": STEP_SECONDS}
    if (decay == 1).all() and not dynamics.rest:
        resistance = gain / STEP_SECONDS
        if dynamics.is_readout:
            return nir.I(resistance, metadata=metadata)
        return nir.IF(resistance, threshold, rest, metadata=metadata)
    if (decay == 1).any():
        raise _refusal(name, "has no leak in some channels, or none towards its rest")
    tau, resistance = STEP_SECONDS / (1 - decay), gain / (1 - decay)
    if dynamics.is_readout:
        return nir.LI(tau, resistance, rest, metadata=metadata)
    return nir.LIF(tau, resistance, rest, threshold, rest, metadata=metadata)


def _refusal(name: str, cause: str) -> InputError:
    return InputError(f"{name or 'the model'} {cause}, unlike NIR's LIF and LI; export to ONNX")
