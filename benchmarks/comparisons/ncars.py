"""FSN against LIF and I-LIF on N-CARS, with every side's input coded as three spikes."""

from benchmarks.comparisons.common import columns, compared, draw, saved_as
from benchmarks.harness import real_data

SIDES = {
    "LIF, T = 5": "lif",
    "I-LIF": "ilif",
    "FSN, K = 5": "fsn",
    "FSN, K = 3, penalty 0.3": {"model": {"steps": 3}, "accumulate_penalty": 0.3},
    "FSN, K = 3, penalty 1.5": {"model": {"steps": 3}, "accumulate_penalty": 1.5},
}
SHORT = {"training_share": 0.5, "epochs": 10, "trial_epochs": 3}

if __name__ == "__main__":
    network, data = {"name": "convnet", "input_steps": 3}, real_data() / "n-cars"
    comparison = compared("ncars", network, data, None, SIDES, recipe="ncars-quick", **SHORT)
    draw(comparison.plot_time(), "training-time.png")
    times = columns(comparison, "Accuracy", "Against", "Training", "To ", "Memory", "Inference")
    energy = columns(comparison, "Spikes", "Energy", "First", "Other", "Neurons")
    saved_as("ncars", comparison, times=times, energy=energy)
