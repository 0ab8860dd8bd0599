import re
import runpy
import sys

import pytest


@pytest.mark.parametrize("host", ["spikingjelly", "snntorch"])
def test_example_learns_real_digits(host, real_data, pytestconfig, monkeypatch, capsys):
    script = str(pytestconfig.rootpath / "examples" / f"{host}_nmnist.py")
    monkeypatch.setattr(sys, "argv", [script, str(real_data / "n-mnist"), "--epochs", "4"])
    runpy.run_path(script, run_name="__main__")
    assert float(re.search(r"on real spikes: ([\d.]+)%", capsys.readouterr().out)[1]) >= 85
