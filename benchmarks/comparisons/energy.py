"""Each neuron's front of accuracy against energy, on held-out samples of N-CARS's training split.

The test split is not read.
"""

from benchmarks.comparisons.common import compared, draw, quarters, saved_as
from benchmarks.comparisons.rules import SMALL

USUAL_LIF = "lif, steps 5, penalty 0, input 3"
# An FSN of one step would be LIF with one.
ALL_STEPS = {"fsn": (2, 3, 5), "lif": (1, 2, 5), "ilif": (3,)}


def points(neuron):
    """Steps, the price of an accumulate, and K of the input's code."""
    steps = ALL_STEPS[neuron]
    middle = steps[len(steps) // 2]
    grid = [(own, price, 3) for own in steps for price in (0, 0.3, 1.5)] + [(middle, 5, 3)]
    return grid if neuron == "ilif" else [*grid, (middle, 1.5, 2), (middle, 1.5, 5)]


def side(neuron, steps, price, input_steps):
    """The penalty is a mean over LIF's time steps, so the same price takes T times as much."""
    penalty = price * steps if neuron == "lif" else price
    model = {"steps": steps, "input_steps": input_steps}
    label = f"{neuron}, steps {steps}, penalty {penalty:g}, input {input_steps}"
    return label, {"neuron": neuron, "model": model, "accumulate_penalty": penalty}


def cheapest(comparison, neuron):
    """The neuron's cheapest point with the usual LIF's input coding and mean accuracy."""
    least = comparison[USUAL_LIF]["accuracy"]
    own = {label: f for label, f in comparison.results.items() if f["neuron"] == neuron}
    good = [label for label in own if label.endswith("input 3") and own[label]["accuracy"] >= least]
    return min(good, key=lambda label: own[label]["energy_mj"], default=None)


if __name__ == "__main__":
    train, validation, held_out = quarters()
    sides = dict(side(neuron, *point) for neuron in ALL_STEPS for point in points(neuron))
    budget = SMALL | {"trials": 4, "trial_epochs": 2, "compile": False}
    comparison = compared(
        "energy", None, train, held_out, sides, validation=validation, baseline=USUAL_LIF, **budget
    )
    figure = comparison.plot_energy()
    figure.axes[0].set_ylabel("Accuracy on held-out training samples (%)")
    draw(figure, "energy-fronts.png")
    chosen = {USUAL_LIF, *(cheapest(comparison, neuron) for neuron in ALL_STEPS)}
    names = ("Side", "Accuracy (%)", "Energy (µJ)", "First layer (µJ)", "Neurons (µJ)")
    rows = [{name: row[name] for name in names} for row in comparison.rows()]
    saved_as("energy", comparison, cheapest=[row for row in rows if row["Side"] in chosen])
