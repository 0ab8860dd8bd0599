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
from benchmarks.harness import machine, real_data, save
from benchmarks.runs import remembered
from crest_plugin.cli.allocator import keep_freed_memory
from crest_plugin.datasets import NCARS
from crest_plugin.tasks.classification.scores import score
from crest_plugin.tasks.frames import preprocess
from crest_plugin.training.hardware import Hardware
from crest_plugin.training.recipe import read_recipe
from crest_plugin.workflows.fit import card_for, fit, parts

BACKBONES = {
    "CSPDarknet-tiny": "cspdarknet-tiny",
    "DenseNet121-16": "densenet121-16",
    "ShuffleNetV2": "shufflenetv2",
}
RULES = {
    "LIF on T frames": [
        "model.neuron=lif",
        "model.frame_per_step=true",
        "mestor.channels=[]",
        "mestor.polarity_bins=5",
    ],
    "LIF on MESTOR": ["model.neuron=lif"],
    "I-LIF": ["model.neuron=ilif"],
    "FSN-BP": ["model.neuron=fsn-bp"],
    "Conjoint": [],
    "ReLU": ["model.neuron=relu"],
}


def main(*experiments):
    parser = argparse.ArgumentParser(description=experiments[0].__doc__)
    parser.add_argument("--epochs", type=int, default=12, help="of the short, one-cycle schedule")
    parser.add_argument("--full", action="store_true", help="the paper's schedule, on all data")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time, to fill a GPU")
    parser.add_argument("--keep", type=Path, default=Path("runs/paper"), help="finished runs")
    options = parser.parse_args()
    schedule = [] if options.full else [f"epochs={options.epochs}", "schedule=one-cycle"]
    recipes = {
        (experiment, key): read_recipe("ncars-paper", [*schedule, *changes])
        for experiment in experiments
        for key, changes in experiment.plan(options.full).items()
    }
    distinct = {recipe.model_dump_json(): recipe for recipe in recipes.values()}
    threads = max(1, torch.get_num_threads() // options.jobs)
    context = get_context("spawn")
    with ProcessPoolExecutor(options.jobs, context, start_worker, (threads,)) as pool:
        figures = pool.map(partial(remembered, measure, options.keep), distinct.values())
        finished = dict(zip(distinct, figures, strict=True))
    for experiment in experiments:
        results = {
            k: finished[r.model_dump_json()] for (e, k), r in recipes.items() if e is experiment
        }
        name = Path(experiment.__file__).stem
        command = f"paper.{name} " + ("--full" if options.full else f"--epochs {options.epochs}")
        machines = sorted({run["machine"] for run in results.values()})
        save(name, command, " and ".join(machines), **experiment.tables(results))


def start_worker(threads):
    torch.set_num_threads(threads)
    keep_freed_memory()


def measure(recipe):
    """Trains, and scores the last epoch's model on the test split."""
    device = Hardware().device
    dataset, test_set = (NCARS(real_data() / "n-cars", split) for split in ("train", "test"))
    card = card_for(recipe, dataset)
    training, validation = parts(recipe, card, dataset)
    model, history = fit(recipe, card, training, validation)
    test = preprocess(test_set, model.transform)
    figures = {
        "machine": f"{machine(gpu=True)} (torch {version('torch')})",
        "history": history,
        "test_samples": len(test),
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        **score(model, test, on_spikes=True),  # on the CPU, which leaves a shared GPU to training
    }
    if recipe.model["neuron"] == "relu":
        figures["converted"] = score(converted(model, training), test, on_spikes=True)
    torch.manual_seed(recipe.seed)
    figures["gradients"] = {
        "before": gradient_norms(card.build().to(device), training),
        "after": gradient_norms(model.to(device), training),
    }
    return figures


def converted(model, training):
    """The ReLU network with FSNs in place, each α fitted to training samples."""
    return crest.convert(model, spread(training, 512, model)[0])


def gradient_norms(model, training):
    """The norm of the loss's gradient for each convolution's weights, from input to output."""
    frames, labels = spread(training, 256, model)
    weights = [m.weight for m in model.modules() if isinstance(m, torch.nn.Conv2d)]
    loss = torch.nn.functional.cross_entropy(model.train()(frames), labels)
    norms = torch.stack([part.double().norm() for part in torch.autograd.grad(loss, weights)])
    return [float(f"{norm:.4g}") for norm in norms.tolist()]


def spread(samples, count, model):
    """About ``count`` evenly spaced frames and their labels, on the model's device."""
    rows = slice(None, None, max(1, len(samples) // count))
    device = next(model.parameters()).device
    return [torch.tensor(part[rows], device=device) for part in (samples.frames, samples.labels)]
