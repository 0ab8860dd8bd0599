"""Detectors and segmenters, ours and users' own, on lists at sensor sizes of their own."""

import numpy as np
import pytest
import torch
from tonic import transforms
from torch.utils.data import Subset
from torchvision.ops import box_iou

import crest_plugin as crest
from crest_plugin.datasets import Gen1
from crest_plugin.export import export
from crest_plugin.readers.box_arrays import corners_of
from crest_plugin.tasks.segmentation.features import EventFeatures
from tests.recordings import street, write_gen1
from tests.workflows import toys
from tests.workflows.toys import QUICKLY, rectangles, refusal, specks

BOXES, BOXES_TEST = rectangles(64), rectangles(8, seed=1)
SPECKS, SPECKS_TEST = specks(16), specks(3, seed=1)
SMALL = {"name": "yolo-convnet", "widths": [8, 16, 24], "neck": 16}


def reloaded(model, build, folder):
    crest.save(model, folder / "model.safetensors")
    return crest.load(folder / "model.safetensors", model=build and build())


@pytest.mark.parametrize(
    ("build", "transform"),
    [
        (None, None),
        (toys.one_head_detector, crest.MESTOR((64, 48))),
        (lambda: toys.one_head_detector(4), transforms.ToFrame((64, 48, 2), time_window=9000)),
    ],
)
def test_a_detector_learns_and_predicts_the_labelled_box(build, transform, tmp_path):
    model = crest.fit(build() if build else SMALL, BOXES, transform, **QUICKLY | {"epochs": 14})
    loaded = reloaded(model, build, tmp_path)
    scores = crest.evaluate(loaded, BOXES_TEST)
    assert scores == crest.evaluate(model, BOXES_TEST)
    assert min(scores["class_ap50"].values()) > 0.7
    assert crest.evaluate(loaded, BOXES_TEST, spiking=True)["map50"] > 0.7
    hits = 0
    for events, label in BOXES_TEST:
        best = crest.predict(loaded, events, confidence=0.01)[:1]
        overlap = box_iou(torch.from_numpy(corners_of(best)), label["boxes"])
        hits += overlap > 0.5 and best["class_id"].item() == label["labels"]
    assert hits >= 6
    export(loaded, tmp_path / "model.onnx")
    exported = crest.evaluate(crest.load(tmp_path / "model.onnx"), BOXES_TEST)
    assert exported["map50"] == pytest.approx(scores["map50"], abs=0.15)


def test_a_detector_learns_in_a_users_own_loop():
    detector, mestor = crest.create_model(**SMALL), crest.MESTOR((64, 48), duration=20_000)
    frames = torch.from_numpy(np.stack([mestor(events) for events, _ in BOXES[:16]]))
    rows = [[n, *label["labels"], *label["boxes"][0]] for n, (_, label) in enumerate(BOXES[:16])]
    criterion, optimizer = (
        crest.DetectionLoss(detector),
        torch.optim.Adam(detector.parameters(), 0.01),
    )
    for _ in range(70):
        optimizer.zero_grad()
        criterion(detector(frames), torch.tensor(rows), frames).backward()
        optimizer.step()
    assert crest.evaluate(detector, BOXES[:16], transform=mestor)["map50"] > 0.7
    best = crest.predict(detector, BOXES[0][0], transform=mestor, confidence=0.01)[:1]
    assert box_iou(torch.from_numpy(corners_of(best)), BOXES[0][1]["boxes"]) > 0.5


def test_a_part_of_one_of_our_data_sets_keeps_its_boxes(tmp_path):
    write_gen1(tmp_path / "train", "street", *street(0, labels=4))
    whole = Gen1(tmp_path, "train")
    model = crest.fit(SMALL, Subset(whole, [1, 2]), **QUICKLY | {"epochs": 1}, validation_share=0)
    assert (model.classes, model.sensor_size) == (whole.classes, (304, 240))
    assert crest.evaluate(model, Subset(whole, [3]))["samples"] == 1


def test_every_listed_network_is_built_by_its_name_alone():
    with torch.device("meta"):
        networks = {name: crest.create_model(name) for name in crest.list_models()}
    assert networks["yolo-convnet"].levels == (8, 16)
    assert networks["yolo-cspdarknet-tiny"].levels == (8, 16, 32)


@pytest.mark.parametrize(
    ("network", "transform"),
    [
        ({"name": "ev-spsegnet", "widths": [8, 8]}, None),
        (toys.event_segmenter, None),
        (toys.pixel_segmenter, crest.MESTOR((48, 32))),
        (lambda: toys.pixel_segmenter(2), transforms.ToFrame((48, 32, 2), n_time_bins=2)),
    ],
)
def test_a_segmenter_learns_and_predicts_what_it_is_scored_on(network, transform, tmp_path):
    build = network if callable(network) else None
    settings = QUICKLY | {"epochs": 10, "batch_size": 4, "learning_rate": 0.05}
    model = crest.fit(build() if build else network, SPECKS, transform, **settings)
    loaded = reloaded(model, build, tmp_path)
    scores = crest.evaluate(loaded, SPECKS_TEST)
    assert scores["iou"] > 0.7
    assert crest.evaluate(loaded, SPECKS_TEST, spiking=True)["iou"] > 0.7
    both = either = 0
    for events, labels in SPECKS_TEST:
        order = np.argsort(events["t"], kind="stable")
        rows = crest.predict(loaded, events[order])
        assert np.array_equal(rows["x"], events["x"][order])
        both += (rows["label"] & labels[order]).sum()
        either += (rows["label"] | labels[order]).sum()
    assert scores["iou"] == pytest.approx(both / either)


def test_a_bare_segmenter_is_scored_and_run():
    network, features = crest.create_model("perceptron", in_channels=45), EventFeatures((48, 32))
    network.layers[-1].bias.data.fill_(100)
    assert crest.evaluate(network, SPECKS_TEST, transform=features)["iou"] == pytest.approx(1 / 3)
    assert crest.predict(network, np.sort(SPECKS[0][0], order="t"), transform=features)[
        "label"
    ].all()


def test_what_would_part_labels_from_their_events_is_refused():
    mestor = crest.MESTOR((64, 48))
    flip = transforms.Compose([transforms.RandomFlipLR((64, 48, 2)), mestor])
    assert "labels would not follow" in refusal(crest.fit, SMALL, BOXES, flip)
    assert "not for detection" in refusal(crest.fit, SMALL, toys.bars(6))
    assert "no anchors" in refusal(
        crest.evaluate, toys.one_head_detector(), BOXES, transform=mestor
    )
    short = [*SPECKS[:3], (SPECKS[3][0], SPECKS[3][1][1:])]
    assert "sample 3" in refusal(crest.fit, "perceptron", short)
    denoised = transforms.Compose([transforms.Denoise(100), EventFeatures((48, 32))])
    assert "EventFeatures" in refusal(crest.fit, toys.event_segmenter(), SPECKS, denoised)
