"""What the commands of version 0.1 wrote and read: models, exports, recipes and checkpoints."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from torch.testing import assert_close

import crest_plugin as crest
from crest_plugin.training.recipe import read_recipe
from tests.released.cases import BUNDLED, RUNS, SCORED, STOPPED, best_box, in_float64, input_of

pytestmark = pytest.mark.filterwarnings("ignore:.* is from when AEDAT 2 was read mirrored")

RECORDINGS = {f"runs/{name}": run.recording for name, run in RUNS.items()} | BUNDLED


def sample_for(model, path):
    options = {"orientation": "stored"} if path == "runs/jaer" else {}
    return input_of(model, RECORDINGS[path], **options)


@pytest.mark.parametrize("path", RECORDINGS)
def test_a_model_file_gives_what_it_gave(path, answers):
    model, answer = crest.load(path), answers["loaded"][path]
    assert (model.classes, model.training) == (answer["classes"], False)
    if path in ("ncars", "runs/cars"):
        assert model.transform.trim  # on purpose: it moves a crop to where N-CARS's own start
        model.transform = replace(model.transform, trim=False)
    sample = sample_for(model, path)
    assert_close(sample.sum(0), answer["input"])
    (output,), _ = in_float64(model, sample)
    assert_close(output, answer["output"], rtol=0, atol=1e-5)
    if "box" in answer:
        assert best_box(model, output, sample) == pytest.approx(answer["box"], abs=1e-4)


def options_for(path):
    return ["--accelerator=cpu", *["--orientation=stored"] * (path == "runs/jaer")]


def assert_same_scores(crest_command, path, data, scores_by_option):
    for option, old in scores_by_option.items():
        new = json.loads(
            crest_command("eval", path, "--data", data, option, "--json", *options_for(path))
        )
        for key, score in old.items():
            # The lowest of 20 bits are rounding, so the number of spikes can differ a little.
            expected = score if isinstance(score, str) else pytest.approx(score, rel=2e-3)
            assert new[key] == expected, (option, key)


@pytest.mark.parametrize("path", SCORED)
def test_eval_gives_the_scores_that_it_gave(path, answers, crest_command):
    scores = answers["commands"][path]["scores"]
    assert_same_scores(crest_command, path, RUNS[SCORED[path]].data, scores)


@pytest.mark.parametrize("path", SCORED)
def test_predict_gives_the_rows_that_it_gave(path, answers, crest_command, tmp_path):
    out, recording = tmp_path / "rows.npy", RUNS[SCORED[path]].recording
    crest_command("predict", path, recording, "--out", out, *options_for(path))
    new, old = np.load(out), answers["commands"][path]["rows"]
    # A long recording's last window has changed on purpose: it is now a whole one.
    has_windows = SCORED[path] in ("classifier", "detector", "streets")
    end = crest.read_events(recording)["t"].max() if has_windows else np.inf
    new, is_kept = new[new["t"] < end], np.less(old["t"], end)
    assert len(new) > 0
    for name, column in old.items():
        expected = np.compress(is_kept, column)
        np.testing.assert_allclose(new[name], expected, rtol=0, atol=1e-3, err_msg=name)


def test_a_model_that_may_have_seen_aedat2_as_stored_is_not_shown_it_upright(crest_command):
    assert "--orientation" in crest_command("eval", "runs/jaer", "--data=data/jaer", fails=True)


def test_recipes_mean_what_they_meant(answers):
    assert len(answers["recipes"]) == 9
    for path, old in answers["recipes"].items():
        new = read_recipe(path).model_dump()
        assert {key: new[key] for key in old} == old, path


def history_of(folder):
    rows = json.loads(Path(folder, "run.json").read_text())["history"]
    return {key: [row[key] for row in rows] for key in rows[0]}


@pytest.mark.parametrize("name", STOPPED)
def test_a_stopped_run_ends_as_it_would_have(name, answers, crest_command, tmp_path):
    run, out = RUNS[name], shutil.copytree(f"stopped/{name}", tmp_path / "run")
    crest_command(*run.training(out))
    new, old = history_of(out), history_of(f"runs/{name}")
    assert new["seconds"][: run.stop_after] == old["seconds"][: run.stop_after]  # not begun anew
    for key in old.keys() - {"seconds", "data_wait"}:
        assert new[key] == pytest.approx(old[key], abs=1e-3), key
    ours, theirs = crest.load(out), crest.load(f"runs/{name}")
    assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-4, atol=1e-4)
    assert ours.classes == theirs.classes
    assert_close(
        sample_for(ours, f"runs/{name}").sum(0), answers["loaded"][f"runs/{name}"]["input"]
    )
    if answer := answers["commands"].get(f"runs/{name}"):  # its file knows how its data was read
        assert_same_scores(crest_command, out, run.data, answer["scores"])


def test_a_recipe_starts_the_run_that_it_started(crest_command, tmp_path):
    crest_command(*RUNS["drones"].training(tmp_path / "run"))
    # Over more epochs, another CPU's rounding would grow.
    new, old = (history_of(folder)["loss"][:4] for folder in (tmp_path / "run", "runs/drones"))
    assert new == pytest.approx(old, rel=1e-3)
