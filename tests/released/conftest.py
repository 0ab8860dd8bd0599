import zipfile
from pathlib import Path

import pytest
import torch


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with zipfile.ZipFile(Path(__file__).with_name("fixtures.zip")) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="session")
def answers(unpacked):
    """What version 0.1 gave."""
    return torch.load(unpacked / "answers.pt", weights_only=True)


@pytest.fixture(autouse=True)
def _among_the_fixtures(unpacked, monkeypatch):
    monkeypatch.chdir(unpacked)
