import subprocess
import sys

import numpy as np

import crest_plugin as crest
from tests.recordings import noise

HEAVY = {"spikingjelly", "snntorch", "tonic", "lightning", "matplotlib"}
NEED_THEIRS = {"compare", "fit", "evaluate", "register_dataset"}
# Prints the modules that are loaded after each step, on one line a step.
PROGRAM = """
import sys
import crest_plugin as crest
print(*sys.modules)
for name in sys.argv[2:]:
    getattr(crest, name)
print(*sys.modules)
assert len(crest.predict(crest.load("ncars"), sys.argv[1])) == 1
print(*sys.modules)
"""


def test_only_what_trains_or_scores_loads_a_host_trainer_or_plotting_library(tmp_path):
    np.save(tmp_path / "a.npy", noise(400, (40, 30), 100_000))
    names = sorted(set(crest.__all__) - NEED_THEIRS)
    command = [sys.executable, "-c", PROGRAM, tmp_path / "a.npy", *names]
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    imported, touched, predicted = (set(line.split()) for line in lines.splitlines())
    assert not imported & {*HEAVY, "numba", "torch"}
    assert {"crest_plugin.energy.profile", "crest_plugin.storage.model_file"} <= touched
    assert not touched & {*HEAVY, "numba"}
    assert not predicted & HEAVY
