"""Every neuron and learning rule on N-CARS, at half the frames' usual side."""

from benchmarks.comparisons.common import columns, compared, quarters, saved_as
from benchmarks.harness import real_data

SIDES = ("fsn", "lif", "plif", "leaky", "ilif", "fsn-bp", "relu", "conversion")
SMALL = {"recipe": "ncars-quick", "mestor": {"output_size": 32}, "epochs": 10, "trial_epochs": 3}

if __name__ == "__main__":
    train, validation, _ = quarters()
    test = real_data() / "n-cars"
    comparison = compared(
        "rules", None, train, test, SIDES, validation=validation, compile=True, **SMALL
    )
    table = columns(comparison, "Accuracy", "Against", "Training", "Memory", "Energy")
    saved_as("rules", comparison, sides=table)
