"""The paper's Table 5: learning rules as DenseNet deepens, with the gradient's norm by layer."""

import statistics
import sys

from benchmarks.paper.runs import RULES, main

# The paper's LIF column is SFOD's, which reads voxel cubes.
PAPER_RULES = ("LIF on T frames", "FSN-BP", "Conjoint")
PAPER = {
    "DenseNet121-16": (93.7, 94.8, 95.2),
    "DenseNet121-32": (92.3, 94.8, 95.3),
    "DenseNet169-16": (92.1, 94.6, 95.0),
    "DenseNet169-32": (89.4, 94.4, 95.3),
}


def plan(full):
    networks = list(PAPER) if full else ["DenseNet121-16", "DenseNet169-16"]
    share = {} if full else {"training_share": 0.25}
    return {
        (rule, network): {"model.name": network.lower()} | share | changes
        for rule, changes in RULES.items()
        for network in networks
    }


def tilt(run):
    """The gradient's norm in the first ten convolutions over the last ten, before training."""
    norms = run["gradients"]["before"]
    return f"{statistics.geometric_mean(norms[:10]) / statistics.geometric_mean(norms[-10:]):.2g}"


def tables(results):
    networks = list(dict.fromkeys(network for _, network in results))
    scores = dict(results)
    for network in networks:
        scores["ReLU, converted", network] = results["ReLU", network]["converted"]
    accuracy = []
    for rule in dict.fromkeys(rule for rule, _ in scores):
        row = {"Rule": rule}
        for network in networks:
            paper = dict(zip(PAPER_RULES, PAPER[network], strict=True)).get(rule)
            beside = f" [{paper}]" if paper else ""
            row[f"{network} (%)"] = f"{100 * scores[rule, network]['accuracy']:.1f}{beside}"
        row[f"Energy, {networks[0]} (mJ)"] = scores[rule, networks[0]]["energy_mj"]
        row["Gradient, first ÷ last"] = tilt(results[rule, networks[-1]]) if rule in RULES else ""
        accuracy.append(row)
    series = {
        network: {rule: results[rule, network]["gradients"] for rule in RULES}
        for network in networks
    }
    return {"rules": accuracy, "series": series}


if __name__ == "__main__":
    main(sys.modules[__name__])
