"""An error is one line, and blames the input only when the input is at fault."""

import io
import re
import sys

import numpy as np
import pytest
import torch

from crest_plugin.cli.main import main
from tests.recordings import noise, write_dat

NETWORKS = """
from torch import nn

def unfinished():
    return nn.Linear(3, "two")
"""


@pytest.fixture
def train(crest_command, toy_ncars, tmp_path):
    def run(*options):
        small = ["--set=epochs=1", "--set=mestor.output_size=8"]
        arguments = ["ncars-quick", "--data", toy_ncars, "--out", tmp_path / "run", *small]
        return crest_command("train", *arguments, *options, fails=True)

    return run


@pytest.mark.parametrize(
    "place",
    [
        "backbones.convnet.conv_block",
        "mestor.transform.one_of",
        "mestor.transform.mestor",
        "tasks.classification.objective.cross_entropy",
        "storage.model_file.card_of",
    ],
)
def test_a_bug_of_ours_is_called_one(train, monkeypatch, place):
    monkeypatch.setattr(f"crest_plugin.{place}", None)
    pattern = r"crest: a bug, not a fault in your input: TypeError at .*\.py:\d+ .*CREST_DEBUG=1.*"
    assert re.fullmatch(pattern, train())


def test_a_value_error_of_ours_is_not_taken_for_a_refusal(train, monkeypatch):
    monkeypatch.setattr("crest_plugin.training.optimisation._WARM_UP_SHARE", 2.0)
    assert re.match(r"crest: a bug, .*: ValueError at .*/optimisation\.py:\d+", train())


def test_a_bug_in_the_users_code_is_shown_where_it_is(train, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "half_written.py").write_text(NETWORKS)
    message = train("--model", f"{tmp_path}/half_written.py:unfinished")
    assert message.startswith(
        f"crest: your own code fails: TypeError at {tmp_path}/half_written.py:5"
    )


def test_running_out_of_memory_is_no_bug(train, monkeypatch):
    exabyte = lambda *_, **__: torch.empty(2**58)  # noqa: E731
    monkeypatch.setattr("crest_plugin.tasks.classification.objective.cross_entropy", exabyte)
    assert train() == "crest: there is not enough memory; lower batch_size or the frames' size"


def test_a_terminal_without_unicode_is_no_error(crest_command, tmp_path, monkeypatch):
    np.savetxt(tmp_path / "a.csv", noise(50, (9, 9), 100_000).tolist(), "%d", ",")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    crest_command("view", tmp_path / "a.csv", "--columns=xytp")
    assert rb"read as \xb5s" in sys.stdout.buffer.getvalue()


def test_a_long_value_is_not_quoted_whole(train):
    message = train(f"--set=model.steps={[8] * 10_000}")
    assert message.startswith("crest: steps must be a whole number")
    assert len(message) < 1300


@pytest.mark.parametrize("is_a_bug", [False, True])
def test_debugging_lets_the_error_through(tmp_path, monkeypatch, is_a_bug):
    path = write_dat(tmp_path / "a.dat", noise(9, (9, 9), 9))
    monkeypatch.setattr("crest_plugin.pictures.view.facts_of", None)
    monkeypatch.setattr(sys, "argv", ["crest", "view", str(path if is_a_bug else tmp_path)])
    monkeypatch.setenv("CREST_DEBUG", "1")
    with pytest.raises(TypeError if is_a_bug else FileNotFoundError):
        main()
    monkeypatch.setenv("CREST_DEBUG", "0")
    with pytest.raises(SystemExit, match="crest: "):
        main()
