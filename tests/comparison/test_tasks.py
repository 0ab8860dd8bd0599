"""Detectors, segmenters and our own networks on sequences."""

import pytest
from torch import nn

import crest_plugin as crest
from tests.comparison.quick import compared
from tests.workflows import toys

BOXES, SPECKS = [toys.rectangles(24), toys.rectangles(6, 1)], [toys.specks(8), toys.specks(3, 1)]


def own_detector(neuron):
    layers = nn.Conv2d(3, 8, 7, 8, 3), nn.BatchNorm2d(8), neuron(), nn.Conv2d(8, 21, 3, padding=1)
    return nn.Sequential(*layers)


def own_segmenter(neuron):
    return nn.Sequential(nn.LazyLinear(8), nn.BatchNorm1d(8), neuron(), nn.Linear(8, 1))


@pytest.mark.parametrize(
    ("model", "data", "score"),
    [
        ({"name": "yolo-convnet", "widths": [8, 16, 24], "neck": 16}, BOXES, "map"),
        (own_detector, BOXES, "map"),
        ({"name": "ev-spsegnet", "widths": [4, 4]}, SPECKS, "iou"),
        (own_segmenter, SPECKS, "iou"),
    ],
)
def test_each_task_is_ranked_by_its_own_score(model, data, score, tmp_path):
    sides = ("fsn", "lif", "conversion")
    comparison = compared(model, *data, None, neurons=sides, steps=2, batch_size=2, out=tmp_path)
    assert comparison.score == score
    for side in sides:
        alone = crest.evaluate(comparison.model(side), data[1], spiking=True)
        assert {key: comparison[side][key] for key in alone} == alone
    # Two updates of each neuron on both sides: LIF's multiply, and an FSN's only add.
    ratio = comparison["lif"]["neurons_mj"] / comparison["fsn"]["neurons_mj"]
    assert ratio == pytest.approx(4.6 / 0.9)


def test_a_side_can_have_another_network_and_loss(tmp_path):
    baseline = {"neuron": "relu", "model": {"name": "perceptron"}, "loss": {"gamma": 0}}
    network, sides = {"name": "ev-spsegnet", "widths": [4, 4]}, {"ours": "fsn", "plain": baseline}
    comparison = compared(network, *SPECKS, None, neurons=sides, epochs=1, out=tmp_path)
    assert type(comparison.model("plain").network).__name__ == "Perceptron"
    assert "'gamma': 0" in str(comparison)


def test_on_sequences_neurons_with_memory_get_the_time_steps(tmp_path):
    sides = ("fsn", "fsn-memory", "lif", "plif", "leaky")
    comparison = compared(transform=toys.to_frame(), neurons=sides, epochs=1, out=tmp_path)
    assert [comparison.model(side).reads_sequences for side in sides] == [False, *[True] * 4]
    assert comparison.model("lif").head.neuron.node.tau == pytest.approx(2)
