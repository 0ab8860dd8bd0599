"""What every side is given, and what no choice may see."""

import numpy as np
import pytest
import torch
from torch import nn

import crest_plugin as crest
from crest_plugin.comparison import runs
from crest_plugin.comparison.tuning import Search
from crest_plugin.tasks.classification.objective import LabelledFrames
from tests.comparison.quick import SMALL, STILL, TEST, TRAIN, compared, untimed
from tests.workflows import toys

STILL_SIDES = ("fsn", "lif", "plif", "ilif", "leaky", "fsn-bp", "relu", "conversion")


def test_no_choice_sees_test_data(monkeypatch):
    happened, train = [], runs.train

    class Watched:
        def __init__(self, shift):
            self.shift = shift

        def __len__(self):
            return len(TEST)

        def __getitem__(self, index):
            happened.append("read")
            events, label = TEST[index]
            return events, (label + self.shift) % toys.CLASSES

    def noted(plan, run):
        figures = train(plan, run)
        happened.append("trained")
        return figures

    monkeypatch.setattr(runs, "train", noted)
    arguments = {"neurons": ["fsn"], "trials": 5, "trial_epochs": 1, "epochs": 6}
    right = compared(_perceptron, test=Watched(0), **arguments)["fsn"]
    assert happened[:7] == ["trained"] * 6 + ["read"]
    assert "trained" not in happened[6:]
    wrong = compared(_perceptron, test=Watched(1), **arguments)["fsn"]
    assert (right["accuracy"], wrong["accuracy"]) == (1, 0)
    for choice in ("settings", "trials", "validation_score"):
        assert right[choice] == wrong[choice]


def _perceptron(neuron):
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(16), neuron(), nn.Linear(16, toys.CLASSES))


def test_the_same_neuron_twice_is_a_tie():
    comparison = compared(neurons=["fsn", "fsn"], seeds=2, trials=2)
    assert list(comparison.results) == ["fsn", "fsn (2)"]
    assert comparison["fsn (2)"]["verdict"] == "tie"
    assert comparison["fsn (2)"]["difference"] == 0


def test_a_side_that_cannot_learn_is_worse():
    sides = {"free": "fsn", "stuck": {"neuron": "fsn", "learning_rate": 1e-9}}
    comparison = compared(_perceptron, test=toys.bars(90, 1), neurons=sides, seeds=4, epochs=6)
    assert comparison["stuck"]["verdict"] == "worse"
    assert comparison["stuck"]["seconds_to_baseline_score"] is None
    assert comparison.difference("free", "stuck")[2] == "better"


def test_sides_get_the_same_batches_weights_and_input_coding(monkeypatch, tmp_path):
    batches, batch = [], LabelledFrames.batch
    monkeypatch.setattr(
        LabelledFrames, "batch", lambda *given: batches.append(batch(*given)) or batches[-1]
    )
    train, seen = runs.train, {}

    def noted(plan, run):
        first = plan.prepared(run)[1].stem.conv.weight
        batches.clear()
        figures = train(plan, run)
        seen[run.side.neuron] = first, torch.cat([frames for frames, _ in batches])
        return figures

    monkeypatch.setattr(runs, "train", noted)
    comparison = compared(neurons=STILL_SIDES, epochs=1, augment={"shift": 0.2}, out=tmp_path)
    assert len(seen) == len(STILL_SIDES) - 1  # conversion shares ReLU's runs
    for weights, frames in seen.values():
        assert torch.equal(weights, seen["fsn"][0])
        assert torch.equal(frames, seen["fsn"][1])
    assert len({figures["first_layer_mj"] for figures in comparison.results.values()}) == 1

    kinds = {
        side: {type(module).__name__ for module in comparison.model(side).blocks.modules()}
        for side in STILL_SIDES
    }
    hosts = {"lif": "LIFNode", "plif": "ParametricLIFNode", "ilif": "ILIFNode", "leaky": "Leaky"}
    for side, kind in (hosts | {"relu": "ReLU", "conversion": "FSN"}).items():
        assert kind in kinds[side]
    assert "ReLU" not in kinds["conversion"]
    assert comparison["relu"]["spikes"] == 0 < comparison["conversion"]["spikes"]
    assert comparison["lif"]["peak_memory_mb"] > 1.5 * comparison["fsn"]["peak_memory_mb"]


def test_figures_are_the_means_of_what_evaluate_gives(tmp_path):
    comparison = compared(seeds=2, out=tmp_path)
    for side, figures in comparison.results.items():
        own = [crest.evaluate(comparison.model(side, seed), TEST, True) for seed in (0, 1)]
        assert own[0]["energy_mj"] != own[1]["energy_mj"]
        assert own[0].keys() <= figures.keys()
        for key in ("accuracy", "firing_rate", "energy_mj", "first_layer_mj", "confusion"):
            np.testing.assert_allclose(figures[key], np.mean([run[key] for run in own], 0))
        parts = [figures[f"{part}_mj"] for part in ("first_layer", "other_synapses", "neurons")]
        assert sum(parts) == pytest.approx(figures["energy_mj"])


def test_a_final_run_is_what_fit_trains_with_the_chosen_settings(tmp_path):
    comparison = compared(neurons=["lif"], trials=4, trial_epochs=1, out=tmp_path)
    chosen = dict(comparison["lif"]["settings"])
    best = max(comparison["lif"]["trials"], key=lambda trial: trial["score"])
    assert chosen == best["settings"]
    settings = {"epochs": 2, "batch_size": 8, "learning_rate": chosen.pop("learning_rate")}
    network = SMALL | {"neuron": "lif", "input_steps": 5, **chosen}
    alone = crest.fit(network, TRAIN, STILL, **settings, verbose=False)
    torch.testing.assert_close(comparison.model("lif").state_dict(), alone.state_dict())


def test_the_search_improves_on_its_start_and_repeats_itself():
    def searched():
        search = Search({"learning_rate": 0.01, "tau": 2.0, "threshold": 1.0})
        for _ in range(10):
            asked = search.ask(2)
            search.tell([None if c["learning_rate"] > 0.025 else -abs(c["tau"] - 5) for c in asked])
        return search

    search = searched()
    assert abs(search.best["tau"] - 5) < 1
    assert search.best["learning_rate"] <= 0.025
    assert search.trials == searched().trials


def test_two_devices_give_what_one_gives():
    scale = 16  # a closure, which plain pickle could not send

    def network(neuron):
        return nn.Sequential(nn.Flatten(), nn.LazyLinear(scale), neuron(), nn.Linear(scale, 3))

    arguments = {"trials": 2, "epochs": 1, "accelerator": "cpu", "augment": {"drop": 0.2}}
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        alone, spread = (compared(network, devices=count, **arguments) for count in (1, 2))
    finally:
        torch.set_num_threads(threads)
    for side in alone.results:
        assert untimed(alone[side]) == untimed(spread[side])


def test_a_side_with_a_penalty_trains_on_each_device(device):
    sides = {"plain": "fsn", "lif": "lif", "sparse": {"neuron": "fsn", "accumulate_penalty": 5.0}}
    comparison = compared(neurons=sides, accelerator=device, epochs=4)
    assert (
        comparison["sparse"]["other_synapses_mj"] < 0.85 * comparison["plain"]["other_synapses_mj"]
    )
    assert ("CPU" in comparison["lif"]["hardware"]) == (device == "cpu")
    assert 0 < comparison["plain"]["peak_memory_mb"] < comparison["lif"]["peak_memory_mb"]
