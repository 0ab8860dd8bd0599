import re
import runpy
import sys

import numpy as np
import pytest

from tests.recordings import noise


@pytest.fixture(params=["spikingjelly", "snntorch"])
def example(request, pytestconfig, monkeypatch, capsys):
    """Runs a host's example on a folder, and gives the accuracy that it prints, in per cent."""
    script = str(pytestconfig.rootpath / "examples" / f"{request.param}_nmnist.py")

    def run(root, epochs):
        monkeypatch.setattr(sys, "argv", [script, str(root), "--epochs", str(epochs)])
        runpy.run_path(script, run_name="__main__")
        return float(re.search(r"on real spikes: ([\d.]+)%", capsys.readouterr().out)[1])

    return run


def write_digit(path, digit, seed):
    """Noise, and a patch whose place tells the digit, in N-MNIST's five bytes an event."""
    patch = noise(600, (5, 10), 300_000, seed)
    patch["x"] += 2 + 6 * (digit % 5)
    patch["y"] += 4 + 15 * (digit // 5)
    events = np.sort(np.concatenate([patch, noise(200, (34, 34), 300_000, seed)]), order="t")
    x, y, t, p = (events[name].astype(np.int64) for name in "xytp")
    records = np.column_stack([x, y, p << 7 | t >> 16, t >> 8 & 255, t & 255])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(records.astype(np.uint8).tobytes())


def test_example_learns_made_up_digits_and_scores_the_test_split(example, tmp_path):
    for index in range(100):
        digit = index % 10
        write_digit(tmp_path / f"Train/{digit}/{index}.bin", digit, seed=index)
    for index in range(20):
        digit = index % 10
        shown = digit + 1 if index < 5 else digit  # a quarter is filed under the wrong digit
        write_digit(tmp_path / f"Test/{digit}/{index}.bin", shown, seed=100 + index)
    assert example(tmp_path, epochs=20) == 75


def test_example_learns_real_digits(example, real_data):
    assert example(real_data / "n-mnist", epochs=4) >= 85
