import re
import shlex
import shutil

import pytest
from typer.main import get_command

from benchmarks.report import PAGES, refreshed
from crest_plugin.cli.main import app
from tests.recordings import noise, street, write_dat, write_evuav, write_gen1

COMMANDS = {
    page.name: [
        shlex.split(line, comments=True)
        for block in re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
        for line in re.findall(r"\bcrest (.*)", block)
    ]
    for page in PAGES
}
BRIEFLY = ["--set=epochs=1", "--set=training_share=0.1"]
SNIPPETS = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    for page in PAGES
}


@pytest.mark.filterwarnings("ignore:Few-spikes neurons keep no memory")
@pytest.mark.parametrize("name", [name for name, snippets in SNIPPETS.items() if snippets])
def test_snippets_run_in_order(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(SNIPPETS[name]), name, "exec"), {})


@pytest.mark.parametrize("name", [name for name, commands in COMMANDS.items() if commands])
def test_commands_run_in_order(name, crest_command, toy_ncars, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    data = tmp_path / "path/to"
    shutil.copytree(toy_ncars, data / "n-cars")
    shutil.copytree(toy_ncars / "n-cars_train", "gestures")
    write_dat(tmp_path / "recording.dat", noise(999, (346, 260), 120_000))
    for seed, split in enumerate(["train", "val", "test"]):
        write_evuav(data / "ev-uav" / split / "a.npz", seed, span=150_000)
        write_gen1(data / "gen1" / split, "a", *street(seed, labels=2))
    for arguments in COMMANDS[name]:
        for folder, real in {"path/to/NMNIST": "n-mnist", "path/to/pedro": "pedro"}.items():
            if folder in arguments:
                (tmp_path / folder).symlink_to(request.getfixturevalue("real_data") / real)
        if "--devices" in arguments:  # they need other machines, so they are only parsed
            get_command(app).commands["train"].make_context("train", arguments[1:])
        else:
            assert crest_command(*arguments, *BRIEFLY * (arguments[0] == "train"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_match_the_saved_results_and_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    assert text == refreshed(page)
    targets = re.findall(r"]\((?!https?:)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []
