"""The paper's Table 4 and Fig. 5b, on composed street scenes."""

from benchmarks.harness import keep_freed_memory, percent_spread, save
from benchmarks.runs import trained_and_scored

HISTOGRAM = {"mestor.channels": [], "mestor.polarity_bins": 1}
CIOU = {"loss.a": 0, "loss.b": 1}
NARROW_BP = {"model.neuron": "fsn-bp", "model.half_width": 0.5}
# Changes to the recipe, the number of seeds, and the paper's mAP and firing rate on Gen1.
ROWS = {
    "Conjoint, MESTOR, ST-IoU": ({}, 3, "36.0, 16.7"),
    "Conjoint, MESTOR, CIoU": (CIOU, 3, "35.8, 17.3"),
    "Conjoint, MESTOR, ST-IoU with detached density": ({"loss.detach_density": True}, 3, ""),
    "Conjoint, histogram, CIoU": (HISTOGRAM | CIOU, 1, "27.9, 18.5"),
    "FSN-BP, histogram, CIoU": (NARROW_BP | HISTOGRAM | CIOU, 1, "26.9, 18.4"),
    "LIF and STBP (T = 5), MESTOR, ST-IoU": ({"model.neuron": "lif"}, 1, ""),
}
WEIGHTS = {
    0: CIOU,
    0.25: {"loss.a": 0.25, "loss.b": 0.75},
    0.5: {},
    0.75: {"loss.a": 0.75, "loss.b": 0.25},
}


def run(changes, seed=0):
    return trained_and_scored("composed", changes | {"seed": seed}, "n-cars", "test", True)


def ablation(title, changes, seeds, paper):
    runs = [run(changes, seed) for seed in range(seeds)]
    columns = {"mAP (%)": "map", "mAP50 (%)": "map50", "Firing rate (%)": "firing_rate"}
    figures = {name: percent_spread([run[key] for run in runs]) for name, key in columns.items()}
    return {
        "Composed scenes, unfiltered": title,
        "Seeds": seeds,
        **figures,
        "Paper, on Gen1": paper,
    }


def weights(a, changes):
    history = run(changes)["history"]
    halfway, last = history[len(history) // 2 - 1], history[-1]
    return {
        "a, b": f"{a}, {1 - a}",
        "Validation mAP halfway (%)": 100 * halfway["val_map"],
        "At the end (%)": 100 * last["val_map"],
    }


if __name__ == "__main__":
    keep_freed_memory()
    rows = [ablation(title, *row) for title, row in ROWS.items()]
    sweep = [weights(*item) for item in WEIGHTS.items()]
    save("table4", where=run({})["machine"], ablation=rows, weights=sweep)
