"""A bundled model on real spikes, on test data. Takes the folder of the run that trained it."""

import json
import statistics
import sys
from pathlib import Path

import torch

import crest_plugin as crest
from benchmarks.harness import keep_freed_memory, real_data, save
from benchmarks.runs import trained_and_scored
from benchmarks.segmentation.ablation import BASELINE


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
    changes = BASELINE | {"epochs": 6, "frozen_norm_epochs": 5}
    baseline = trained_and_scored("evuav", changes, "ev-uav", "test", False)
    rows = []
    for title, scores, epochs in [
        ("`evuav`", test, history),
        ("Count baseline", baseline, baseline["history"]),
    ]:
        own = {"Model": title, **event_scores(scores), "Validation IoU": epochs[-1]["val_iou"]}
        rows.append(own | (costs if scores is test else dict.fromkeys(costs, "")))
    return rows


def have_equal_weights(model, other):
    ours, theirs = model.state_dict(), other.state_dict()
    return ours.keys() == theirs.keys() and all(torch.equal(ours[k], theirs[k]) for k in ours)


TABLES = {
    "ncars": ("n-cars", ncars),
    "evuav-boxes": ("ev-uav", evuav_boxes),
    "evuav": ("ev-uav", evuav),
}

if __name__ == "__main__":
    keep_freed_memory()
    run = Path(sys.argv[1])
    model = crest.load(run)
    name = next((name for name in TABLES if have_equal_weights(model, crest.load(name))), None)
    if not name:
        sys.exit(f"{run} did not train a bundled model; copy its model among those first")
    history, (data, table) = json.loads((run / "run.json").read_text())["history"], TABLES[name]
    test = crest.evaluate(name, real_data() / data, spiking=True)
    costs = {
        "Energy (mJ)": test["energy_mj"],
        "Firing rate (%)": 100 * test["firing_rate"],
        "File (MB)": (run / "model.safetensors").stat().st_size / 1e6,
        "Training (min)": history[-1]["seconds"] / 60,
    }
    command = f"benchmarks.training.bundled runs/{name}"
    save(f"bundled_{table.__name__}", command, scores=table(test, history, costs))
