"""The gestures recipe with each neuron, on composed clips of two N-MNIST digits."""

from benchmarks.comparisons.common import columns, compared, saved_as
from benchmarks.training.gestures import clips

SIDES = {"FSN with memory": "fsn-memory", "LIF": "lif", "FSN, frames as channels": "fsn"}

if __name__ == "__main__":
    train, test = clips("Train", 600), clips("Test", 240)
    budget = {"epochs": 12, "trial_epochs": 5, "compile": False}
    arguments = {"recipe": "gestures", "mestor": {"output_size": None}, **budget}
    comparison = compared("gestures", None, train, test, SIDES, **arguments)
    saved_as("memory_rules", comparison, sides=columns(comparison, "Accuracy", "Against", "Energy"))
