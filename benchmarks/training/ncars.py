"""N-CARS through the command line: FSN and LIF with the same network, input and epochs."""

import json
import os
import subprocess
import sys
import tempfile
import time

from benchmarks.harness import real_data, save

# LIF gets the setting that wins in benchmarks.neuron.train_step.
RUNS = {
    "FSN, K = 5, conjoint learning": [],
    "LIF, T = 5, STBP, compiled": ["--set", "model.neuron=lif", "--set", "compile=true"],
}


def measure(name, settings):
    with tempfile.TemporaryDirectory() as out:

        def crest(*arguments):
            command = [sys.executable, "-m", "crest_plugin", *arguments]
            command += ["--data", real_data() / "n-cars"]
            return subprocess.check_output(command, env={**os.environ, "CREST_CACHE": out})

        start = time.perf_counter()
        crest("train", "ncars-quick", "--out", out, *settings)
        seconds = time.perf_counter() - start
        validation, test = (
            json.loads(crest("eval", out, "--split", split, "--spiking", "--json"))
            for split in ("val", "test")
        )
    return {
        "Neuron": name,
        "Whole command (s)": seconds,
        "Validation (%)": 100 * validation["accuracy"],
        f"Test, {test['samples']:,} samples (%)": 100 * test["accuracy"],
        "Firing rate (%)": 100 * test["firing_rate"],
        "Energy (mJ)": test["energy_mj"],
    }


if __name__ == "__main__":
    save("ncars", accuracy=[measure(*run) for run in RUNS.items()])
