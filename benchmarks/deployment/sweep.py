"""Every command, start-up included, and the public functions that no other benchmark times."""

import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import faery
import numpy as np
import torch
from expelliarmus import Wizard
from torchvision import models

import crest_plugin as crest
from benchmarks.harness import race, real_data, save
from benchmarks.recordings import noise, write_noise
from crest_plugin.metrics import boxes_to_events, events_to_boxes, mean_average_precision

RATE = 2_000_000  # events a second in the long recordings


def command(title, *arguments):
    start = time.perf_counter()
    child = subprocess.Popen(
        [Path(sys.executable).with_name("crest"), *arguments], stdout=subprocess.DEVNULL
    )
    peak = 0  # polled, since the child's own count starts from this process's
    while child.poll() is None:
        status = Path(f"/proc/{child.pid}/status").read_text()
        peak = max([peak, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
        time.sleep(0.01)
    if child.returncode:
        sys.exit(f"crest {title} failed")
    seconds = time.perf_counter() - start
    return {"Command": title, "Seconds": seconds, "Peak memory (MB)": round(peak / 1e3)}


def commands(folder):
    data, out = real_data(), ["--overwrite", "--out"]
    drones, car = (
        data / "ev-uav/val/val_000.npz",
        min((data / "n-cars/n-cars_train/cars").iterdir()),
    )
    tenth, whole = (
        write_noise(folder / f"{n}.dat", (346, 260), RATE, n // RATE) for n in (10**7, 10**8)
    )
    found, onnx = [*out, folder / "found.npy"], folder / "boxes.onnx"
    return [
        command("`--help`", "--help"),
        command("`view`, 0.5 M events", "view", data / "formats/evt2.raw", *out, folder / "a.png"),
        command("`view`, 100 M events", "view", whole, *out, folder / "a.png"),
        command("`predict ncars`, one sample", "predict", "ncars", car, *found),
        command("`predict evuav`, 8 s", "predict", "evuav", drones, *found),
        command("`predict evuav-boxes`, 8 s", "predict", "evuav-boxes", drones, *found),
        command("`export evuav-boxes`", "export", "evuav-boxes", *out, onnx),
        command("`predict` with that export, 8 s", "predict", onnx, drones, *found),
        command("`predict evuav-boxes`, 10 M events", "predict", "evuav-boxes", tenth, *found),
        command("`predict evuav-boxes`, 100 M events", "predict", "evuav-boxes", whole, *found),
        command("`eval ncars`", "eval", "ncars", "--data", data / "n-cars", "--split=val"),
        command("`eval evuav`", "eval", "evuav", "--data", data / "ev-uav", "--split=val"),
        command("`demo`", "demo", *out, folder / "demo.png"),
    ]


def readers(folder):
    def by_faery(path):
        return faery.events_stream_from_file(path).to_array()

    formats = real_data() / "formats"
    peers = {
        folder / "10000000.dat": ("expelliarmus", lambda path: Wizard("dat").read(path)),
        formats / "evt2.raw": ("expelliarmus", lambda path: Wizard("evt2").read(path)),
        formats / "evt3_sample.raw": ("faery", by_faery),
        formats / "davis.aedat4": ("faery", by_faery),
        formats / "events_chunk.txt": ("`np.loadtxt`", np.loadtxt),
    }
    for path, (name, peer) in peers.items():
        times = race({"ours": partial(crest.read_events, path), "peer": partial(peer, path)}, 0.3)
        count = len(crest.read_events(path))
        yield {
            "Format": f"`{path.suffix}`",
            "Events": count,
            "`read_events` (ms)": times["ours"] * 1e3,
            "Peer": name,
            "Peer ÷ ours": times["peer"] / times["ours"],
        }


def calls_on(count):
    events = noise(count, (346, 260), count * 100)
    ids = (events["x"] // 20 + 1) * (events["y"] < 9)
    boxes, logits = events_to_boxes(events, ids), torch.randn(8, count // 8000, 25, 40)
    rows = torch.from_numpy(np.column_stack([events["t"] % 4, *(events[n] for n in "xytp")]))
    return {
        "`MESTOR.batch`": partial(crest.MESTOR((346, 260)).batch, rows, 4),
        "`EventFeatures`": partial(crest.load("evuav").transform, events),
        "`dense_stc_loss`": partial(crest.dense_stc_loss, logits, logits > 1, logits > 0),
        "`events_to_boxes`": partial(events_to_boxes, events, ids),
        "`boxes_to_events`": partial(boxes_to_events, boxes, events),
        "`mean_average_precision`": partial(mean_average_precision, [boxes], [boxes], "unfiltered"),
    }


def functions():
    small, large = (race(calls_on(count), 0.2, 1) for count in (10_000, 1_000_000))
    return [
        {"Function": n, "10,000 events (ms)": small[n] * 1e3, "1,000,000 (ms)": large[n] * 1e3}
        for n in small
    ]


def models_made():
    calls = {
        '`load("ncars")`': partial(crest.load, "ncars"),
        '`create_model("yolo-cspdarknet-tiny")`': partial(
            crest.create_model, "yolo-cspdarknet-tiny"
        ),
        "`convert` of ResNet-18": partial(crest.convert, models.resnet18()),
    }
    return [{"Call": name, "ms": seconds * 1e3} for name, seconds in race(calls, 0.2, 1).items()]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        tables = {"commands": commands(Path(scratch)), "readers": list(readers(Path(scratch)))}
    save("sweep", **tables, functions=functions(), models=models_made())
