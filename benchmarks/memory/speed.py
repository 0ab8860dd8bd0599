"""Training time with memory: the updates that ``accuracy`` found needed × the time of one.

It needs no recordings, as an update's time does not depend on what they show.
"""

import torch

from benchmarks.harness import keep_freed_memory, race, save, saved
from benchmarks.memory import pipelines, speech
from benchmarks.memory.examples import sequences, spoken_digits
from benchmarks.memory.pipelines import ALL_OR_NONE, EXAMPLES, GESTURE_NET, TUTORIAL, adam

TRAINING_SAMPLES = 800
NAMES = {
    "lif": "LIF",
    "summed": "LIF, βᴳ, summed frames",
    "fsn": "Few-spikes",
    "stateless": "Few-spikes, no memory",
}


def update(model, loss_of, shape, labels):
    """One training step on made-up counts. The rate is 0, so that every call does the same."""
    batch, optimizer = (torch.poisson(torch.full(shape, 0.1)), labels), adam(model, 0.0)
    return lambda: sequences.train(model, optimizer, loss_of, [batch])


def pipeline_update(settings, compiled=False):
    run = pipelines.Run(**settings)
    model, example = pipelines.build(run), EXAMPLES[run.pipeline]
    if compiled:  # all layers, for one step in snnTorch and for all steps in SpikingJelly
        layers = model.layers if run.pipeline == TUTORIAL else model.conv_fc
        layers.forward = torch.compile(layers.forward, dynamic=False)
    shape = (example.TIME_STEPS // run.merged, example.BATCH_SIZE, 2, 34, 34)
    return update(model, pipelines.loss_for(run), shape, torch.randint(10, shape[1:2]))


def speech_update(settings, compiled=False):
    run = speech.Run(**settings)
    model = speech.build(run)
    if compiled:  # one step of it, as a hundred would take many minutes to compile
        for leaky in model.neurons:
            leaky.neuron.compile(dynamic=False)
    steps = 2 * spoken_digits.FRAMES // run.merged
    shape = (steps, spoken_digits.BATCH_SIZE, 2 * spoken_digits.BANDS)
    return update(model, spoken_digits.loss_of, shape, torch.randint(10, (shape[1], 2)))


def timed(sides, update_of):
    """Each side with its name and an update's seconds. The first, LIF, is also compiled."""
    torch.compiler.reset()
    updates = {index: update_of(side["run"]) for index, side in enumerate(sides)}
    times = race(updates | {"compiled": update_of(sides[0]["run"], True)}, seconds=1.5, rounds=5)
    yield sides[0], "LIF, eager", times[0]
    yield sides[0], "LIF, compiled", times["compiled"]
    for index, side in enumerate(sides[1:], start=1):
        yield side, NAMES[side["run"]["neuron"].removesuffix(ALL_OR_NONE)], times[index]


def with_speed_ups(rows):
    """Against the faster of the first two rows, which are LIF on its own steps."""
    lif = min(row["Training (s)"] for row in rows[:2])
    return [row | {"Speed-up": row["Training (s)"] and lif / row["Training (s)"]} for row in rows]


def pipeline_table(pipeline, sides):
    rows, updates_an_epoch = [], TRAINING_SAMPLES / EXAMPLES[pipeline].BATCH_SIZE
    for side, name, seconds in timed(sides, pipeline_update):
        rows.append(
            {
                "Neuron": name,
                "G": side["run"]["merged"],
                "Learning rate": str(side["run"]["rate"]),
                "Accuracy (%)": side["test"],
                "Update (ms)": seconds * 1e3,
                "Epochs": side["epochs"] if side["reaches"] else f"over {side['run']['epochs']}",
                "Training (s)": side["epochs"] * updates_an_epoch * seconds
                if side["reaches"]
                else "",
            }
        )
    return with_speed_ups(rows)


def speech_table(sides):
    rows = [
        {
            "Neuron": name,
            "Steps": 2 * spoken_digits.FRAMES // side["run"]["merged"],
            "Both right (%)": side["test"],
            "With steps shuffled (%)": side["shuffled"],
            "Training (s)": spoken_digits.UPDATES * seconds,
        }
        for side, name, seconds in timed(sides, speech_update)
    ]
    return with_speed_ups(rows)


if __name__ == "__main__":
    keep_freed_memory()
    sides = saved("memory")["series"]
    save(
        "memory_speed",
        tutorial=pipeline_table(TUTORIAL, sides[TUTORIAL]),
        gesture_net=pipeline_table(GESTURE_NET, sides[GESTURE_NET]),
        speech=speech_table(sides["speech"]),
    )
