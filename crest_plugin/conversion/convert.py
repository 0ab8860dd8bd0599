"""``crest.convert``."""

import logging
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, overload

import torch
from torch import nn

from crest_plugin.checks import one_of
from crest_plugin.conversion import counting, merging, replacements
from crest_plugin.conversion.calibration import Calibrator
from crest_plugin.conversion.copying import Copier
from crest_plugin.conversion.grades import Grades
from crest_plugin.conversion.naming import listed, named
from crest_plugin.conversion.readouts import defined_last
from crest_plugin.conversion.rehearsal import Rehearsal
from crest_plugin.conversion.report import ConversionReport, MemoryLossWarning, report_on
from crest_plugin.conversion.stillness import repeats_still_input
from crest_plugin.inspection.hosts import is_host_neuron
from crest_plugin.inspection.inputs import Inputs
from crest_plugin.nn.fsn import FSN

_CALLER = 3  # frames up from a warning, past convert's decorator
_MEMORY_DROPPED = (
    "The new neurons keep no memory from one time step to the next, and the replaced neurons did. "
    "Put time into channels (as MESTOR does), and train the converted model."
)
_RUN_ONCE = (
    "The sample shows a still input, so the new neurons keep no memory and every time step gives "
    "the same result. Run one step instead: that is where the speed comes from. The copy does not "
    "give the original's answers, so train it. To keep a trained model's, pass memory=True."
)
_MERGED = (
    "One step now stands for {0}. Feed the mean of every {0} frames, and run 1/{0} of the steps. "
    "A neuron sends its count of spikes / {0}, so means over time stay and sums shrink."
)
_NOT_MERGED = (
    "The memory of {0} cannot be merged, so each takes a step for one where it stands for {1}. "
    "Train the converted model, or convert without merge_steps."
)
_UNUSED = (
    "{0} applied to nothing: neurons that keep their memory count spikes, and take K and α from "
    "merge_steps. For graded neurons without memory, pass memory=False."
)
_READOUT_UNCLEAR = (
    "{0} was converted as a hidden neuron, but may be the final one, which should hand over its "
    "potential. Give convert a sample to find out, or pass readout={0} or readout=()."
)
_NOTHING_REPLACED = "convert found no neuron or ReLU module to replace; report=True says why"


