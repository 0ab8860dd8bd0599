"""Comparisons that take a second or two."""

import crest_plugin as crest
from tests.workflows import toys

TRAIN, TEST = toys.bars(48), toys.bars(24, seed=1)
STILL = crest.MESTOR(toys.SIZE)
SMALL = {"name": "convnet", "widths": [8, 8]}
BRIEFLY = {"seeds": 1, "trials": 0, "epochs": 2, "batch_size": 8, "learning_rate": 0.02}
TIMES = ("seconds", "inference_ms", "curve")


def compared(model=SMALL, train=TRAIN, test=TEST, transform=STILL, **arguments):
    return crest.compare(model, train, test, transform, **BRIEFLY | {"verbose": False} | arguments)


def untimed(figures):
    return {key: own for key, own in figures.items() if not any(word in key for word in TIMES)}
