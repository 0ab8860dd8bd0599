import os
import signal
import sys
from pathlib import Path

import hypothesis
import numpy as np
import pytest
import torch

from crest_plugin.cli.main import main

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setenv("CREST_CACHE", str(tmp_path / "cache"))
    on_sigterm = signal.getsignal(signal.SIGTERM)  # which a command takes over
    yield
    signal.signal(signal.SIGTERM, on_sigterm)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    return request.param


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("CREST_DATA"):
        pytest.skip("needs real recordings: set CREST_DATA to the folder that holds them")
    return Path(os.environ["CREST_DATA"])


@pytest.fixture
def crest_command(monkeypatch, capsys):
    """Runs the command in this process, and gives its standard output or its error line.

    Its ``errors`` are what the last command wrote to standard error besides.
    """

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["crest", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        output, run.errors = capsys.readouterr()
        assert bool(stop.value.code) == fails, stop.value.code
        return stop.value.code if fails else output

    return run


@pytest.fixture
def toy_ncars(tmp_path):
    """Files laid out as N-CARS, in which 'cars' are a bright band and 'background' is noise."""
    rng = np.random.default_rng(0)
    for split, count in {"train": 40, "test": 8}.items():
        for name in ("background", "cars"):
            folder = tmp_path / "n-cars" / f"n-cars_{split}" / name
            folder.mkdir(parents=True)
            for index in range(count):
                x, y = rng.integers(0, rng.integers(20, 40), (2, 400))
                if name == "cars":
                    y[50:] = y[50:] % 4 + 8
                t = np.sort(rng.integers(0, 100_000, 400))
                records = np.stack([t, x | y << 14], axis=1).astype("<u4").tobytes()
                (folder / f"obj_{index:06}_td.dat").write_bytes(b"% Version 2\n\0\x08" + records)
    return tmp_path / "n-cars"
