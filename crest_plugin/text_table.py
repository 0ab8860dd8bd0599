"""Tables for the terminal, for notebooks and for papers."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass

_RULE_UNDER_HEADER = "    \n    \n -  \n    \n    \n    \n    \n    \n"  # a Rich box, in ASCII
_UNLIMITED_WIDTH = 10**6
_IN_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "*": "{*}", "±": r"$\pm$", "µ": r"$\mu$"}
)


@dataclass(frozen=True)
class TextTable:
    """A header row and body rows, then lines of notes. The first ``left`` columns align left."""

    rows: Sequence[Sequence[str]]
    notes: Sequence[str]
    left: int

    def text(self) -> str:
        """The table in aligned columns, however wide the terminal is."""
        from rich import box, console, table, text  # slow to import

        header, *body = self.rows
        rule = box.Box(_RULE_UNDER_HEADER, ascii=True)
        grid = table.Table(box=rule, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
        for index, title in enumerate(header):
            grid.add_column(text.Text(title), justify="left" if index < self.left else "right")
        for row in body:
            grid.add_row(*map(text.Text, row))  # a plain string would be read as markup
        page = console.Console(width=_UNLIMITED_WIDTH, force_terminal=False, legacy_windows=False)
        lines = [
            "".join(piece.text for piece in line) for line in page.render_lines(grid, pad=False)
        ]
        return "\n".join([*map(str.rstrip, lines), "", *self.notes]).rstrip()

    def html(self) -> str:
        """The table as HTML, in which every name stays text."""
        header, *body = self.rows
        rows = [_tagged("th", header), *(_tagged("td", row) for row in body)]
        table = "".join(f"<tr>{row}</tr>" for row in rows)
        return f"<table>{table}</table>{_tagged('p', self.notes)}"

    def markdown(self) -> str:
        """The table and its notes as Markdown, in which every name stays text."""
        header, *body = ([_in_markdown(cell) for cell in row] for row in self.rows)
        rule = ["---" if index < self.left else "---:" for index in range(len(header))]
        lines = [f"| {' | '.join(row)} |" for row in (header, rule, *body)]
        return "\n".join([*lines, "", *(f"- {_in_markdown(note)}" for note in self.notes)])

    def latex(self) -> str:
        """A ``table`` that needs no package, with the notes as its caption."""
        header, *body = (" & ".join(map(_in_latex, row)) + r" \\" for row in self.rows)
        columns = "l" * self.left + "r" * (len(self.rows[0]) - self.left)
        grid = [rf"\begin{{tabular}}{{{columns}}}", header, r"\hline", *body, r"\end{tabular}"]
        caption = rf"\caption{{{_in_latex(' '.join(self.notes))}}}"
        return "\n".join([r"\begin{table}", r"\centering", caption, *grid, r"\end{table}"])


class Tabular:
    """A report that shows as its ``table`` when printed and in a notebook."""

    def table(self) -> TextTable:
        """The report's rows and notes."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()


def in_spreadsheet(name: str) -> str:
    """The name as a CSV file's cell. A spreadsheet would run one that starts like a formula."""
    return f"'{name}" if name.lstrip().startswith(tuple("=+-@")) else name


def _in_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", " ".join(text.split()))


def _in_latex(text: str) -> str:
    return " ".join(text.split()).translate(_IN_LATEX)


def _tagged(tag: str, texts: Sequence[str]) -> str:
    return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)
