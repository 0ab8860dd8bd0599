"""What a conversion did."""

from dataclasses import dataclass

from crest_plugin.text_table import Tabular, TextTable


class MemoryLossWarning(UserWarning):
    """Neurons that carried a potential from one time step to the next were replaced."""


@dataclass(frozen=True)
class Change:
    """One neuron or activation: what it was, what it is now (None if it was left), and why."""

    name: str
    was: str
    now: str | None
    reason: str


@dataclass(frozen=True, repr=False)
class ConversionReport(Tabular):
    """Prints as a table. ``notes`` holds advice on the model as a whole."""

    replaced: list[Change]
    left: list[Change]
    notes: list[str]

    def table(self) -> TextTable:
        rows = [
            (change.name or "(model)", change.was, change.now or "left as it was", change.reason)
            for change in self.replaced + self.left
        ]
        return TextTable([("Layer", "Was", "Now", "Why"), *rows], self.notes, left=4)
