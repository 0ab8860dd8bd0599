"""Pairs of spoken digits: the neurons that are compared, and their training runs."""

import time
from functools import cache
from typing import NamedTuple

import snntorch
import torch
from torch import nn

import crest_plugin as crest
from benchmarks.harness import real_data
from benchmarks.memory.examples import sequences, spoken_digits
from benchmarks.memory.pipelines import FOLDER
from benchmarks.runs import name_of, remembered

TAKES = {"test": spoken_digits.TEST_TAKES, "validation": range(5, 10), "train": range(10, 50)}
SCORED_BATCHES = 25


class Run(NamedTuple):
    neuron: str
    merged: int
    rate: float
    seed: int = 0


class Leaky(nn.Module):
    """snnTorch's LIF over a sequence, with the FSN's learnt decays and scaled input."""

    def __init__(self, step_ms):
        super().__init__()
        self.decay_logit = nn.Parameter(spoken_digits.decays(step_ms).logit())
        self.neuron = snntorch.Leaky(beta=spoken_digits.decays(step_ms))

    def forward(self, currents):
        self.neuron.beta = decay = self.decay_logit.sigmoid()
        mem, spikes = torch.zeros_like(currents[0]), []
        for current in (currents * (1 - decay * decay).sqrt()).unbind():
            spk, mem = self.neuron(current, mem)
            spikes.append(spk)
        return torch.stack(spikes)


NEURONS = {"fsn": spoken_digits.few_spikes, "stateless": lambda _: crest.FSN(), "lif": Leaky}


@cache
def recordings(split):
    return spoken_digits.recordings(real_data() / "spoken-digits", TAKES[split])


def build(run):
    return spoken_digits.Net(NEURONS[run.neuron], spoken_digits.FRAME_MS * run.merged)


def accuracy(model, split, merged, shuffled=False):
    """The share of a fixed set of pairs with both digits right, their steps in order or not."""
    generator = torch.Generator().manual_seed(0)
    batches = list(spoken_digits.pairs(*recordings(split), merged, SCORED_BATCHES, generator))
    if shuffled:
        batches = [(x[torch.randperm(len(x), generator=generator)], y) for x, y in batches]
    return sequences.accuracy(model, batches)


def validation_accuracy(run):
    return remembered(_train, FOLDER, run._asdict())["history"][-1]["accuracy"]


def trained(run):
    validation_accuracy(run)
    model = build(run)
    model.load_state_dict(torch.load(_weights(run)))
    return model


def _train(settings):
    run, start = Run(**settings), time.process_time()
    torch.manual_seed(run.seed)
    model = build(run)
    spoken_digits.train(model, *recordings("train"), run.merged, run.rate)
    FOLDER.mkdir(parents=True, exist_ok=True)
    torch.save(model.state_dict(), _weights(run))
    score = accuracy(model, "validation", run.merged)
    return {"history": [{"accuracy": score, "seconds": time.process_time() - start}]}


def _weights(run):
    return FOLDER / f"{name_of(run._asdict())}.pt"
