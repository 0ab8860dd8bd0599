"""Rewrite the docs' tables and plots from the saved results."""

import re

from benchmarks.harness import RESULTS, markdown, saved
from benchmarks.paper.plots import PLOTS

ROOT = RESULTS.parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_BLOCK = re.compile(r"<!-- results: (\w+)\.(\w+) -->.*?<!-- end -->", re.DOTALL)


def refreshed(page):
    """The page's text with every ``<!-- results: benchmark.table -->`` block filled in."""

    def fill(block):
        name, table = block.groups()
        result = saved(name)
        source = f"`{result['command']}` on {result['machine']}."
        rows = markdown(result["tables"][table])
        return f"<!-- results: {name}.{table} -->\n{rows}\n\n{source}\n<!-- end -->"

    return _BLOCK.sub(fill, page.read_text(encoding="utf-8"))


def rewrite(page):
    page.write_text(refreshed(page), encoding="utf-8")


if __name__ == "__main__":
    for page in PAGES:
        rewrite(page)
    for name, draw in PLOTS.items():
        draw().savefig(ROOT / "docs" / name, dpi=90)
