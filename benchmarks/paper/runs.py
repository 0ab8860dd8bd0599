"""Training and scoring the runs that the tables ask for, each of them once.

An experiment is a module with ``plan(full)``, which gives each run's changes to the ``ncars-paper``
recipe under a key, and ``tables(results)``, which gets each run's figures under the same key.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

import torch

import crest_plugin as crest
from benchmarks.harness import best_device, keep_freed_memory, machine, real_data, save
from benchmarks.runs import fitted, name_of, remembered, settings_of
from crest_plugin.datasets import NCARS

BACKBONES = {
    "CSPDarknet-tiny": "cspdarknet-tiny",
    "DenseNet121-16": "densenet121-16",
    "ShuffleNetV2": "shufflenetv2",
}
RULES = {
    "LIF on T frames": {
        "model.neuron": "lif",
        "model.frame_per_step": True,
        "mestor.channels": [],
        "mestor.polarity_bins": 5,
    },
    "LIF on MESTOR": {"model.neuron": "lif"},
    "I-LIF": {"model.neuron": "ilif"},
    "FSN-BP": {"model.neuron": "fsn-bp"},
    "Conjoint": {},
    "ReLU": {"model.neuron": "relu"},
}
# The recipe's own, spelt out so that a run which several tables ask for is made once.
USUAL = {"seed": 0, "model.neuron": "fsn", "model.steps": 5}


def main(*experiments):
    parser = argparse.ArgumentParser(description=experiments[0].__doc__)
    parser.add_argument("--epochs", type=int, default=12, help="of the short, one-cycle schedule")
    parser.add_argument("--full", action="store_true", help="the paper's schedule, on all data")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time, to fill a GPU")
    parser.add_argument("--keep", type=Path, default=Path("runs/paper"), help="finished runs")
    options = parser.parse_args()
    schedule = {} if options.full else {"epochs": options.epochs, "schedule": "one-cycle"}
    runs = {
        (experiment, key): USUAL | schedule | changes
        for experiment in experiments
        for key, changes in experiment.plan(options.full).items()
    }
    distinct = {name_of(changes): changes for changes in runs.values()}
    threads = max(1, torch.get_num_threads() // options.jobs)
    context = get_context("spawn")
    with ProcessPoolExecutor(options.jobs, context, start_worker, (threads,)) as pool:
        figures = pool.map(partial(remembered, measure, options.keep), distinct.values())
        finished = dict(zip(distinct, figures, strict=True))
    for experiment in experiments:
        results = {key: finished[name_of(run)] for (e, key), run in runs.items() if e is experiment}
        name = Path(experiment.__file__).stem
        option = "--full" if options.full else f"--epochs {options.epochs}"
        command = f"benchmarks.paper.{name} {option}"
        machines = sorted({run["machine"] for run in results.values()})
        save(name, command, " and ".join(machines), **experiment.tables(results))


def start_worker(threads):
    torch.set_num_threads(threads)
    keep_freed_memory()


def measure(changes):
    """Trains, and scores the last epoch's model on the test split."""
    data, network = real_data() / "n-cars", settings_of(changes)["model"]
    model = fitted("ncars-paper", changes, data)
    is_relu = network["neuron"] == "relu"
    scores = crest.evaluate(model, data, spiking=not is_relu)  # on the CPU, to spare a shared GPU
    figures = {
        "machine": f"{machine(gpu=True)} (torch {version('torch')})",
        "history": model.history,
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        **scores,
    }
    if is_relu:
        batches = torch.utils.data.DataLoader(NCARS(data, "test", model.transform), 64)
        figures["energy_mj"] = crest.profile(model, batches).energy_mj
        figures["converted"] = crest.evaluate(converted(model), data, spiking=True)
    torch.manual_seed(changes["seed"])
    untrained = crest.create_model(**network, in_channels=model.transform.n_channels)
    batch = [part.to(best_device()) for part in spread(model.transform, 256)]
    figures["gradients"] = {
        "before": gradient_norms(untrained.to(best_device()), *batch),
        "after": gradient_norms(model.to(best_device()), *batch),
    }
    return figures


def converted(model):
    """The ReLU network with FSNs in place, each α fitted to frames of the train folder."""
    return crest.convert(model, spread(model.transform, 512)[0])


def gradient_norms(model, frames, labels):
    """The norm of the loss's gradient for each convolution's weights, from input to output."""
    weights = [m.weight for m in model.modules() if isinstance(m, torch.nn.Conv2d)]
    loss = torch.nn.functional.cross_entropy(model.train()(frames), labels)
    norms = torch.stack([part.double().norm() for part in torch.autograd.grad(loss, weights)])
    return [float(f"{norm:.4g}") for norm in norms.tolist()]


def spread(transform, count):
    """About ``count`` evenly spaced frames of the train folder, and their labels."""
    dataset = NCARS(real_data() / "n-cars", transform=transform)
    rows = range(0, len(dataset), max(1, len(dataset) // count))
    return torch.utils.data.default_collate([dataset[row] for row in rows])
