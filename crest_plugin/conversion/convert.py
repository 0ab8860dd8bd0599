"""``crest.convert``."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal, overload

import torch
from torch import nn

from crest_plugin.conversion import replacements
from crest_plugin.conversion.calibration import Calibrator
from crest_plugin.conversion.copying import copy_with
from crest_plugin.conversion.functions import activation_functions
from crest_plugin.conversion.readouts import defined_last
from crest_plugin.conversion.rehearsal import Rehearsal
from crest_plugin.conversion.report import Change, ConversionReport, MemoryLossWarning
from crest_plugin.errors import InputError
from crest_plugin.inspection.hosts import is_host_neuron
from crest_plugin.inspection.inputs import Inputs
from crest_plugin.nn.few_spikes import check_settings
from crest_plugin.nn.fsn import FSN

_DEFAULT_STEPS = 5
_CALLER = 3  # frames up from a warning, past convert's decorator
_MEMORY_LOST = (
    "Few-spikes neurons keep no memory from one time step to the next, and the replaced neurons "
    "did. If the model relies on that, put time into channels (as MESTOR does), or keep chosen "
    "layers LIF with keep=[...]. Train the converted model either way."
)
_READOUT_UNCLEAR = (
    "{0!r} was converted as a hidden neuron, but may be the final one, which should hand over its "
    "potential. Give convert a sample to find out, or pass readout={0!r} or readout=()."
)
_RUN_ONCE = (
    "The model repeats a still input, so every time step now gives the same result. Run one step "
    "instead: that is where the speed comes from. Train the converted model."
)


@overload
def convert(
    model: nn.Module, sample: Inputs | None = None, *, report: Literal[True], **options: Any
) -> tuple[nn.Module, ConversionReport]: ...
@overload
def convert(model: nn.Module, sample: Inputs | None = None, **options: Any) -> nn.Module: ...
# The copy is for training, and the rehearsal needs autograd.
@torch.inference_mode(False)  # type: ignore[misc]  # the overloads abridge the options
def convert(
    model: nn.Module,
    sample: Inputs | None = None,
    *,
    steps: int | Mapping[str, int] = _DEFAULT_STEPS,
    alpha: float = 3.0,
    learn_alpha: bool = False,
    keep: str | Iterable[str] = (),
    readout: str | Iterable[str] | None = None,
    report: bool = False,
) -> nn.Module | tuple[nn.Module, ConversionReport]:
    """A copy of ``model`` with few-spikes neurons in place of LIF-like neurons and ReLUs.

    The copy is called exactly as the model was. Layers are named as in ``named_modules()``, and a
    container's name covers all that is in it.

    Args:
        model: A SpikingJelly, snnTorch or plain PyTorch model. It is not changed.
        sample: A batch, a tuple of the model's arguments, or a DataLoader. The copy runs on it, in
            the model's own mode, to set each layer's α and to find the final neurons.
        steps: K for all layers, or ``{name: K}``; the innermost name wins, and others get 5.
        alpha: α, where no sample sets it.
        learn_alpha: Learn each layer's α in training.
        keep: Layers to leave as they are.
        readout: The neurons that hand over their potential. By default, the final ones.
        report: Return ``(copy, report)``, which lists what was replaced, what was left and why.

    Warns:
        MemoryLossWarning: If neurons with memory were replaced, unless the sample shows that the
            model only repeats a still input.

    Example:
        >>> model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
        >>> crest.convert(model, steps=4)[1]
        FSN(steps=4, alpha=3)
    """
    steps_of = {"": _DEFAULT_STEPS, **steps} if isinstance(steps, Mapping) else {"": steps}
    for count in steps_of.values():
        check_settings(count, alpha)
    names = {module: name for name, module in model.named_modules()}
    reasons = _reasons_to_leave(model, _named(model, "keep", keep))
    new: dict[nn.Module, FSN] = {}
    for prefix in sorted(steps_of, key=len):
        for module in _candidates(_named(model, "steps", prefix)):
            if module not in reasons:
                neuron = replacements.replacement(module, steps_of[prefix], alpha, learn_alpha)
                new[module] = neuron.train(module.training)
    converted = copy_with(model, new)

    with_memory = [module for module in new if is_host_neuron(module)]
    notes = [_MEMORY_LOST] if with_memory else []
    if sample is not None:
        calibrators = [Calibrator(new[old], replacements.ceiling(old)) for old in new]
        rehearsal = Rehearsal(converted, sample, calibrators)
        final = [old for old in with_memory if new[old] in rehearsal.final_neurons]
        final = [old for old in final if old is not model]  # a lone neuron is meant to fire
        keeps_memory = any(map(is_host_neuron, reasons))
        if with_memory and rehearsal.repeats_still_input and not keeps_memory:
            notes = [_RUN_ONCE]
    else:
        last, runs_last = defined_last(model)
        final = [old for old in with_memory if old is last]
        if final and not runs_last and readout is None:
            notes.append(_READOUT_UNCLEAR.format(names[final.pop()]))
            warnings.warn(notes[-1], stacklevel=_CALLER)
    if readout is not None:
        final = _named(model, "readout", readout)
    for module in final:
        if module in new:
            new[module].become_readout()
    if _MEMORY_LOST in notes:
        warnings.warn(_MEMORY_LOST, MemoryLossWarning, stacklevel=_CALLER)
    if not new:
        warnings.warn("convert found no neuron or ReLU module to replace", stacklevel=_CALLER)
    return (converted, _report(names, new, reasons, notes)) if report else converted


def _named(model: nn.Module, argument: str, names: str | Iterable[str]) -> list[nn.Module]:
    """The modules with these names, and all that is in them."""
    known = dict(model.named_modules(remove_duplicate=False))
    modules: list[nn.Module] = []
    for name in [names] if isinstance(names, str) else names:
        if name not in known:
            choices = [key for key, module in known.items() if replacements.is_candidate(module)]
            raise InputError(f"{argument} names {name!r}, but the model's neurons are {choices}")
        modules += known[name].modules()
    return modules


def _candidates(modules: Iterable[nn.Module]) -> list[nn.Module]:
    return [module for module in modules if replacements.is_candidate(module)]


def _reasons_to_leave(model: nn.Module, kept: list[nn.Module]) -> dict[nn.Module, str]:
    reasons = dict.fromkeys(_candidates(kept), "named in keep")
    for module in _candidates(model.modules()):
        if module not in reasons and (reason := replacements.obstacle(module)):
            reasons.update(dict.fromkeys(_candidates(module.modules()), reason))
    return reasons


def _report(
    names: dict[nn.Module, str],
    new: dict[nn.Module, FSN],
    reasons: dict[nn.Module, str],
    notes: list[str],
) -> ConversionReport:
    replaced, left = [], []
    for module, name in names.items():
        was = type(module).__name__
        if module in new:
            neuron = new[module]
            now = type(neuron).__name__
            if neuron.output:
                replaced.append(Change(name, was, f"{now} readout", "it is a final neuron"))
            else:
                now += f"(steps={neuron.steps}, alpha={neuron.alpha:.4g})"
                replaced.append(Change(name, was, now, ""))
        elif module in reasons:
            left.append(Change(name, was, None, reasons[module]))
        else:
            left += [
                Change(name, f"{function}() in {was}", None, "only modules can be replaced")
                for function in activation_functions(module)
            ]
    return ConversionReport(replaced, left, notes)
