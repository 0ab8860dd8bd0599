import re

import pytest

from benchmarks.report import PAGES, refreshed

SNIPPETS = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    for page in PAGES
}


@pytest.mark.filterwarnings("ignore:Few-spikes neurons keep no memory")
@pytest.mark.parametrize("name", [name for name, snippets in SNIPPETS.items() if snippets])
def test_snippets_run_in_order(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(SNIPPETS[name]), name, "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_match_the_saved_results_and_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    assert text == refreshed(page)
    targets = re.findall(r"]\((?!https?:)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []
