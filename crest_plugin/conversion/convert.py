"""``crest.convert``."""

import logging
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, overload

import torch
from torch import nn

from crest_plugin.checks import one_of, whole_number
from crest_plugin.conversion import counting, replacements
from crest_plugin.conversion.calibration import Calibrator
from crest_plugin.conversion.copying import Copier
from crest_plugin.conversion.readouts import defined_last
from crest_plugin.conversion.rehearsal import Rehearsal
from crest_plugin.conversion.report import ConversionReport, MemoryLossWarning, report_on
from crest_plugin.conversion.stillness import repeats_still_input
from crest_plugin.errors import InputError
from crest_plugin.inspection.hosts import is_host_neuron
from crest_plugin.inspection.inputs import Inputs
from crest_plugin.nn.few_spikes import check_settings
from crest_plugin.nn.fsn import FSN
from crest_plugin.nn.memory import MOST_MERGED, remembering_neurons

_DEFAULT_STEPS, _DEFAULT_ALPHA = 5, 3.0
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
    "{0!r} was converted as a hidden neuron, but may be the final one, which should hand over its "
    "potential. Give convert a sample to find out, or pass readout={0!r} or readout=()."
)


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
        merge_steps: G. One step stands for G of the model's, and is fed their mean.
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
    _check_merging(model, merge_steps, memory)
    steps_of = _steps_of(model, steps, alpha)
    if isinstance(sample, Iterator):  # it is read twice
        sample = list(sample)
    reasons = _reasons_to_leave(model, _named(model, "keep", keep))
    hosts = [module for module in steps_of if is_host_neuron(module) and module not in reasons]
    may_run_once = bool(hosts) and set(hosts) == set(_stateful(model)) and merge_steps == 1
    is_still = False
    if may_run_once and sample is not None and not memory:
        is_still = repeats_still_input(model, sample)
    keeps_memory = not is_still if memory is None else memory
    if keeps_memory:
        reasons |= {module: why for module in hosts if (why := counting.obstacle(module))}

    copier = Copier(model)
    new: dict[nn.Module, FSN] = {}
    for module, count in steps_of.items():
        if module in reasons:
            continue
        if keeps_memory and is_host_neuron(module):
            new[module] = counting.replacement(module, merge_steps, copier.part)
        else:
            new[module] = replacements.replacement(
                module, count, alpha or _DEFAULT_ALPHA, learn_alpha
            )
        new[module].train(module.training)
    graded = [module for module in new if not new[module].remembers]
    for neuron in remembering_neurons(model):
        if neuron.counts and neuron.top == 1 and neuron.merge_steps < merge_steps:
            if neuron not in _named(model, "keep", keep):
                new[neuron] = counting.merged(copier.part(neuron), merge_steps)
    converted = copier.whole(new)

    notes: list[str] = []
    alarms: dict[str, type[Warning]] = {}
    forgetting = [module for module in graded if is_host_neuron(module)]
    if forgetting:
        notes.append(_RUN_ONCE if is_still else _MEMORY_DROPPED)
        if memory is None:
            logging.getLogger(__name__).warning("crest.convert: %s", _RUN_ONCE)
    final: list[nn.Module] = []
    if sample is not None and graded:
        calibrators = [Calibrator(new[old], replacements.ceiling(old)) for old in graded]
        found = Rehearsal(converted, sample, calibrators).final_neurons
        # A lone neuron is meant to fire.
        final = [old for old in forgetting if new[old] in found and old is not model]
    elif forgetting:
        last, runs_last = defined_last(model)
        final = [old for old in forgetting if old is last]
        if final and not runs_last and readout is None:
            alarms[_READOUT_UNCLEAR.format(*_names(model, [final.pop()]))] = UserWarning
    for module in final if readout is None else _named(model, "readout", readout):
        if module in new:
            new[module].become_readout()

    if merge_steps > 1:
        notes.append(_MERGED.format(merge_steps))
        unmerged = [m for m in _stateful(model) if not _merges(new.get(m, m), merge_steps)]
        reasons = dict.fromkeys(unmerged, "its memory cannot be merged") | reasons
        if unmerged:
            alarms[_NOT_MERGED.format(_names(model, unmerged), merge_steps)] = MemoryLossWarning
    if hosts and keeps_memory and (unused := _unused(model, graded, steps, alpha, learn_alpha)):
        alarms[_UNUSED.format(", ".join(unused))] = UserWarning
    for alarm, category in alarms.items():
        warnings.warn(alarm, category, stacklevel=_CALLER)
    if not new:
        warnings.warn("convert found no neuron or ReLU module to replace", stacklevel=_CALLER)
    return (converted, report_on(model, new, reasons, [*notes, *alarms])) if report else converted


def _check_merging(model: nn.Module, merge_steps: int, memory: bool | None) -> None:
    whole_number("merge_steps", merge_steps, high=MOST_MERGED)
    one_of("memory", memory, (None, True, False))
    if merge_steps > 1 and memory is False:
        raise InputError("merge_steps is for neurons with memory; omit it, or memory=False")
    for neuron in remembering_neurons(model):
        if neuron.merge_steps not in (1, merge_steps):
            raise InputError(
                f"{_names(model, [neuron])[0]!r} already merges {neuron.merge_steps} steps; pass "
                f"merge_steps={neuron.merge_steps}, or convert the original"
            )


def _steps_of(
    model: nn.Module, steps: int | Mapping[str, int] | None, alpha: float | None
) -> dict[nn.Module, int]:
    """Each candidate, with the K that it has if it gets no memory."""
    by_name = {"": _DEFAULT_STEPS, **_by_name(steps)}
    steps_of = {}
    for prefix in sorted(by_name, key=len):
        check_settings(by_name[prefix], _DEFAULT_ALPHA if alpha is None else alpha)
        steps_of |= dict.fromkeys(_candidates(_named(model, "steps", prefix)), by_name[prefix])
    return steps_of


def _by_name(steps: int | Mapping[str, int] | None) -> Mapping[str, int]:
    if steps is None:
        return {}
    return steps if isinstance(steps, Mapping) else {"": steps}


def _unused(
    model: nn.Module,
    graded: list[nn.Module],
    steps: int | Mapping[str, int] | None,
    alpha: float | None,
    learn_alpha: bool,
) -> list[str]:
    """The settings of graded neurons that were given and reach none."""
    unused = [
        f"steps[{name!r}]" if name else "steps"
        for name in _by_name(steps)
        if set(graded).isdisjoint(_named(model, "steps", name))
    ]
    given = {"alpha": alpha, "learn_alpha": learn_alpha}
    return unused + [name for name, value in given.items() if value and not graded]


def _stateful(model: nn.Module) -> list[nn.Module]:
    return list(filter(counting.carries_state, model.modules()))


def _merges(module: nn.Module, merge_steps: int) -> bool:
    return getattr(module, "merge_steps", 1) == merge_steps


def _names(model: nn.Module, modules: list[nn.Module]) -> list[str]:
    return [name for name, module in model.named_modules() if module in modules]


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
