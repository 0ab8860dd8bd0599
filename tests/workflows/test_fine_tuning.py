import copy

import numpy as np
import pytest
import torch

import crest_plugin as crest
from crest_plugin.tasks.segmentation.features import EventFeatures
from tests.workflows import toys
from tests.workflows.toys import QUICKLY, SIZE, bars, rectangles, refusal, round_trip, specks

BARELY = QUICKLY | {"epochs": 1, "learning_rate": 1e-9, "frozen_norm_epochs": 1}


def tuned(old, dataset, transform=None, **settings):
    """Fine-tunes, and checks that the old model stays as it was."""
    before = copy.deepcopy(old)
    model = crest.fit(old, dataset, transform, **settings)
    torch.testing.assert_close(old.state_dict(), before.state_dict(), rtol=0, atol=0)
    for name in ("classes", "transform", "prediction", "resized"):
        assert getattr(old, name) == getattr(before, name)
    return model


def changed_weights(old, new):
    before = dict(old.named_parameters())
    return [
        name
        for name, weight in new.named_parameters()
        if weight.shape != before[name].shape or not torch.allclose(weight, before[name], atol=1e-5)
    ]


@pytest.fixture(scope="module")
def own():
    torch.manual_seed(0)
    return crest.fit(toys.convnet(), bars(48), crest.MESTOR(SIZE), **QUICKLY | {"epochs": 6})


def test_the_same_classes_keep_every_weight(own):
    assert changed_weights(own, tuned(own, bars(24, seed=2), **BARELY)) == []


@pytest.mark.parametrize("classes", [2, 4])
def test_other_classes_get_a_new_head_that_the_file_remembers(own, classes, tmp_path):
    train = bars(48, seed=2, classes=classes)
    assert changed_weights(own, tuned(own, train, **BARELY)) == ["5.weight", "5.bias"]
    model = tuned(own, train, **QUICKLY | {"epochs": 8})
    assert len(model.classes) == classes
    round_trip(model, toys.convnet, bars(12, 1, classes), tmp_path)


def test_another_sensor_and_further_channels_start_from_the_same_function(own, tmp_path):
    larger = tuned(own, bars(24, size=(24, 16)), **BARELY)
    assert larger.sensor_size == (24, 16)
    assert changed_weights(own, larger) == []
    wider = tuned(own, bars(24, seed=2), crest.MESTOR(SIZE, polarity_bins=2), **BARELY)
    wider, ((events, _),) = round_trip(wider, toys.convnet, bars(6, 1), tmp_path), bars(1, 1)
    confidences = [crest.predict(model, events)["class_confidence"] for model in (own, wider)]
    np.testing.assert_allclose(*confidences, rtol=1e-4)


def test_voting_neurons_still_vote_for_other_classes(tmp_path):
    old = crest.fit(toys.jelly("m", votes=5), bars(24), toys.to_frame(), **BARELY)
    model = tuned(old, bars(48, classes=4), **QUICKLY)
    round_trip(model, lambda: toys.jelly("m", votes=5), bars(12, 1, 4), tmp_path)
    assert "takes no batch" in refusal(crest.fit, old, bars(24, size=(24, 16)))


def test_the_bundled_classifier_gets_a_new_head(tmp_path):
    old = crest.load("ncars")
    model = tuned(old, toys.Bars(9), **BARELY)
    assert model.classes == toys.Bars.classes
    assert changed_weights(old, model) == ["head.conv.weight", "head.conv.bias"]
    round_trip(model, None, bars(3), tmp_path, least=0)


def test_the_bundled_detector_moves_to_other_classes_and_another_sensor(tmp_path):
    old = crest.load("evuav-boxes")
    model = tuned(old, rectangles(10), **BARELY)
    assert model.sensor_size == (64, 48)
    assert all(name.startswith("heads.") for name in changed_weights(old, model))
    crest.save(model, tmp_path / "model.safetensors")
    assert set(crest.evaluate(tmp_path, rectangles(4, 1))["class_ap"]) == {"0", "1"}


def test_a_users_detector_gets_a_new_head(tmp_path):
    old = crest.fit(toys.one_head_detector(), rectangles(10), **BARELY)
    model = tuned(old, rectangles(12, size=(80, 64), classes=3), **BARELY)
    assert changed_weights(old, model) == ["12.weight", "12.bias"]
    crest.save(model, tmp_path / "model.safetensors")
    loaded = crest.load(tmp_path, model=toys.one_head_detector())
    assert (loaded[-1].out_channels, loaded.sensor_size) == (24, (80, 64))


def test_the_bundled_segmenter_moves_to_another_sensor_and_other_features():
    old, train = crest.load("evuav"), specks(4)
    model = tuned(old, train, **BARELY)
    assert model.sensor_size == (48, 32)
    assert changed_weights(old, model) == []
    wider = tuned(old, train, EventFeatures((48, 32), axes="xyt"), **BARELY)
    events = np.sort(train[0][0], order="t")
    probabilities = [crest.predict(each, events)["probability"] for each in (model, wider)]
    np.testing.assert_allclose(*probabilities, atol=0.02)


def test_a_users_segmenter_is_fine_tuned():
    old = crest.fit(toys.event_segmenter(), specks(4), **BARELY)
    model = tuned(old, specks(16, size=(64, 40)), **QUICKLY | {"epochs": 15, "learning_rate": 0.05})
    assert crest.evaluate(model, specks(2, 1, (64, 40)))["iou"] > 0.7
