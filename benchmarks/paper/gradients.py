"""How the gradient changes from the last layers to the first in an untrained DenseNet169-16."""

import statistics

import torch

import crest_plugin as crest
from benchmarks.harness import real_data, save
from crest_plugin.datasets import NCARS

RULES = {
    "LIF": {"neuron": "lif"},
    "I-LIF": {"neuron": "ilif"},
    "FSN-BP, β = 0.5": {"neuron": "fsn-bp", "half_width": 0.5},
    "FSN-BP, β = 1.5": {"neuron": "fsn-bp"},
    "Conjoint": {},
    "ReLU": {"neuron": "relu"},
}


def tilt(options, frames, labels):
    """The norm of the weights' gradient in the first ten convolutions over the last ten."""
    torch.manual_seed(0)
    model = crest.create_model("densenet169-16", input_steps=5, **options)
    weights = [m.weight for m in model.modules() if isinstance(m, torch.nn.Conv2d)]
    loss = torch.nn.functional.cross_entropy(model(frames), labels)
    norms = [float(part.double().norm()) for part in torch.autograd.grad(loss, weights)]
    return statistics.geometric_mean(norms[:10]) / statistics.geometric_mean(norms[-10:])


if __name__ == "__main__":
    transform = crest.MESTOR(None, n_time_bins=3, output_size=64)
    dataset = NCARS(real_data() / "n-cars", transform=transform)
    rows = range(0, len(dataset), len(dataset) // 63)
    batch = torch.utils.data.default_collate([dataset[row] for row in rows])
    save("gradients", tilt=[{rule: f"{tilt(own, *batch):.2g}" for rule, own in RULES.items()}])
