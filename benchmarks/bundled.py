"""The bundled N-CARS model on real spikes. Takes the folder of the run that trained it."""

import json
import statistics
import sys
from pathlib import Path

from benchmarks.harness import real_data, save
from crest_plugin.models.model_file import BUNDLED, FILE_NAME
from crest_plugin.training.evaluate import evaluate
from crest_plugin.training.hardware import Hardware

if __name__ == "__main__":
    run, model = Path(sys.argv[1]), (BUNDLED / "ncars.safetensors").read_bytes()
    if (run / FILE_NAME).read_bytes() != model:
        sys.exit(f"{run} did not train the bundled model; copy its model into {BUNDLED} first")
    history = json.loads((run / "run.json").read_text())["history"]
    test = evaluate("ncars", real_data() / "n-cars", "test", True, Hardware("cpu"))
    row = {
        f"Test, {test['samples']:,} samples (%)": 100 * test["accuracy"],
        "Validation (%)": 100 * history[-1]["val_accuracy"],
        "Energy (mJ)": test["energy_mj"],
        "Firing rate (%)": 100 * test["firing_rate"],
        "File (MB)": len(model) / 1e6,
        "Training (min)": history[-1]["seconds"] / 60,
        "Waiting for data (%)": 100 * statistics.mean(epoch["data_wait"] for epoch in history),
    }
    save("bundled", "bundled runs/ncars", ncars=[row])
