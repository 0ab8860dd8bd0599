"""What stands in for each kind of neuron, or why nothing can."""

from typing import Any

import torch
from torch import nn

from crest_plugin.inspection.hosts import is_host_neuron, lineage, package_of
from crest_plugin.nn.fsn import FSN

RELUS = (nn.ReLU, nn.ReLU6)
_OTHER_ACTIVATIONS = (
    *(nn.LeakyReLU, nn.PReLU, nn.RReLU, nn.ELU, nn.CELU, nn.SELU),
    *(nn.GELU, nn.SiLU, nn.Mish, nn.Hardswish),
)
_SNNTORCH_CURRENTS = {"Leaky": 0, "Lapicque": 0, "Synaptic": 1, "Alpha": 2}

# The methods that decide what a neuron gives, unlike those that charge or reset it.
_FIRING_METHODS = (
    "__call__ forward single_step_forward multi_step_forward functional_forward "
    "single_step_functional_forward multi_step_functional_forward neuronal_fire fire"
).split()
# The classes, by package, whose versions of those are known to give no negative or analogue spikes.
_KNOWN_FIRING = {
    "torch": "Module ReLU Hardtanh".split(),
    "snntorch": ["SpikingNeuron", *_SNNTORCH_CURRENTS],
    "spikingjelly": (
        "MemoryModule BaseNode SimpleBaseNode IFNode HalfThresholdIFNode LIFNode ILIFNode "
        "ParametricLIFNode KLIFNode CUBALIFNode ComplementaryLIFNode QIFNode EIFNode RAFNode "
        "AdaptBaseNode IzhikevichNode _OnlineLIFNode SLTTLIFNode"
    ).split(),
}
_NEGATIVE = "it gives negative values, which spikes cannot carry"


def is_candidate(module: nn.Module) -> bool:
    """Whether a conversion report should speak of this module."""
    return isinstance(module, RELUS + _OTHER_ACTIVATIONS) or is_host_neuron(module)


def obstacle(module: nn.Module) -> str | None:
    """Why no few-spikes neuron can stand in for this candidate, or None if one can."""
    if isinstance(module, _OTHER_ACTIVATIONS) or _has_negative_spikes(module):
        return _NEGATIVE
    if any(next(child.parameters(), None) is not None for child in module.children()):
        return "it holds layers of its own, such as recurrent weights"
    if getattr(module, "inhibition", False):
        return "it inhibits its neighbours, which a few-spikes neuron cannot"
    for method in _FIRING_METHODS:
        if method in vars(module):
            return f"its {method} was replaced, so what it gives is unknown"
        owner = _owner(module, method)
        if owner and owner.__name__ not in _KNOWN_FIRING.get(package_of(owner), ()):
            return f"{owner.__name__} has a {method} of its own, so what it gives is unknown"
    is_node = lineage(module) & {"spikingjelly.BaseNode", "spikingjelly.SimpleBaseNode"}
    if isinstance(module, RELUS) or is_node or _currents(module) is not None:
        return None
    return "it is not a LIF-like neuron with the usual inputs and outputs"


def replacement(module: nn.Module, steps: int, alpha: float, learn_alpha: bool) -> FSN:
    """The neuron without memory that is called as ``module`` is, and loads its checkpoints."""
    settings: dict[str, Any] = {"steps": steps, "learn_alpha": learn_alpha}
    if isinstance(module, RELUS):
        neuron = FSN(inplace=module.inplace, **settings)
    else:
        neuron = _host_replacement(module, settings)
    neuron.host_keys = tuple(sorted({*neuron.host_keys, *module.state_dict()}))
    if not neuron.output:
        # Assigned, so that every copy has α's key, whether or not a sample calibrates it.
        neuron.alpha = min(alpha, ceiling(module))
    return neuron


def _host_replacement(module: nn.Module, settings: dict[str, Any]) -> FSN:
    currents, settings["decay"] = _currents(module), 0
    neuron: Any  # the hosts are imported only when needed
    if currents is None:
        from crest_plugin.spikingjelly import FSNode

        store_v_seq = getattr(module, "store_v_seq", False)
        neuron = FSNode(step_mode=str(module.step_mode), store_v_seq=store_v_seq, **settings)
    else:
        from crest_plugin.snntorch import FewSpike, SynapticFewSpike

        settings.update(init_hidden=module.init_hidden, output=module.output)
        neuron = SynapticFewSpike(currents, **settings) if currents else FewSpike(**settings)
        neuron.mem = torch.zeros(0)
    neuron.keeps_potential = True  # the model, or its training loop, may read it
    return neuron


def ceiling(module: nn.Module) -> float:
    """The greatest value that the module can give."""
    return 6.0 if isinstance(module, nn.ReLU6) else float("inf")


def _currents(module: nn.Module) -> int | None:
    """How many synaptic currents an snnTorch neuron returns; None for any other module."""
    owner = _owner(module, "forward")
    return _SNNTORCH_CURRENTS.get(owner.__name__) if owner and is_host_neuron(module) else None


def _has_negative_spikes(module: nn.Module) -> bool:
    if lineage(module) & {"spikingjelly.TernaryIFNode", "spikingjelly.TernaryLIFNode"}:
        return True
    factor = getattr(module, "graded_spikes_factor", None)
    return factor is not None and not factor.is_meta and bool((factor < 0).any())


def _owner(module: nn.Module, method: str) -> type | None:
    """The class whose version of ``method`` the module uses."""
    return next((cls for cls in type(module).__mro__ if method in vars(cls)), None)
