"""Training runs whose figures are kept, so that a benchmark can be stopped and taken up again."""

import hashlib
import json
from functools import partial
from pathlib import Path

import crest_plugin as crest
from benchmarks.harness import best_device, machine, real_data


def settings_of(changes):
    """Changes to a recipe, with keys such as ``"loss.gamma"``, as arguments of ``crest.fit``."""
    settings = {"model": None}
    for dotted, value in changes.items():
        table, _, key = dotted.partition(".")
        settings[table] = (settings.get(table) or {}) | {key: value} if key else value
    return settings


def fitted(recipe, changes, dataset, **options):
    """The model of a bundled recipe with ``changes``."""
    settings = settings_of(changes)
    return crest.fit(dataset=dataset, recipe=recipe, verbose=False, **settings, **options)


def remembered(measure, folder, changes):
    """The run's figures, from ``folder`` if this version has made them before, on any machine."""
    path = folder / f"{name_of(changes)}.json"
    if not path.exists():
        figures = measure(changes)
        folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps({"changes": changes, **figures}))
        draft.replace(path)
        print(f"{figures['history'][-1]['seconds']:.0f} s: {changes}", flush=True)
    return json.loads(path.read_text())


def name_of(changes):
    identity = f"{crest.__version__} {json.dumps(changes, sort_keys=True)}"
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def trained_and_scored(recipe, changes, data, split, on_spikes):
    """The history and scores of a bundled recipe with ``changes``, on a folder of the real data."""
    folder = Path("runs", recipe)
    measure = partial(_measure, recipe, folder, real_data() / data, split, on_spikes)
    return remembered(measure, folder, changes)


def _measure(recipe, folder, data, split, on_spikes, changes):
    model = fitted(recipe, changes, data, out=folder / name_of(changes), overwrite=True)
    scores = crest.evaluate(model.to(best_device()), data, on_spikes, split=split)
    return {"machine": machine(gpu=True), "history": model.history, **scores}
