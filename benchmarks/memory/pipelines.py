"""The two hosts' pipelines on N-MNIST, and their training runs, which are kept in ``runs/``."""

import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import snntorch
import torch
from snntorch.functional import mse_count_loss
from spikingjelly.activation_based.neuron import LIFNode

import crest_plugin as crest
from benchmarks.harness import real_data
from benchmarks.memory.examples import sequences, snntorch_tutorial, spikingjelly_gesture_net
from benchmarks.runs import name_of, remembered
from crest_plugin.snntorch import FewSpike
from crest_plugin.spikingjelly import FSNode

FOLDER = Path("runs", "memory")
TUTORIAL, GESTURE_NET = "Tutorial 7", "DVSGestureNet"
EXAMPLES = {TUTORIAL: snntorch_tutorial, GESTURE_NET: spikingjelly_gesture_net}
DECAY = 0.5  # both pipelines halve the potential each step
OPTIONS = {"fsn": {}, "levels": {"steps": 3}, "graded": {"alpha": 3.0}}
ALL_OR_NONE = ", all or none"  # after a neuron's name: tutorial 7's target rates become 1 and 0


class Run(NamedTuple):
    """``neuron`` is a key of ``OPTIONS``, "lif", or "summed": a LIF with βᴳ on summed frames."""

    pipeline: str
    neuron: str
    merged: int
    rate: float
    epochs: int
    seed: int = 0

    @property
    def kind(self):
        return self.neuron.removesuffix(ALL_OR_NONE)

    @property
    def is_all_or_none(self):
        """A Leaky on merged frames always is, as it has too few steps for rates of 0.8 and 0.2."""
        is_merged_lif = self.kind not in OPTIONS and self.merged > 1
        return self.pipeline == TUTORIAL and (is_merged_lif or self.neuron != self.kind)


@cache
def data(pipeline, split, merged=1):
    """Frames and labels. Every fifth training recording is held out for validation."""
    if merged > 1:
        frames, labels = data(pipeline, split)
        return crest.MergeSteps(merged, dim=1)(frames), labels
    frames, labels = _frames("Test" if split == "test" else "Train", EXAMPLES[pipeline].TIME_STEPS)
    if split == "test":
        return frames, labels
    chosen = (torch.arange(len(labels)) % 5 == 0) == (split == "validation")
    return frames[chosen], labels[chosen]


@cache
def _frames(folder, time_steps):
    return sequences.nmnist_frames(real_data() / "n-mnist", folder, time_steps)


def build(run):
    """The run's network, untrained and channels-last."""
    is_tutorial, example = run.pipeline == TUTORIAL, EXAMPLES[run.pipeline]
    lif, fsn = (snntorch.Leaky, FewSpike) if is_tutorial else (LIFNode, FSNode)
    if run.kind == "lif":
        model = example.Net(lif)
    elif run.kind == "summed":
        decay = DECAY**run.merged
        model = example.Net(lif, **({"beta": decay} if is_tutorial else {"tau": 1 / (1 - decay)}))
        model.register_forward_pre_hook(lambda _, inputs: inputs[0] * run.merged)
    else:
        model = example.Net(fsn, merge_steps=run.merged, **OPTIONS[run.kind])
    return model.to(memory_format=torch.channels_last)


def loss_for(run):
    if run.is_all_or_none:
        return mse_count_loss(correct_rate=1, incorrect_rate=0)
    return EXAMPLES[run.pipeline].loss_of


def adam(model, rate):
    return torch.optim.Adam(model.parameters(), rate, fused=True)


def train_one_epoch(model, optimizer, run):
    samples, size = data(run.pipeline, "train", run.merged), EXAMPLES[run.pipeline].BATCH_SIZE
    sequences.train(
        model, optimizer, loss_for(run), sequences.batches(*samples, size, shuffle=True)
    )


def accuracy(model, pipeline, split, merged):
    return sequences.accuracy(model, sequences.batches(*data(pipeline, split, merged), 20))


def curve(run):
    """The validation accuracy after each epoch."""
    return [epoch["accuracy"] for epoch in remembered(_train, FOLDER, run._asdict())["history"]]


def trained(run, epoch):
    """The run's network after that many epochs."""
    curve(run)
    model = build(run)
    model.load_state_dict(torch.load(_weights(run, epoch)))
    return model


def _train(settings):
    run, history, start = Run(**settings), [], time.process_time()
    torch.manual_seed(run.seed)
    model = build(run)
    optimizer = adam(model, run.rate)
    FOLDER.mkdir(parents=True, exist_ok=True)
    for epoch in range(1, run.epochs + 1):
        train_one_epoch(model, optimizer, run)
        torch.save(model.state_dict(), _weights(run, epoch))
        score = accuracy(model, run.pipeline, "validation", run.merged)
        history.append({"accuracy": score, "seconds": time.process_time() - start})
    return {"history": history}


def _weights(run, epoch):
    return FOLDER / f"{name_of(run._asdict())}-{epoch}.pt"
