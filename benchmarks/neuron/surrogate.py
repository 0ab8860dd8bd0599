"""The conjoint surrogate against the hosts' own, in the hosts' own neurons, on N-MNIST."""

from functools import partial

import snntorch
import torch
from spikingjelly.activation_based import neuron, surrogate

from benchmarks.harness import save
from benchmarks.neuron.digits import (
    seeded,
    snntorch_example,
    spikingjelly_example,
    summary,
    trained,
)
from crest_plugin.snntorch import conjoint
from crest_plugin.spikingjelly import Conjoint


class EachStepAlone(neuron.FewSpikeNode):
    """FewSpikeNode's single-step behaviour, in a multi-step network."""

    def __init__(self, surrogate_function):
        weights = 3 / 2 ** torch.arange(1.0, 6)
        super().__init__(neuron.FewSpikeTable(weights, weights, weights), surrogate_function)

    def forward(self, x):
        return self.single_step_forward(x)


def runs():
    net = partial(spikingjelly_example.Net, EachStepAlone, 1)
    for name, function in {"ATan": surrogate.ATan(), "Conjoint()": Conjoint()}.items():
        yield (
            "`FewSpikeNode`",
            name,
            partial(net, surrogate_function=function),
            spikingjelly_example,
        )

    net = partial(spikingjelly_example.Net, neuron.LIFNode, 5, detach_reset=True)
    for name, function in {
        "ATan": surrogate.ATan(),
        "Conjoint()": Conjoint(),
        "Conjoint(1, 2.0)": Conjoint(1, 2.0),
    }.items():
        yield "`LIFNode`", name, partial(net, surrogate_function=function), spikingjelly_example

    net = partial(snntorch_example.Net, snntorch.Leaky, 5)
    for name, function in {
        "atan()": snntorch.surrogate.atan(),
        "conjoint()": conjoint(),
        "conjoint(1, 2.0)": conjoint(1, 2.0),
    }.items():
        yield "`Leaky`", name, partial(net, spike_grad=function), snntorch_example


def measure(host_neuron, name, build, example):
    results = seeded(lambda: trained(build(), example.loss_of))
    return {"Neuron": host_neuron, "Surrogate": f"`{name}`", **summary(results, energy=False)}


if __name__ == "__main__":
    save("surrogate", accuracy=[measure(*run) for run in runs()])
