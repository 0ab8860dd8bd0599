"""Adding a task, a network and a data set without an edit to the package."""

import json

import numpy as np
import pytest
import torch

import crest_plugin as crest
from crest_plugin.datasets import table as datasets
from crest_plugin.tasks import Frames, Objective, Scoring, Task, networks, table
from tests.workflows import toys
from tests.workflows.toys import QUICKLY, bars, refusal

USERS_CODE = """
from tests.workflows import toys

build = toys.mlp

def data(root, split):
    return toys.bars(48, seed=split == "test")

def other_data(root, split):
    return toys.bars(48, seed=split == "test", classes=4)

def counts(events):
    return toys.to_frame()(events).clip(0, 2)
"""
RECIPE = "epochs = 3\nbatch_size = 8\nlearning_rate = 0.02\n"


@pytest.fixture(autouse=True)
def _tables_are_restored(monkeypatch):
    monkeypatch.setattr(networks, "_REGISTERED", {})
    monkeypatch.setattr(datasets, "REGISTERED", {})
    monkeypatch.syspath_prepend(".")  # which has the path restored too
    yield
    table.TASKS.pop("regression", None)


class Measured(Frames):
    def batch(self, pick):
        targets = [self.dataset.targets[row] for row in self.rows[pick.indices]]
        return self.stacked(pick), torch.tensor(targets)


class Regression(Task):
    name = "regression"

    def recognises(self, events, label):
        return isinstance(label, float)

    def objective(self, model, subset, recipe, transform):
        def loss(batch, forward):
            return (model.outputs(batch[0], forward)[:, 0] - batch[1]).square().mean()

        return Objective(Measured(*subset, model.preprocessing), loss)

    def scoring(self, model, subset):
        def errors(batch, output):
            return (output(batch[0])[:, 0] - batch[1]).abs().tolist()

        samples = Measured(*subset, model.preprocessing)
        return Scoring(samples, errors, lambda errors: {"error": float(np.mean(errors))}, 16)


def test_a_new_task_is_trained_saved_and_scored(tmp_path):
    crest.register_task(Regression)
    train, test = ([(events, label - 0.5) for events, label in bars(48, seed)] for seed in (0, 1))
    model = crest.fit(toys.mlp(1), train, **QUICKLY | {"epochs": 10}, out=tmp_path)
    assert model.history[-1]["val_error"] < 0.3
    loaded = crest.load(tmp_path, model=toys.mlp(1))
    errors = [abs(loaded(torch.from_numpy(loaded.transform(e))[None]).item() - y) for e, y in test]
    assert crest.evaluate(loaded, test)["error"] == pytest.approx(np.mean(errors), abs=1e-4)
    assert "cannot predict" in refusal(crest.predict, loaded, test[0][0])


def test_a_registered_network_and_data_set_are_named_as_ours_are(tmp_path):
    crest.register_model("my-convnet", toys.convnet)

    @crest.register_dataset
    def my_bars(root, split, count):
        return toys.Bars(count, seed=split == "test", transform=toys.to_frame())

    assert crest.list_models("my-*") == ["my-convnet"]
    assert "my-convnet" not in crest.list_models(task="detection")
    (tmp_path / "recipe.toml").write_text(
        f'dataset = "my_bars"\n{RECIPE}[data]\ncount = 48\n[model]\nname = "my-convnet"'
    )
    crest.fit(None, tmp_path, recipe=tmp_path / "recipe.toml", out=tmp_path / "run", epochs=6)
    loaded = crest.load(tmp_path / "run")
    assert (loaded[0].in_channels, loaded.classes) == (8, toys.Bars.classes)
    scores = crest.evaluate(loaded, tmp_path)
    assert (scores["split"], scores["samples"], scores["accuracy"]) == ("test", 48, 1)
    assert "choose another name" in refusal(crest.register_model, "convnet", toys.mlp)
    assert "choose another name" in refusal(crest.register_dataset, "N-CARS", my_bars)


def test_the_commands_take_users_code_and_give_what_python_gives(
    crest_command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "users_code.py").write_text(USERS_CODE)
    (tmp_path / "recipe.toml").write_text(RECIPE)
    own = ["--model=users_code:build", "--transform=users_code:counts"]
    data = ["--data=.", "--dataset=users_code:data"]
    crest_command("train", "recipe.toml", *data, *own, "--out=run")
    from users_code import counts

    model, test = crest.load("run", model=toys.mlp(), transform=counts), bars(48, seed=1)
    scores = json.loads(crest_command("eval", "run", *data, *own, "--spiking", "--json"))
    assert scores == crest.evaluate(model, test, spiking=True)
    assert scores["accuracy"] == 1

    np.save("events.npy", test[1][0])
    crest_command("predict", "run", "events.npy", *own, "--out=rows.npy")
    assert np.load("rows.npy") == crest.predict(model, test[1][0])

    other = ["--data=.", "--dataset=users_code:other_data"]
    crest_command("train", "recipe.toml", *other, *own, "--init=run", "--out=tuned")
    scores = json.loads(crest_command("eval", "tuned", *other, *own, "--json"))
    assert (len(scores["classes"]), scores["accuracy"]) == (4, 1)
    networks._REGISTERED.clear()  # as in a new process
    assert "--model" in crest_command("eval", "run", *data, fails=True)
