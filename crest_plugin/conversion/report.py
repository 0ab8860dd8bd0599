"""What a conversion did."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from crest_plugin.conversion.functions import activation_functions
from crest_plugin.nn.dynamics import Setting
from crest_plugin.nn.fsn import FSN
from crest_plugin.nn.memory import Remembering
from crest_plugin.text_table import Tabular, TextTable


class MemoryLossWarning(UserWarning):
    """Steps were merged, but a layer with memory was left, and still takes each step for one."""


@dataclass(frozen=True)
class Change:
    """One neuron or activation: what it was, what it is now (None if it was left), and why.

    ``remembers`` says what the new neuron carries from step to step, and is empty for nothing.
    """

    name: str
    was: str
    now: str | None
    reason: str
    remembers: str = ""


@dataclass(frozen=True, repr=False)
class ConversionReport(Tabular):
    """Prints as a table. ``notes`` holds advice on the model as a whole."""

    replaced: list[Change]
    left: list[Change]
    notes: list[str]

    def table(self) -> TextTable:
        rows = [("Layer", "Was", "Now", "Remembers", "Why")]
        for change in self.replaced + self.left:
            now = (change.now, change.remembers or "nothing") if change.now else (_LEFT, "")
            rows.append((change.name or "(model)", change.was, *now, change.reason))
        return TextTable(rows, self.notes, left=5)


_LEFT = "left as it was"


def report_on(
    model: nn.Module,
    new: Mapping[nn.Module, FSN],
    reasons: Mapping[nn.Module, str],
    notes: list[str],
) -> ConversionReport:
    """The report on a model whose modules got these ``new`` neurons, or were left for a reason."""
    replaced, left = [], []
    for name, module in model.named_modules():
        was = type(module).__name__
        if module in new:
            neuron = new[module]
            reason = "it is a final neuron" if neuron.output else ""
            replaced.append(Change(name, was, _described(neuron), reason, _memory_of(neuron)))
        elif module in reasons:
            left.append(Change(name, was, None, reasons[module]))
        else:
            left += [
                Change(name, f"{function}() in {was}", None, "only modules can be replaced")
                for function in activation_functions(module)
            ]
    return ConversionReport(replaced, left, notes)


def _described(neuron: FSN) -> str:
    name = type(neuron).__name__
    if neuron.output:
        return f"{name} readout"
    if isinstance(neuron, Remembering) and neuron.counts:
        return f"{name}(steps={neuron.steps}, merge_steps={neuron.merge_steps})"
    return f"{name}(steps={neuron.steps}, alpha={neuron.alpha:.4g})"


@torch.no_grad()
def _memory_of(neuron: FSN) -> str:
    if not (isinstance(neuron, Remembering) and neuron.remembers):
        return ""
    dynamics = neuron.dynamics(torch.zeros(0))
    memory = f"{' and '.join(neuron.state_names)}: decay {_span(dynamics.decay)}"
    return memory if neuron.output else f"{memory}, threshold {_span(dynamics.threshold)}"


def _span(setting: Setting) -> str:
    if not isinstance(setting, Tensor):
        return f"{setting:.3g}"
    if setting.is_meta:
        return "to be loaded"
    low, high = setting.min().item(), setting.max().item()
    return f"{low:.3g}" if low == high else f"{low:.3g} to {high:.3g}"
