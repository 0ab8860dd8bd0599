"""The counting neuron that remembers as a host's neuron does, or why there is none."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import torch
from torch import nn

from crest_plugin.inspection import snntorch_internals, spikingjelly_internals
from crest_plugin.inspection.hosts import lineage, package_of
from crest_plugin.inspection.inputs import forked_random_state
from crest_plugin.nn.memory import Remembering

_REPRODUCED = {
    "spikingjelly": ("IFNode", "LIFNode", "ParametricLIFNode", "SimpleIFNode", "SimpleLIFNode"),
    "snntorch": ("Leaky", "Synaptic", "Lapicque"),
}
_NO_DYNAMICS = ("__init__", "__repr__", "extra_repr", "supported_backends")


def obstacle(module: nn.Module) -> str | None:
    """Why no counting neuron remembers as this host's neuron does, or None if one does."""
    classes = type(module).__mro__
    kind = next((cls for cls in classes if cls.__name__ in _reproduced(cls)), None)
    if kind is None:
        return f"no few-spikes neuron remembers as {type(module).__name__} does"
    for owner in (module, *classes[: classes.index(kind)]):
        for name in vars(owner):
            if name not in _NO_DYNAMICS and _is_method(kind, name):
                return f"its {name} is not {kind.__name__}'s, so what it remembers is unknown"
    if package_of(kind) == "snntorch":
        return _snntorch_obstacle(module) or _surrogate_obstacle(module, "spike_grad")
    return _node_obstacle(module) or _surrogate_obstacle(module, "surrogate_function")


def replacement(module: nn.Module, merge_steps: int, copied: Callable[[Any], Any]) -> Remembering:
    """The counting neuron, with what ``copied`` makes of the module's tensors and surrogate."""
    is_snntorch = "snntorch.SpikingNeuron" in lineage(module)
    neuron = (_few_spike if is_snntorch else _node)(module, merge_steps, copied)
    for name, parameter in module.named_parameters(recurse=False, remove_duplicate=False):
        setattr(neuron, _our_name(name), copied(parameter))
    saved = module.state_dict().keys()
    for name, buffer in module.named_buffers(recurse=False, remove_duplicate=False):
        if name in neuron.state_names:
            setattr(neuron, name, buffer.new_zeros(0))
        else:
            neuron.register_buffer(_our_name(name), copied(buffer), persistent=name in saved)
    return neuron


def _reproduced(cls: type) -> tuple[str, ...]:
    return _REPRODUCED.get(package_of(cls), ())


def _is_method(cls: type, name: str) -> bool:
    return callable(getattr(cls, name, None))


def _our_name(name: str) -> str:
    return "syn_decay" if name == "alpha" else name  # α is taken


def _node_obstacle(node: Any) -> str | None:
    settings = (node.v_threshold, node.v_reset or 0.0, getattr(node, "tau", 2.0))
    if not all(isinstance(setting, Real) for setting in settings):
        return "its threshold, reset or τ is a tensor, where FSNode takes a number"
    if node.v_threshold <= 0 or settings[2] <= 1:
        return "FSNode needs a threshold above 0 and a τ above 1"
    return None


def _snntorch_obstacle(neuron: Any) -> str | None:
    reset, is_leaky = snntorch_internals.reset_in_use(neuron), "snntorch.Leaky" in lineage(neuron)
    if reset is None:
        return "its state_function was replaced, so what it remembers is unknown"
    if reset == "zero" and not is_leaky:
        return "its reset to zero drops a step's input too, which Leaky's does not"
    if neuron.state_quant and "snntorch.Synaptic" in lineage(neuron):
        return "it quantises its synaptic current"
    worth = neuron.graded_spikes_factor
    if isinstance(worth, nn.Parameter) or worth.numel() > 1 or not _worth(neuron):
        return "its graded_spikes_factor is not one fixed number above 0"
    return None


def _surrogate_obstacle(neuron: nn.Module, name: str) -> str | None:
    function = getattr(neuron, name)
    held = function.buffers() if isinstance(function, nn.Module) else ()
    device = next((buffer.device for buffer in held), "cpu")
    distances = torch.tensor([-9, -1, -1e-3, 1e-3, 1, 9], device=device)
    with forked_random_state(neuron):
        is_step = distances.is_meta or function(distances).equal(distances.gt(0).float())
    return None if is_step else f"its {name} gives other values than 0 and 1"


def _worth(neuron: Any) -> float:
    factor = neuron.graded_spikes_factor
    return 1.0 if factor.is_meta else float(factor)


def _node(node: Any, merge_steps: int, copied: Callable[[Any], Any]) -> Remembering:
    from crest_plugin.spikingjelly import FSNode  # the hosts are imported only when needed

    is_parametric = "spikingjelly.ParametricLIFNode" in lineage(node)
    is_leaky = hasattr(node, "decay_input")
    leak: dict[str, Any] = {"init_tau": 2.0}  # its w takes the place of this
    if not is_parametric:
        leak = {"tau": float(node.tau) if is_leaky else math.inf}
    neuron = FSNode(
        **leak,
        decay_input=is_leaky and node.decay_input,
        v_threshold=node.v_threshold,
        v_reset=node.v_reset,
        surrogate_function=copied(node.surrogate_function),
        detach_reset=node.detach_reset,
        merge_steps=merge_steps,
        step_mode=node.step_mode,
        store_v_seq=getattr(node, "store_v_seq", False),
    )
    neuron.set_reset_value("v", spikingjelly_internals.rest_value(node, "v"))
    neuron.reset_state()
    return neuron


def _few_spike(original: Any, merge_steps: int, copied: Callable[[Any], Any]) -> Remembering:
    from crest_plugin.snntorch import FewSpike, LapicqueFewSpike, SynapticFewSpike

    options: dict[str, Any] = {
        "beta": 1.0,  # its own tensors take the place of this and of syn_decay
        "spike_grad": copied(original.spike_grad),
        "init_hidden": original.init_hidden,
        "reset_mechanism": snntorch_internals.reset_in_use(original),
        "state_quant": copied(original.state_quant),
        "output": original.output,
        "graded_spikes_factor": _worth(original),
        "reset_delay": getattr(original, "reset_delay", True),
        "merge_steps": merge_steps,
    }
    if "snntorch.Synaptic" in lineage(original):
        return SynapticFewSpike(1, syn_decay=torch.ones(()), **options)
    return (LapicqueFewSpike if "snntorch.Lapicque" in lineage(original) else FewSpike)(**options)
