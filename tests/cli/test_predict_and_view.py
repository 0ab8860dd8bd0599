"""``crest predict`` and ``crest view``, with the bundled models."""

import csv
import json
import resource
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import crest_plugin as crest
from crest_plugin.readers import dat
from crest_plugin.readers.box_arrays import BOX_DTYPE
from crest_plugin.tasks.row_files import row_file
from tests.recordings import as_events, noise, write_dat, write_evuav


@pytest.fixture
def drone(tmp_path):
    write_evuav(tmp_path / "drone.npz", 3, span=400_000)
    return tmp_path / "drone.npz"


def test_each_format_holds_the_same_boxes(crest_command, drone, tmp_path):
    for name in ("a.npy", "a.csv", "a.json"):
        video = ["--draw", tmp_path / "a.mp4"] if name == "a.npy" else []
        crest_command(
            "predict", "evuav-boxes", drone, "--out", tmp_path / name, "--confidence=0.05", *video
        )
    boxes = np.load(tmp_path / "a.npy")
    assert boxes.dtype.names == (
        "t",
        "x",
        "y",
        "w",
        "h",
        "class_id",
        "track_id",
        "class_confidence",
    )
    best = boxes[boxes["class_confidence"].argmax()]
    assert (best["x"], best["y"]) == pytest.approx((60 + best["t"] / 40_000, 75), abs=3)
    with open(tmp_path / "a.csv") as file:
        for rows in (list(csv.DictReader(file)), json.loads((tmp_path / "a.json").read_text())):
            assert {row.pop("class") for row in rows} == {"uav"}
            numbers = [[float(cell) for cell in row.values()] for row in rows]
            np.testing.assert_allclose(numbers, boxes.tolist(), atol=1e-6)
    assert b"ftyp" in (tmp_path / "a.mp4").read_bytes()[:16]


def test_class_names_stay_text_in_csv(tmp_path):
    names = ['=HYPERLINK("x")', "-1+2", "car, red"]
    rows = np.zeros(3, BOX_DTYPE)
    rows["class_id"] = range(3)
    with row_file(tmp_path / "a.csv", BOX_DTYPE, names) as write:
        write(rows)
    with open(tmp_path / "a.csv") as file:
        assert [row["class"] for row in csv.DictReader(file)] == [f"'{names[0]}", "'-1+2", names[2]]


