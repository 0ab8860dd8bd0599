"""The hosts' pipelines trained as LIF and then converted, with what mends the loss of merging."""

import torch
from torch.optim.swa_utils import update_bn

import crest_plugin as crest
from benchmarks.memory.examples import sequences
from benchmarks.memory.pipelines import (
    EXAMPLES,
    Run,
    accuracy,
    adam,
    data,
    train_one_epoch,
    trained,
)
from benchmarks.memory.tuning import as_published, percent, seeded

MERGED = 5
RATE_SHARES = (1, 0.25)  # of the pipeline's learning rate, for the epoch after conversion


def on_held_means(model, pipeline):
    """The accuracy of the LIF itself, when each frame is the mean of its group."""
    frames, labels = data(pipeline, "test", MERGED)
    held = frames.repeat_interleave(MERGED, dim=1)
    return sequences.accuracy(model, sequences.batches(held, labels, 20))


def with_new_statistics(model, pipeline):
    converted = crest.convert(model, merge_steps=MERGED)
    torch.manual_seed(0)
    update_bn(sequences.batches(*data(pipeline, "train", MERGED), 50, shuffle=True), converted)
    return converted


def after_one_epoch(models, pipeline):
    def train(model, share):
        torch.manual_seed(0)
        converted = crest.convert(model, merge_steps=MERGED)
        run = Run(pipeline, "fsn", MERGED, share * EXAMPLES[pipeline].LEARNING_RATE, epochs=1)
        train_one_epoch(converted, adam(converted, run.rate), run)
        return converted

    def on_validation(candidates):
        return sum(accuracy(model, pipeline, "validation", MERGED) for model in candidates)

    grid = [[train(model, share) for model in models] for share in RATE_SHARES]
    return max(grid, key=on_validation)


def column(pipeline):
    """Test accuracies, by what was done to the network."""
    lifs = [trained(run, run.epochs) for run in seeded(as_published(pipeline, "lif"))]

    def score(models, merged):
        return percent([accuracy(model, pipeline, "test", merged) for model in models])

    def converted(merged):
        return score([crest.convert(lif, merge_steps=merged) for lif in lifs], merged)

    has_statistics = any(isinstance(module, torch.nn.BatchNorm2d) for module in lifs[0].modules())
    renewed = (with_new_statistics(lif, pipeline) for lif in lifs)
    return {
        "LIF": score(lifs, 1),
        "Converted": converted(1),
        "G = 3": converted(3),
        "G = 5": converted(MERGED),
        "G = 5, `update_bn`": score(renewed, MERGED) if has_statistics else "",
        "G = 5, one epoch": score(after_one_epoch(lifs, pipeline), MERGED),
        "LIF, each five frames replaced by their mean": percent(
            [on_held_means(lif, pipeline) for lif in lifs]
        ),
    }
