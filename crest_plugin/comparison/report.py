"""The result of ``crest.compare``."""

import csv
import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crest_plugin.checks import one_of, whole_number
from crest_plugin.comparison import intervals, plots
from crest_plugin.comparison.plan import Plan, Run
from crest_plugin.comparison.runs import model_of
from crest_plugin.errors import InputError
from crest_plugin.files import atomic_path
from crest_plugin.models.trained import TrainedModel
from crest_plugin.text_table import Tabular, TextTable, in_spreadsheet

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILES = ("results.json", "results.csv", "results.md", "results.tex", "time.png", "energy.png")

_MOST_SIDES_ACROSS = 4  # that a terminal can hold
_SCORE_NAMES = {"accuracy": "Accuracy", "map": "mAP", "iou": "IoU"}
_COSTS = {  # each column's key, and its factor
    "Memory (MB)": ("peak_memory_mb", 1),
    "Inference (ms)": ("inference_ms", 1),
    "Spikes": ("spikes", 1),
    "Energy (µJ)": ("energy_mj", 1e3),
    "First layer (µJ)": ("first_layer_mj", 1e3),
    "Other synapses (µJ)": ("other_synapses_mj", 1e3),
    "Neurons (µJ)": ("neurons_mj", 1e3),
}


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Tabular):
    """It prints as a table. ``comparison["fsn"]`` is that side's figures.

    Attributes:
        results: Each side's figures by its label, as docs/comparing.md lists them.
        score: The key of the score that sides are tuned and ranked by.
        baseline: The label of the side that the others are judged against.
        notes: The method, and each side's settings.
    """

    results: dict[str, dict[str, Any]]
    score: str
    baseline: str
    notes: list[str]
    _measured: dict[str, intervals.Measured]
    _plan: Plan
    _runs: dict[str, list[Run]]

    def __getitem__(self, label: str) -> dict[str, Any]:
        return self.results[label]

    def difference(self, label: str, other: str) -> tuple[float, float, str]:
        """How far one side's score is above another's, the 95% margin of that, and the verdict."""
        for name in (label, other):
            one_of("a side", name, self.results)
        pair = self._measured[label], self._measured[other]
        gap = self[label][self.score] - self[other][self.score]
        return gap, intervals.margin_of_difference(*pair), intervals.verdict(*pair)

    def model(self, label: str, seed: int = 0) -> TrainedModel:
        """One of a side's trained models."""
        one_of("a side", label, self.results)
        if not self._runs:
            raise InputError("the models were not kept; give compare a folder as out")
        runs = self._runs[label]
        return model_of(self._plan, runs[whole_number("seed", seed, 0, len(runs) - 1)])

    def rows(self) -> list[dict[str, str]]:
        """Each side's cells by column, as text."""
        return [self._row(label, figures) for label, figures in self.results.items()]

    def table(self) -> TextTable:
        cells = self._cells()
        if len(self.results) <= _MOST_SIDES_ACROSS:
            cells = [list(column) for column in zip(*cells, strict=True)]
        return TextTable(cells, self.notes, left=1)

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """``results``, as plain values of its own."""
        return json.loads(self.to_json())

    def to_json(self) -> str:
        """``results`` as one JSON object."""
        return json.dumps(self.results, indent=1, default=str)

    def plot_time(self) -> "Figure":
        """Each side's validation score against its training time."""
        return plots.against_time(self.results, self._score_name)

    def plot_energy(self) -> "Figure":
        """Each side's test score against its energy. Sides of one neuron are joined as a front."""
        return plots.against_energy(self.results, self.score, self._score_name)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write ``results`` as .json, .csv, .md and .tex, and time.png and energy.png."""
        folder, table = Path(folder).expanduser(), TextTable(self._cells(), self.notes, left=1)
        # With a column for each figure, the table is wider than a page.
        texts = {"json": self.to_json(), "md": table.markdown(), "tex": self.table().latex()}
        for ending, text in texts.items():
            with atomic_path(folder / f"results.{ending}") as draft:
                draft.write_text(text + "\n", encoding="utf-8")
        with atomic_path(folder / "results.csv") as draft:
            self._write_csv(draft)
        for name, figure in {"time": self.plot_time(), "energy": self.plot_energy()}.items():
            with atomic_path(folder / f"{name}.png") as draft:
                figure.savefig(draft, dpi=150)

    @property
    def _score_name(self) -> str:
        return _SCORE_NAMES.get(self.score, self.score)

    def _cells(self) -> list[list[str]]:
        rows = self.rows()
        return [list(rows[0]), *(list(row.values()) for row in rows)]

    def _row(self, label: str, figures: dict[str, Any]) -> dict[str, str]:
        score = f"{100 * figures[self.score]:.1f} ± {100 * figures['margin']:.1f}"
        against = f"{100 * figures['difference']:+.1f} ± {100 * figures['difference_margin']:.1f}"
        row = {
            "Side": label,
            f"{self._score_name} (%)": score,
            f"Against {self.baseline}": ""
            if label == self.baseline
            else f"{figures['verdict']}, {against}",
            "Training (s)": _number(figures["train_seconds"]),
        }
        for goal in ("common", "baseline"):
            seconds = figures[f"seconds_to_{goal}_score"]
            column = f"To {figures[f'{goal}_score']:.1%} (s)"
            row[column] = "never" if seconds is None else _number(seconds)
        return row | {
            name: _number(figures[key] * factor) for name, (key, factor) in _COSTS.items()
        }

    def _write_csv(self, path: Path) -> None:
        """Single figures, unrounded."""
        rows = []
        for label, figures in self.results.items():
            single = {key: own for key, own in figures.items() if not isinstance(own, dict | list)}
            rows.append({"side": in_spreadsheet(label), **single, **figures["settings"]})
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, dict.fromkeys(key for row in rows for key in row))
            writer.writeheader()
            writer.writerows(rows)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 or not value else f"{value:#.3g}"
