"""What stands in for each kind of neuron, or why nothing can."""

from typing import Any

from torch import nn

from crest_plugin.inspection.hosts import is_host_neuron, lineage
from crest_plugin.nn.fsn import FSN

RELUS = (nn.ReLU, nn.ReLU6)
_OTHER_ACTIVATIONS = (nn.LeakyReLU, nn.PReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Mish, nn.Hardswish)
_SNNTORCH_CURRENTS = {"Leaky": 0, "Lapicque": 0, "Synaptic": 1, "Alpha": 2}


def is_candidate(module: nn.Module) -> bool:
    """Whether a conversion report should speak of this module."""
    return isinstance(module, RELUS + _OTHER_ACTIVATIONS) or is_host_neuron(module)


def obstacle(module: nn.Module) -> str | None:
    """Why no few-spikes neuron can stand in for this candidate, or None if one can."""
    if isinstance(module, RELUS):
        return None
    if isinstance(module, _OTHER_ACTIVATIONS):
        return "it gives negative values, which spikes cannot carry"
    if any(next(child.parameters(), None) is not None for child in module.children()):
        return "it holds layers of its own, such as recurrent weights"
    family = lineage(module)
    plain_node = family & {"spikingjelly.BaseNode", "spikingjelly.SimpleBaseNode"}
    if _currents(module) is not None or (plain_node and "spikingjelly.OTTTLIFNode" not in family):
        return None
    return "it is not a LIF-like neuron with the usual inputs and outputs"


def replacement(module: Any, steps: int, alpha: float, learn_alpha: bool) -> FSN:
    """The few-spikes neuron that is called as ``module`` is."""
    settings: dict[str, Any] = {"steps": steps, "alpha": alpha, "learn_alpha": learn_alpha}
    if isinstance(module, RELUS):
        settings["alpha"] = min(alpha, ceiling(module))
        return FSN(inplace=module.inplace, **settings)
    currents = _currents(module)
    if currents is None:
        from crest_plugin.spikingjelly import FSNode

        store_v_seq = getattr(module, "store_v_seq", False)
        return FSNode(step_mode=module.step_mode, store_v_seq=store_v_seq, **settings)
    from crest_plugin.snntorch import FewSpike, SynapticFewSpike

    settings.update(init_hidden=module.init_hidden, output=module.output)
    return SynapticFewSpike(currents, **settings) if currents else FewSpike(**settings)


def ceiling(module: nn.Module) -> float:
    """The greatest value that the module can give."""
    return 6.0 if isinstance(module, nn.ReLU6) else float("inf")


def _currents(module: nn.Module) -> int | None:
    """How many synaptic currents an snnTorch neuron returns; None for any other module."""
    owner = next(cls for cls in type(module).__mro__ if "forward" in vars(cls))
    return _SNNTORCH_CURRENTS.get(owner.__name__) if is_host_neuron(module) else None
