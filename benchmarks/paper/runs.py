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
from benchmarks.harness import keep_freed_memory, machine, real_data, save
from benchmarks.runs import fitted, name_of, remembered

BACKBONES = {
    "CSPDarknet-tiny": "cspdarknet-tiny",
    "DenseNet121-16": "densenet121-16",
    "ShuffleNetV2": "shufflenetv2",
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
    data = real_data() / "n-cars"
    model = fitted("ncars-paper", changes, data)
    return {
        "machine": f"{machine(gpu=True)} (torch {version('torch')})",
        "history": model.history,
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        **crest.evaluate(model, data, spiking=True),  # on the CPU, to spare a shared GPU
    }
