"""Tables for the terminal and for notebooks."""

import html
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class TextTable:
    """A header row and body rows, then lines of notes. The first ``left`` columns align left."""

    rows: Sequence[Sequence[str]]
    notes: Sequence[str]
    left: int

    def text(self) -> str:
        """The table in aligned columns."""
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        header, *body = self.rows
        lines = [
            "  ".join(
                cell.ljust(width) if index < self.left else cell.rjust(width)
                for index, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in [header, ["-" * width for width in widths], *body]
        ]
        return "\n".join([*lines, "", *self.notes]).rstrip()

    def html(self) -> str:
        """The table as HTML, in which every name stays text."""
        rows = "".join(
            f"<tr>{''.join(_tagged('td' if index else 'th', cell) for cell in row)}</tr>"
            for index, row in enumerate(self.rows)
        )
        return f"<table>{rows}</table>{''.join(_tagged('p', note) for note in self.notes)}"


class Tabular:
    """A report that shows as its ``table`` when printed and in a notebook."""

    def table(self) -> TextTable:
        """The report's rows and notes."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()


def _tagged(tag: str, text: str) -> str:
    return f"<{tag}>{html.escape(text)}</{tag}>"
