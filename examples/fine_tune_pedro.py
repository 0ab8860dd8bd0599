"""Teach the bundled drone detector people: python fine_tune_pedro.py path/to/pedro [EPOCHS]"""

import sys

import crest_plugin as crest
from crest_plugin.datasets import BoxFolders

splits = {name: BoxFolders(sys.argv[1], name) for name in ("train", "val", "test")}
epochs = int(sys.argv[2]) if len(sys.argv) > 2 else 60
settings = {"epochs": epochs, "batch_size": 8, "augment": {"flip": True, "shift": 0.1}}

# The classes differ, so the detector gets a new head and new anchors. All else is kept.
model = crest.fit(crest.load("evuav-boxes"), splits["train"], validation=splits["val"], **settings)
crest.save(model, "people.safetensors")
for name, dataset in splits.items():
    scores = crest.evaluate(model, dataset)
    print(f"{name}: mAP50 {scores['map50']:.2f} on {scores['samples']} recordings")
