import json
import shutil

import numpy as np
import pytest
import tonic

from crest_plugin.datasets import EVUAV, BoxFolders, ComposedStreets, EVUAVBoxes, NeRDD
from tests.recordings import noise, write_dat

SIDES = ["x", "y", "w", "h"]


def test_pedro_reads_alike_from_voc_and_from_yolo(real_data):
    for split, count in {"train": 2, "val": 3, "test": 2}.items():
        voc, yolo = (BoxFolders(real_data / "pedro", split, labels=kind) for kind in (None, "yolo"))
        assert (len(voc), voc.classes, yolo.sensor_size) == (count, ["person"], (346, 260, 2))
        for path, (events, boxes), (_, others) in zip(voc.data, voc, yolo, strict=True):
            np.testing.assert_array_equal(events[["t", "x", "y", "p"]].tolist(), np.load(path))
            np.testing.assert_allclose(boxes[SIDES].tolist(), others[SIDES].tolist(), atol=1e-3)


@pytest.fixture
def folder(tmp_path):
    """Both splits have a recording called 1, with other boxes."""
    for split, x in {"train": 10, "test": 20}.items():
        for name in "12":
            write_dat(
                tmp_path / "events" / split / f"{name}.dat", noise(50, (90, 40), 999), (100, 50)
            )
        coco = {
            "images": [
                {"id": n, "file_name": f"img\\{n}.png", "width": 100, "height": 50} for n in (1, 2)
            ],
            "categories": [{"id": 7, "name": "van"}, {"id": 9, "name": "bus"}],
            "annotations": [{"image_id": 1, "category_id": 7, "bbox": [x, 5, 30, 20]}],
        }
        (tmp_path / f"instances_{split}.json").write_text(json.dumps(coco), "utf-8-sig")
        (labels := tmp_path / "labels" / split).mkdir(parents=True)
        (labels / "1.txt").write_bytes(f"\ufeff1\t{(x + 15) / 100} 0.3 0.3 0.4 \r\n\r\n".encode())
        (labels / "2.txt").touch()
    (tmp_path / "data.yaml").write_text("names:\n  0: wagon\n  1: van\n")
    return tmp_path


@pytest.mark.parametrize("labels", ["coco", "yolo"])
def test_own_folders_match_labels_by_name_and_split(folder, labels):
    dataset = BoxFolders(folder, "test", labels=labels)
    (_, boxes), (events, none) = dataset
    assert dataset.classes == {"coco": ["van", "bus"], "yolo": ["wagon", "van"]}[labels]
    assert (len(events), len(none), dataset.classes[boxes["class_id"][0]]) == (50, 0, "van")
    np.testing.assert_allclose(boxes[SIDES].tolist(), [(20, 5, 30, 20)], atol=1e-4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, r"1\.dat has no labels"),
        ("1 35 15 30 20", r"1\.txt.*shares of the frame"),
        ("1 0.5 0.5 -0.1 0.1", r"1\.txt.*inverted"),
        ("5 0.5 0.5 0.1 0.1", r"1\.txt"),
        ("1 0.5 0.5", r"1\.txt"),
    ],
)
def test_bad_labels_are_named(folder, content, message):
    path = folder / "labels/test/1.txt"
    path.write_text(content) if content else path.unlink()
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        BoxFolders(folder, "test", labels="yolo")


def test_yolo_labels_need_to_know_the_sensor(folder):
    for name in "12":
        write_dat(folder / "events/test" / f"{name}.dat", noise(50, (90, 40), 999))
    with pytest.raises(ValueError, match="set sensor_size"):
        BoxFolders(folder, "test", labels="yolo")
    assert BoxFolders(folder, "test", labels="yolo", sensor_size=(200, 50))[0][1][
        "w"
    ] == pytest.approx(60)


def test_evuav_boxes_are_the_extent_of_each_target_in_each_window(real_data, tmp_path):
    (tmp_path / "val").mkdir()
    table = np.load(shutil.copy(real_data / "ev-uav/val/val_016.npz", tmp_path / "val"))["ev"]
    (events, labels), windows = EVUAV(tmp_path, "val")[0], EVUAVBoxes(tmp_path, "val")
    np.testing.assert_array_equal(labels, table["label"])
    np.testing.assert_allclose(events["t"], table["t"] * 1000, atol=1e-3)
    assert len(windows) == 160
    for index, (window, boxes) in enumerate(windows):
        now = table[table["t"].round(3) // 50 == index]
        targets = [now[now["name"] == name] for name in sorted({*now["name"]} - {0})]
        expected = [
            (e["x"].min(), e["y"].min(), np.ptp(e["x"]) + 1, np.ptp(e["y"]) + 1) for e in targets
        ]
        assert (len(window), boxes[SIDES].tolist()) == (len(now), expected)


def test_composed_scenes_repeat_keep_splits_apart_and_box_their_cars(toy_ncars):
    train, val, again = (
        ComposedStreets(toy_ncars, split, scenes=30) for split in ("train", "val", "val")
    )
    used = [
        {crop[0] for scene in part.scenes for kind in scene for crop in kind}
        for part in (train, val)
    ]
    assert not used[0] & used[1]
    for (events, boxes), (same, _) in zip(val, again, strict=True):
        np.testing.assert_array_equal(events, same)
        for x, y, w, h in boxes[SIDES].tolist():
            inside = (
                (events["x"] >= x)
                & (events["x"] < x + w)
                & (events["y"] >= y)
                & (events["y"] < y + h)
            )
            assert inside.sum() == 400  # a toy car's events, and none of the background


def test_nerdd_through_tonic(tmp_path, monkeypatch):
    monkeypatch.setattr(tonic.datasets.NERDD, "_check_extracted", lambda self: True)  # wants 115
    for scene in range(10):
        (folder := tmp_path / f"DATA/Archive_1/{scene}/Event").mkdir(parents=True)
        events = noise(500, (1280, 720), 300_000, scene)
        np.savez(folder / "output_events.npz", data=np.column_stack([events[n] for n in "xypt"]))
        (folder.parent / "ev_rgb_coordinates.txt").write_text(f"0.25: {scene}, 20, 50, 60\n")
    assert [len(NeRDD(tmp_path, split)) for split in ("train", "val", "test")] == [8, 1, 1]
    window, boxes = NeRDD(tmp_path, "test")[0]
    np.testing.assert_array_equal(
        window, events[(events["t"] >= 150_000) & (events["t"] < 250_000)]
    )
    assert boxes[["t", *SIDES]].tolist() == [(250_000, 9, 20, 41, 40)]
