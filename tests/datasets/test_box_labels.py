"""Each recording gets its own boxes, with the names and at the scale that were meant."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crest_plugin.datasets import BoxFolders
from crest_plugin.errors import InputError
from crest_plugin.readers.box_labels import (
    read_coco,
    read_prophesee,
    read_voc,
    read_yolo,
    read_yolo_classes,
)
from tests.recordings import noise, write_dat

REFUSALS = (InputError, FileNotFoundError)


def write(root, files, size=(100, 50), reach=None):
    """Text files, and a recording for each name that has no text."""
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            events = noise(40, reach or size, 999)
            events["x"][0], events["y"][0] = np.subtract(reach or size, 1)
            write_dat(root / name, events, None if reach else size)
        else:
            (root / name).write_text(text)


def yolo(number):
    return f"{number} 0.5 0.5 0.2 0.2\n"


def voc(size=(100, 50), box=(10, 5, 40, 25)):
    sides = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    return (
        f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size><object>"
        f"<name>van</name><bndbox>{''.join(f'<{n}>{v}</{n}>' for n, v in sides)}</bndbox>"
        "</object></annotation>"
    )


def coco(*names, size=(100, 50), **annotation):
    """One box an image, whose x is 10 in the first, 20 in the second, and so on."""
    images = [
        {"id": n, "file_name": name, "width": size[0], "height": size[1]}
        for n, name in enumerate(names, 1)
    ]
    boxes = [
        {"image_id": image["id"], "category_id": 1, "bbox": [10 * image["id"], 5, 30, 20]}
        | annotation
        for image in images
    ]
    categories = [{"id": 1, "name": "van"}]
    return json.dumps({"images": images, "annotations": boxes, "categories": categories})


def names_of(dataset):
    return [dataset.classes[n] for boxes in dataset.targets for n in boxes["class_id"]]


def sides_of(dataset):
    return np.concatenate(dataset.targets)[["x", "y", "w", "h"]].tolist()


LAYOUTS = [
    ("{}/a.dat", "{}/a.txt"),
    ("events/{}/a.dat", "labels/{}/a.txt"),
    ("{}/events/a.dat", "{}/labels/a.txt"),
    ("{}_events/a.dat", "{}_labels/a.txt"),
    ("train/events/{}/a.dat", "yolo/training/{}/a.txt"),
]
PLACES = [("day1", "day2", "day10"), ("street", "park", "park/north"), ("1/2", "2/1", "1/1")]


@settings(max_examples=60)
@given(st.sampled_from(LAYOUTS), st.sampled_from(PLACES), st.sampled_from([None, 0, 1, 2]))
def test_a_recording_has_its_own_labels_or_none(tmp_path_factory, layout, places, forgotten):
    root = tmp_path_factory.mktemp("pairs")
    recordings = [layout[0].format(place) for place in places]
    labels = {layout[1].format(p): yolo(n) for n, p in enumerate(places) if n != forgotten}
    write(root, dict.fromkeys(recordings) | labels)
    if forgotten is None:
        dataset = BoxFolders(root)
        found = dict(zip(dataset.data, names_of(dataset), strict=True))
        assert found == {str(root / name): str(n) for n, name in enumerate(recordings)}
    else:
        with pytest.raises(REFUSALS, match="has no labels") as refusal:
            BoxFolders(root)
        assert recordings[forgotten] in str(refusal.value)


@pytest.mark.parametrize(
    "files",
    [
        {"day1/a.dat": None, "day1/a.txt": "", "day2/a.dat": None},
        {"day1/a.txt": "", "day2/a.dat": None},
        {"day2/a.dat": None, "day3/a.dat": None, "labels/a.txt": ""},
        {"day2/a.dat": None, "day1/b.dat": None, "day1.json": coco("a.png", "b.png")},
        {"train/day2/a.dat": None, "test/a.dat": None, "labels/a.txt": ""},
    ],
)
def test_labels_are_never_borrowed(tmp_path, files):
    write(tmp_path, files)
    with pytest.raises(REFUSALS, match=r"day2/a\.dat has no labels"):
        BoxFolders(tmp_path)


def test_one_coco_file_may_tell_recordings_apart_by_their_folders(tmp_path):
    labels = coco("C:\\frames\\day2\\a.png", "day1/a.png")
    write(tmp_path, {"day1/a.dat": None, "day2/a.dat": None, "latest.json": labels})
    assert [box[0] for box in sides_of(BoxFolders(tmp_path))] == [20, 10]


def test_coco_files_may_divide_recordings_that_lie_together(tmp_path):
    labels = {"instances_train2017.json": coco("b.png"), "instances_val2017.json": coco("a.png")}
    write(tmp_path, {"events/a.dat": None, "events/b.dat": None, **labels})
    assert BoxFolders(tmp_path, "train").data == [str(tmp_path / "events/b.dat")]
    assert BoxFolders(tmp_path, "val").data == [str(tmp_path / "events/a.dat")]


def test_each_label_file_is_read_by_its_own_class_list(tmp_path):
    for split, names in {"train": "person\ncar", "test": "car\nperson", "val": None}.items():
        write(tmp_path / split, {"a.dat": None, "a.txt": yolo(0), "classes.txt": names or ""})
    (tmp_path / "val/classes.txt").unlink()
    with pytest.raises(InputError, match="name the classes differently"):
        BoxFolders(tmp_path, "val")
    write(tmp_path, {"data.yaml": "names: [car, person]"})
    train, test = BoxFolders(tmp_path, "train"), BoxFolders(tmp_path, "test")
    assert (names_of(train), names_of(test), train.classes) == (["person"], ["car"], test.classes)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("data.yaml", "names: [on, no, 010]", ["on", "no", "010"]),
        ("data.yaml", "names: person, car", ["person", "car"]),
        ("data.yaml", "nc: 2\nnames:\n  '1': null\n  0: 1.50", ["1.50", "null"]),
        ("data.yaml", "nc: 2\nnames: person car", "nc is 2"),
        ("data.yaml", "names: {1: person, 2: car}", "not numbered 0, 1"),
        ("data.yaml", "names: {0: bus, 1: van, 1: car}", "a key twice"),
        ("classes.txt", "traffic\xa0light \r\nve\u0301lo\r\n\r\n", ["traffic light", "vélo"]),
        ("classes.txt", "# ours\nperson\ncar", "in doubt"),
        ("classes.txt", "person, car", "one name a line"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_class_names_are_as_typed(tmp_path, name, text, expected, encoding):
    (tmp_path / name).write_text(text, encoding)
    if isinstance(expected, list):
        assert read_yolo_classes(tmp_path / name) == expected
    else:
        with pytest.raises(InputError, match=f"{name}.*{expected}"):
            read_yolo_classes(tmp_path / name)


@pytest.mark.parametrize(
    ("crowd", "count"), [("0", 1), ("false", 1), (None, 1), (0.0, 1), ("1", 0), (True, 0)]
)
def test_only_crowds_are_left_out(tmp_path, crowd, count):
    write(tmp_path, {"a.dat": None, "a.json": coco("a.png", iscrowd=crowd, image_id="1")})
    assert sides_of(BoxFolders(tmp_path)) == [(10, 5, 30, 20)] * count


@pytest.mark.parametrize(
    ("picture", "reach", "given", "scale"),
    [
        ((692, 520), None, None, 0.5),  # the recording states its sensor
        ((692, 520), (346, 260), None, 0.5),
        ((173, 130), (346, 260), None, 2),
        ((692, 520), (340, 255), (346, 260), 0.5),
        ((346, 260), (340, 255), None, 1),
        ((346, 260), (340, 255), (352, 264), 1),
        ((346, 260), (60, 40), None, 1),
        ((692, 520), (340, 255), None, "pictures of 692×520, but .* reach 340×255; set"),
        ((173, 130), (340, 255), None, "pictures of 173×130"),
        ((640, 640), None, None, r"a\.xml is for a picture of 640×640, which has another shape"),
    ],
)
def test_labels_are_scaled_to_the_sensor_or_refused(tmp_path, picture, reach, given, scale):
    write(tmp_path, {"a.dat": None, "a.xml": voc(picture)}, (346, 260), reach)
    if isinstance(scale, str):
        with pytest.raises(InputError, match=scale):
            BoxFolders(tmp_path, sensor_size=given)
    else:
        dataset = BoxFolders(tmp_path, sensor_size=given)
        assert dataset.sensor_size == (346, 260, 2)
        assert sides_of(dataset) == [(10 * scale, 5 * scale, 30 * scale, 20 * scale)]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", coco("a.png", bbox=[0.1, 0.1, 0.3, 0.4]), "shares of the picture"),
        ("a.json", coco("a.png", size=(float("inf"), 50)), "inf is no finite number"),
        ("a.json", coco("a.png", bbox=[1, 1, 10**400, 5]), "no finite number"),
        ("a.json", coco("a.png", bbox="1234"), "'bbox' is no list"),
        ("a.json", coco("a.png", category_id=4), "category_id 4, which is not listed"),
        ("a.json", coco("a.png", "b.png").replace('"id": 2', '"id": 1'), "share an id"),
        ("a.xml", voc(("inf", 50)), "'inf' is no finite number"),
        ("a.xml", voc((0, 0)), "its picture is 0×0"),
        ("a.xml", voc().replace("object>", "item>"), "lies in no <object>"),
        ("a.xml", voc()[:-5], "line 1"),
        ("a.txt", "0 0.5 0.5 0.2 0.2 0.9", "not five numbers"),
    ],
)
def test_unsound_labels_are_refused_with_the_cause(tmp_path, name, text, cause):
    write(tmp_path, {"a.dat": None, name: text})
    with pytest.raises(InputError, match=f"{name} .*{cause}"):
        BoxFolders(tmp_path)


def test_prophesee_boxes_need_their_fields(tmp_path):
    np.save(tmp_path / "a_bbox.npy", np.zeros((3, 8)))
    with pytest.raises(InputError, match=r"a_bbox\.npy .*lacks 't'"):
        read_prophesee(tmp_path / "a_bbox.npy")


SAMPLES = {
    "a.json": (coco("a.png"), read_coco),
    "a.xml": (voc(), read_voc),
    "a.txt": (yolo(1), lambda path: read_yolo(path, ["bus", "van"])),
    "data.yaml": ("nc: 2\nnames:\n  0: bus\n  1: van\n", read_yolo_classes),
}
DAMAGE = [b"", b"[]", b"{}", b"null", b'"', b"-", b"e999", b"\xff", b"\n", b": ", b"9" * 5000]


@settings(max_examples=400)
@given(
    st.sampled_from(sorted(SAMPLES)), st.floats(0, 1), st.integers(0, 4), st.sampled_from(DAMAGE)
)
def test_damaged_labels_are_read_or_refused_in_one_line(tmp_path_factory, name, at, length, damage):
    text, read = SAMPLES[name]
    path, start = tmp_path_factory.getbasetemp() / name, int(at * len(text))
    path.write_bytes(text[:start].encode() + damage + text[start + length :].encode())
    try:
        outcome = read(path) is not None
    except InputError as error:
        outcome = name in str(error) and "\n" not in str(error)
    assert outcome
