"""A bundled model on real spikes, on test data. Takes the folder of the run that trained it."""

import json
import statistics
import sys
from pathlib import Path

from benchmarks.harness import real_data, save
from benchmarks.runs import trained_and_scored
from benchmarks.segmentation.ablation import BASELINE
from crest_plugin.cli.allocator import keep_freed_memory
from crest_plugin.storage.model_file import BUNDLED, FILE_NAME
from crest_plugin.training.hardware import Hardware
from crest_plugin.workflows.evaluate import evaluate


def event_scores(test):
    shares = {"IoU": test["iou"], "ACC": test["acc"], "Pd": test["pd"]}
    return shares | {"Fa (10⁻⁶)": 1e6 * test["fa"]}


def ncars(test, history, costs):
    row = {
        f"Test, {test['samples']:,} samples (%)": 100 * test["accuracy"],
        "Validation (%)": 100 * history[-1]["val_accuracy"],
    }
    waiting = 100 * statistics.mean(epoch["data_wait"] for epoch in history)
    return [row | costs | {"Waiting for data (%)": waiting}]


def evuav_boxes(test, history, costs):
    row = {f"mAP50, {test['protocol']}": test["map50"], "mAP": test["map"]}
    return [row | event_scores(test) | costs]


def evuav(test, history, costs):
    baseline = trained_and_scored(
        "evuav", [*BASELINE, "epochs=6", "frozen_norm_epochs=5"], "ev-uav", "test", False
    )
    rows = []
    for title, scores, epochs in [
        ("`evuav`", test, history),
        ("Count baseline", baseline, baseline["history"]),
    ]:
        own = {"Model": title, **event_scores(scores), "Validation IoU": epochs[-1]["val_iou"]}
        rows.append(own | (costs if scores is test else dict.fromkeys(costs, "")))
    return rows


TABLES = {
    "ncars": ("n-cars", ncars),
    "evuav-boxes": ("ev-uav", evuav_boxes),
    "evuav": ("ev-uav", evuav),
}

if __name__ == "__main__":
    keep_freed_memory()
    run = Path(sys.argv[1])
    model = (run / FILE_NAME).read_bytes()
    name = next((n for n in TABLES if (BUNDLED / f"{n}.safetensors").read_bytes() == model), None)
    if not name:
        sys.exit(f"{run} did not train a bundled model; copy its model into {BUNDLED} first")
    history, (data, table) = json.loads((run / "run.json").read_text())["history"], TABLES[name]
    test = evaluate(name, real_data() / data, "test", True, Hardware("cpu"))
    costs = {
        "Energy (mJ)": test["energy_mj"],
        "Firing rate (%)": 100 * test["firing_rate"],
        "File (MB)": len(model) / 1e6,
        "Training (min)": history[-1]["seconds"] / 60,
    }
    save(f"bundled_{table.__name__}", f"bundled runs/{name}", scores=table(test, history, costs))
