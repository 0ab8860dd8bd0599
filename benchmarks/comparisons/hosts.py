"""The examples' own N-MNIST networks, with each host's neuron and with FSN."""

from spikingjelly.activation_based import functional

import crest_plugin as crest
from benchmarks.comparisons.common import columns, compared, saved_as
from benchmarks.harness import real_data
from benchmarks.neuron.digits import snntorch_example, spikingjelly_example


def spikingjelly(neuron):
    layers = spikingjelly_example.Net(neuron, time_steps=1).layers
    functional.set_step_mode(layers, "s")  # which leaves the steps to the comparison
    return layers


def snntorch(neuron):
    return snntorch_example.Net(lambda **_: neuron(), time_steps=1).layers


def digits(name, network, host):
    data, transform = real_data() / "n-mnist", crest.MESTOR((34, 34, 2), n_time_bins=3)
    budget = {"epochs": 6, "batch_size": 50, "learning_rate": 0.01, "compile": True}
    return compared(name, network, data, None, (host, "fsn"), transform=transform, **budget)


if __name__ == "__main__":
    tables, series = {}, {}
    for network, host in {spikingjelly: "lif", snntorch: "leaky"}.items():
        comparison = digits(network.__name__, network, host)
        names = ("Accuracy", "Against", "Training", "Energy", "First")
        tables[network.__name__] = columns(comparison, *names)
        series[network.__name__] = comparison.to_dict()
    saved_as("hosts", comparison, series, **tables)
