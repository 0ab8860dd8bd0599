"""Before and after crest.convert on N-MNIST, for each host, and the dials of energy."""

from functools import partial

import snntorch
from spikingjelly.activation_based import neuron, surrogate
from torch import nn

import crest_plugin as crest
from benchmarks.harness import save
from benchmarks.neuron.digits import (
    batches,
    seeded,
    snntorch_example,
    spikingjelly_example,
    summary,
    trained,
)
from crest_plugin.spikingjelly import FSNode


def before_and_after(build, loss_of):
    def converted(time_steps):
        model = crest.convert(build(), next(iter(batches("Train")))[0], memory=False)
        model.time_steps = time_steps
        return trained(model, loss_of)

    return [
        {"Model": "Before: LIF, T = 5", **summary(seeded(lambda: trained(build(), loss_of)))},
        {"Model": "Converted, still T = 5", **summary(seeded(partial(converted, 5)))},
        {"Model": "Converted, run once", **summary(seeded(partial(converted, 1)))},
    ]


def from_relu():
    loss_of = spikingjelly_example.loss_of
    relu = seeded(lambda: trained(spikingjelly_example.Net(nn.ReLU, 1), loss_of))
    rows = [{"Model": "Before: ReLU", **summary(relu)}]
    for steps in (5, 2):
        for name, sample in {"α = 3": None, "α from the data": batches("Train")}.items():
            runs = [(crest.convert(model.eval(), sample, steps=steps), None) for model, _ in relu]
            rows.append({"Model": f"Converted, K = {steps}, {name}", **summary(runs)})
    return rows


class Penalised(nn.Module):
    def __init__(self, steps, weight):
        super().__init__()
        self.net, self.weight = spikingjelly_example.Net(FSNode, 1, steps=steps, decay=0), weight

    def forward(self, frames):
        with crest.FiringRate(self.net) as self.rate:
            return self.net(frames)

    def loss_of(self, outputs, labels):
        return spikingjelly_example.loss_of(outputs, labels) + self.weight * self.rate.value


def dial(steps, weight):
    def run():
        model = Penalised(steps, weight)
        if not weight:
            return trained(model.net, spikingjelly_example.loss_of)
        return model.net, trained(model, model.loss_of)[1]

    return {"K": steps, "Penalty": weight, **summary(seeded(run))}


if __name__ == "__main__":
    options = {"surrogate_function": surrogate.ATan(), "detach_reset": True}
    lif = partial(spikingjelly_example.Net, neuron.LIFNode, 5, **options)
    leaky = partial(snntorch_example.Net, snntorch.Leaky, 5)
    save(
        "switching",
        spikingjelly=before_and_after(lif, spikingjelly_example.loss_of),
        snntorch=before_and_after(leaky, snntorch_example.loss_of),
        relu=from_relu(),
        dials=[dial(*setting) for setting in [(5, 0), (3, 0), (2, 0), (5, 1), (5, 10)]],
    )
