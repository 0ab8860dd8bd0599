"""Training runs whose figures are kept, so that a benchmark can be stopped and taken up again."""

import hashlib
import io
import json
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import crest_plugin as crest
from benchmarks.harness import machine, real_data
from crest_plugin.files import atomic_path
from crest_plugin.training.hardware import Hardware
from crest_plugin.training.recipe import read_recipe
from crest_plugin.workflows.evaluate import evaluate
from crest_plugin.workflows.fit import train


def remembered(measure, folder, recipe):
    """The run's figures, from ``folder`` if this version has made them before, on any machine."""
    path = folder / f"{name_of(recipe)}.json"
    if not path.exists():
        with redirect_stdout(io.StringIO()):  # or many jobs' progress bars would mingle
            figures = measure(recipe)
        with atomic_path(path) as draft:
            draft.write_text(json.dumps({"recipe": recipe.model_dump(), **figures}))
        print(f"{figures['history'][-1]['seconds']:.0f} s: {recipe.model}", flush=True)
    return json.loads(path.read_text())


def name_of(recipe):
    identity = f"{crest.__version__} {recipe.model_dump_json()}"
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def trained_and_scored(name, changes, data, split, on_spikes):
    """The history and scores of a bundled recipe with ``changes``, on a folder of the real data."""
    measure = partial(_measure, Path("runs", name), real_data() / data, split, on_spikes)
    return remembered(measure, Path("runs", name), read_recipe(name, changes))


def _measure(folder, data, split, on_spikes, recipe):
    out = folder / name_of(recipe)
    history = train(recipe, data, out, overwrite=True)
    scores = evaluate(str(out), data, split, on_spikes, Hardware())
    return {"machine": machine(gpu=True), "history": history, **scores}
