"""What the comparisons share. Their runs are kept under ``runs/``, so a stopped one goes on."""

from pathlib import Path

import numpy as np
import torch

import crest_plugin as crest
from benchmarks.harness import RESULTS, machine, real_data, save
from crest_plugin.datasets import NCARS

_HELD_OUT_SAMPLES = 2000


def compared(name, model, train, test, neurons, **arguments):
    """On a CPU, each core has a run of its own."""
    devices = None if torch.cuda.is_available() else torch.get_num_threads()
    out = Path("runs", "comparisons", name)
    comparison = crest.compare(
        model, train, test, neurons=neurons, out=out, devices=devices, **arguments
    )
    print(comparison)
    return comparison


def quarters():
    """N-CARS's training split as samples to train on, to validate on, and further held-out ones.

    Alternate quarters of each class are held out. Shorter blocks lie so near to the training
    samples of their drive that every recipe scores about 98% on them.
    """
    whole = NCARS(real_data() / "n-cars")
    by_class = [np.flatnonzero(np.equal(whole.targets, label)) for label in (0, 1)]
    parts = [np.array_split(rows, 4) for rows in by_class]
    kept = np.concatenate([rows for own in parts for rows in own[0::2]])
    held = np.concatenate([rows for own in parts for rows in own[1::2]])
    held = held[np.linspace(0, len(held) - 1, 2 * _HELD_OUT_SAMPLES).astype(int)]
    return whole.part(kept), whole.part(held[0::2]), whole.part(held[1::2])


def columns(comparison, *starts):
    """The table's rows, with the side and the columns whose names start so."""
    starts = ("Side", *starts)
    return [{k: row[k] for k in row if k.startswith(starts)} for row in comparison.rows()]


def draw(figure, name):
    """Into the docs."""
    figure.savefig(RESULTS.parents[1] / "docs" / name, dpi=100)


def saved_as(name, comparison, series=None, **tables):
    """Save the tables, with every side's figures and settings for those who want to check."""
    hardware = comparison[comparison.baseline]["hardware"]
    where = machine(gpu=True).replace(f"{torch.get_num_threads()} threads", f"{hardware} a run")
    save(name, where=where, series=series or comparison.to_dict(), **tables)