def test_a_classifier_takes_a_sample_whole_and_slides_over_a_longer_one(
    crest_command, real_data, tmp_path
):
    car = sorted((real_data / "n-cars/n-cars_train/cars").iterdir())[0]
    assert crest_command("predict", "ncars", car, "--out", tmp_path / "a").startswith("cars (")
    events = np.tile(crest.read_events(car), 3)
    events["t"] += np.arange(3).repeat(len(events) // 3) * 100_000
    output = crest_command(
        "predict", "ncars", write_dat(tmp_path / "b.dat", events), "--out", tmp_path / "b"
    )
    assert output.startswith("3 windows: cars 3")


@pytest.mark.parametrize("shift", [(100, 80), (1, 0), (0, 139)])
def test_a_crop_gets_the_same_verdict_wherever_it_lay_on_the_sensor(crest_command, tmp_path, shift):
    events, rows = noise(2000, (60, 40), 100_000), []
    for number, (right, down) in enumerate([(0, 0), shift]):
        events["x"] += right
        events["y"] += down
        out = tmp_path / f"{number}.npy"
        crest_command("predict", "ncars", write_dat(tmp_path / "a.dat", events), "--out", out)
        rows.append(np.load(out).tolist())
    assert rows[0] == rows[1]
    model = crest.load("ncars")
    untrimmed = crest.predict(model, events, transform=replace(model.transform, trim=False))
    assert untrimmed.tolist() != rows[0]


def test_real_cars_are_cars_wherever_they_lay_on_the_sensor(real_data):
    model, verdicts = crest.load("ncars"), []
    for path in sorted((real_data / "n-cars/n-cars_train/cars").iterdir())[:20]:
        events = crest.read_events(path)
        events["x"] += 100
        events["y"] += 80
        verdicts += crest.predict(model, events)["class_id"].tolist()
    assert verdicts.count(model.classes.index("cars")) >= 19


@pytest.mark.parametrize("overhang", [1500, 30, 60_000])
def test_a_classifiers_last_window_is_a_whole_one(overhang):
    model, events = crest.load("ncars"), noise(9000, (60, 40), 300_000 + overhang)
    events["t"][[0, -1]] = 0, 300_000 + overhang - 1
    rows = crest.predict(model, events)
    (whole,) = crest.predict(model, events[events["t"] >= 200_000 + overhang])
    assert len(rows) == 4
    assert rows[-1].tolist() == pytest.approx(whole.tolist(), abs=1e-5)


def test_a_detectors_last_window_ends_with_the_recording(tmp_path):
    write_evuav(tmp_path / "a.npz", 3, span=401_500)
    last = crest.read_events(tmp_path / "a.npz")["t"].max()
    boxes = crest.predict("evuav-boxes", tmp_path / "a.npz")
    on_drone = boxes[abs(boxes["y"] - 75) < 1]
    assert on_drone["t"].tolist() == [*range(50_000, 400_001, 50_000), last + 1]


def test_memory_does_not_grow_with_the_recording(crest_command, tmp_path, monkeypatch):
    monkeypatch.setattr(dat, "CHUNK", 20_000)
    monkeypatch.setattr("crest_plugin.tasks.running.CHUNK", 20_000)
    model, peaks = crest.load("ncars"), []
    monkeypatch.setattr("crest_plugin.cli.own_code.loaded", lambda *_: model)
    for seconds in (1, 4, 12):
        path = write_dat(tmp_path / "a.dat", noise(seconds * 200_000, (120, 100), seconds * 10**6))
        tracemalloc.start()
        crest_command("predict", "ncars", path, "--out", tmp_path / "a.npy", "--overwrite")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert len(np.load(tmp_path / "a.npy")) == 120
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize("model", ["evuav", "evuav-boxes"])
@pytest.mark.parametrize(
    ("size", "is_stated"), [((400, 80), False), ((128, 128), False), ((99, 80), True)]
)
def test_another_sensor_is_refused_until_asked_for(crest_command, tmp_path, model, size, is_stated):
    path = write_dat(tmp_path / "a.dat", noise(5000, size, 40_000), size if is_stated else None)
    arguments, option = ["predict", model, path, "--out", tmp_path / "a.npy"], "{}x{}".format(*size)
    assert f"takes 346×260; pass --sensor-size {option}" in crest_command(*arguments, fails=True)
    assert list(tmp_path.iterdir()) == [path]
    crest_command(*arguments, "--sensor-size", option, "--confidence=0.01")
    found = np.load(tmp_path / "a.npy")
    w, h = (found["w"], found["h"]) if model == "evuav-boxes" else (1, 1)
    assert ((found["x"] + w).max(), (found["y"] + h).max()) == pytest.approx(size, rel=0.05)


@pytest.mark.parametrize("model", ["ncars", "evuav", "evuav-boxes"])
def test_no_event_gives_no_row(crest_command, tmp_path, model):
    path = write_dat(tmp_path / "a.dat", noise(0, (9, 9), 9))
    crest_command("predict", model, path, "--out", tmp_path / "a.npy")
    assert len(np.load(tmp_path / "a.npy")) == 0


@pytest.mark.parametrize(
    ("model", "options", "row"),
    [
        ("ncars", [], {"t": 4, "class_id": 0}),
        ("evuav", [], {"x": 7, "y": 5, "t": 4, "label": 0}),
        # The detector is unsure of a lone event, so its own confidence would decide by a hair.
        ("evuav-boxes", ["--confidence=0.3"], {"t": 5, "x": 7, "y": 5, "w": 1, "h": 1}),
    ],
)
def test_one_event_gives_one_row(crest_command, tmp_path, model, options, row):
    path = write_dat(tmp_path / "a.dat", as_events([7], [5], [4], [0]))
    crest_command("predict", model, path, "--out", tmp_path / "a.npy", *options)
    (found,) = np.load(tmp_path / "a.npy")
    assert {name: found[name] for name in row} == pytest.approx(row, abs=0.4)


def test_nothing_is_overwritten_unasked_and_the_input_never(crest_command, drone, tmp_path):
    np.save(path := tmp_path / "events.npy", crest.read_events(drone))
    (tmp_path / "a.csv").write_text("mine")
    command = ["predict", "evuav", path, "--out"]
    assert "--overwrite" in crest_command(*command, tmp_path / "a.csv", fails=True)
    assert (tmp_path / "a.csv").read_text() == "mine"
    for out in (path, tmp_path):
        assert "in use" in crest_command(*command, out, "--overwrite", fails=True)
    assert "ending of --out" in crest_command(*command, tmp_path / "a.xlsx", fails=True)
    crest_command(*command, tmp_path / "a.csv", "--overwrite")
    assert len((tmp_path / "a.csv").read_text().splitlines()) == 1901


def test_ctrl_c_leaves_no_file(crest_command, drone, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("crest_plugin.tasks.detection.prediction.events_and_boxes", interrupt)
    arguments = ["--out", tmp_path / "a.csv", "--draw", tmp_path / "a.gif"]
    crest_command("predict", "evuav-boxes", drone, *arguments, fails=True)
    assert list(tmp_path.iterdir()) == [drone]


@pytest.mark.parametrize("name", ["a.png", "a.gif", "a.mp4"])
def test_a_full_disk_is_one_line_and_leaves_no_file(drone, tmp_path, name):
    command = [sys.executable, "-B", "-m", "crest_plugin", "view", drone, "--out", tmp_path / name]
    crest.MESTOR((9, 9), 3, 5)(noise(9, (9, 9), 9), 9)  # Numba must not need to write its cache
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))  # noqa: E731
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit)
    assert result.returncode == 1
    assert result.stderr.startswith("crest: ")
    assert result.stderr.count("\n") == 1
    assert name in result.stderr
    assert list(tmp_path.iterdir()) == [drone]


def test_view_tells_the_facts_and_draws_the_channels(crest_command, tmp_path):
    events = noise(4001, (60, 40), 2_000_000)
    events["t"][[0, -1]] = 0, 2_000_000
    events[2000:2600] = (30, 10, events["t"][2000], 1)
    path = write_dat(tmp_path / "a.dat", events)
    output = crest_command("view", path, "--out", tmp_path / "a.png")
    assert output.startswith(
        "Events: 4,001\nDuration: 2 s\nRate: 2,000 events a second\nSize: 60x40 ("
    )
    # The busiest window's S channel, which is the second of three panels, ten times enlarged.
    assert Image.open(tmp_path / "a.png").getpixel((622 + 305, 22 + 105)) == (0, 0, 0)
    crest_command("view", path, "--out", tmp_path / "a.gif", "--window=700")
    assert Image.open(tmp_path / "a.gif").n_frames == 3
    assert "Size: 99x50\n" in crest_command("view", path, "--sensor-size=99x50")