@overload
def convert(
    model: nn.Module,
    sample: Inputs | None = None,
    merge_steps: int = 1,
    *,
    report: Literal[True],
    **options: Any,
) -> tuple[nn.Module, ConversionReport]: ...
@overload
def convert(
    model: nn.Module, sample: Inputs | None = None, merge_steps: int = 1, **options: Any
) -> nn.Module: ...
# The copy is for training, and the rehearsal needs autograd.
@torch.inference_mode(False)  # type: ignore[misc]  # the overloads abridge the options
def convert(
    model: nn.Module,
    sample: Inputs | None = None,
    merge_steps: int = 1,
    *,
    memory: bool | None = None,
    steps: int | Mapping[str, int] | None = None,
    alpha: float | None = None,
    learn_alpha: bool = False,
    keep: str | Iterable[str] = (),
    readout: str | Iterable[str] | None = None,
    report: bool = False,
) -> nn.Module | tuple[nn.Module, ConversionReport]:
    """A copy of ``model`` with few-spikes neurons in place of LIF-like neurons and ReLUs.

    The copy is called exactly as the model was, and its neurons remember as the model's did. Layers
    are named as in ``named_modules()``, and a container's name covers all that is in it.

    Args:
        model: A SpikingJelly, snnTorch or plain PyTorch model. It is not changed.
        sample: A batch, a tuple of the model's arguments, or a DataLoader. It shows whether the
            input is still, and sets the α of neurons without memory, in the model's own mode.
        merge_steps: G. One step stands for G of the model's, and is fed their mean. A model
            from ``fit`` or ``load`` gets a transform that does so.
        memory: True keeps it. False gives graded neurons without it, which need training. By
            default it is kept, unless G is 1 and the sample shows a still input.
        steps: K for all neurons without memory, or ``{name: K}``; the innermost name wins, and
            others get 5.
        alpha: Their α where no sample sets it; 3 by default.
        learn_alpha: Learn their α in training.
        keep: Layers to leave as they are.
        readout: The neurons that hand over their potential. By default none where memory is
            kept, and otherwise the final ones.
        report: Return ``(copy, report)``, which lists what was replaced, what was left and why.

    Warns:
        MemoryLossWarning: If steps are merged and a layer with memory is left as it was.

    Example:
        >>> model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
        >>> crest.convert(model, steps=4)[1]
        FSN(steps=4, alpha=3)
    """
    one_of("memory", memory, (None, True, False))
    merging.check_merge_steps(model, merge_steps, memory)
    grades = Grades(model, steps, alpha, learn_alpha)
    if isinstance(sample, Iterator):  # it is read twice
        sample = list(sample)
    kept = named(model, "keep", keep)
    reasons = _reasons_to_leave(model, kept)
    hosts = [m for m in model.modules() if is_host_neuron(m) and m not in reasons]
    stateful = merging.stateful_layers(model)
    may_run_once = bool(hosts) and hosts == stateful and merge_steps == 1 and not memory
    is_still = may_run_once and sample is not None and repeats_still_input(model, sample)
    keeps_memory = not is_still if memory is None else memory

    copier = Copier(model)
    new = merging.merged_own_neurons(model, merge_steps, kept, copier.part)
    for host in hosts if keeps_memory else ():
        if reason := counting.obstacle(host):
            reasons[host] = reason
        else:
            new[host] = counting.replacement(host, merge_steps, copier.part)
    others = [m for m in _candidates(model.modules()) if m not in reasons and m not in new]
    graded = {module: grades.neuron_for(module) for module in others}
    new |= graded
    for module, neuron in new.items():
        neuron.train(module.training)
    converted = copier.whole(new)
    is_newly_merged = merge_steps > 1 and any(merging.merges(n, merge_steps) for n in new.values())
    if is_newly_merged and hasattr(type(converted), "merge_frames"):  # as what fit gives has
        converted.merge_frames(merge_steps)  # type: ignore[operator]

    final, unclear = _calibrate_and_find_final(model, converted, graded, sample)
    for module in final if readout is None else named(model, "readout", readout):
        if module in new:
            new[module].become_readout()

    notes: list[str] = []
    alarms: dict[str, type[Warning]] = {}
    if hosts and not keeps_memory:
        notes.append(_RUN_ONCE if is_still else _MEMORY_DROPPED)
    if is_still and memory is None:
        logging.getLogger(__name__).warning("crest.convert: %s", _RUN_ONCE)
    if unclear and readout is None:
        alarms[_READOUT_UNCLEAR.format(listed(model, unclear))] = UserWarning
    if hosts and keeps_memory and (unused := grades.unused_by(graded)):
        alarms[_UNUSED.format(", ".join(unused))] = UserWarning
    if merge_steps > 1:
        notes.append(_MERGED.format(merge_steps))
        if unmerged := [m for m in stateful if not merging.merges(new.get(m, m), merge_steps)]:
            reasons = dict.fromkeys(unmerged, "its memory cannot be merged") | reasons
            alarms[_NOT_MERGED.format(listed(model, unmerged), merge_steps)] = MemoryLossWarning
    if not new:
        alarms[_NOTHING_REPLACED] = UserWarning
    for alarm, category in alarms.items():
        warnings.warn(alarm, category, stacklevel=_CALLER)
    return (converted, report_on(model, new, reasons, [*notes, *alarms])) if report else converted


def _calibrate_and_find_final(
    model: nn.Module, converted: nn.Module, graded: dict[nn.Module, FSN], sample: Inputs | None
) -> tuple[list[nn.Module], list[nn.Module]]:
    """The hosts' neurons, of those now graded, that are final, and those that may be."""
    hosts = [old for old in graded if is_host_neuron(old)]
    if sample is None or not graded:
        last, runs_last = defined_last(model)
        final = [old for old in hosts if old is last]
        return (final, []) if runs_last else ([], final)
    calibrators = [Calibrator(graded[old], replacements.ceiling(old)) for old in graded]
    found = Rehearsal(converted, sample, calibrators).final_neurons
    # A lone neuron is meant to fire.
    return [old for old in hosts if graded[old] in found and old is not model], []


def _candidates(modules: Iterable[nn.Module]) -> list[nn.Module]:
    return [module for module in modules if replacements.is_candidate(module)]


def _reasons_to_leave(model: nn.Module, kept: list[nn.Module]) -> dict[nn.Module, str]:
    reasons = dict.fromkeys(_candidates(kept), "named in keep")
    for module in _candidates(model.modules()):
        if module not in reasons and (reason := replacements.obstacle(module)):
            reasons.update(dict.fromkeys(_candidates(module.modules()), reason))
    return reasons
