"""Exported models: their speed at batch 1, what they lose, and raw files to boxes."""

import tempfile
from dataclasses import asdict
from functools import partial
from pathlib import Path

import torch

import crest_plugin as crest
from benchmarks.harness import fastest, race, real_data, save
from crest_plugin.cli.allocator import keep_freed_memory
from crest_plugin.datasets import NCARS
from crest_plugin.export import export
from crest_plugin.readers.recordings import open_recording
from crest_plugin.storage.model_file import Card
from crest_plugin.tasks.frames import preprocess
from crest_plugin.training.hardware import Hardware
from crest_plugin.workflows.evaluate import evaluate
from crest_plugin.workflows.predict import Request, predict
from tests.recordings import noise, write_dat

SECONDS, EVENTS_A_SECOND = 5, 500_000  # of the recording that is turned into boxes


def gen1_detector(width):
    """Untrained, since its speed does not depend on its weights. It finds a few boxes a frame."""
    network = {"name": "yolo-cspdarknet-tiny", "width": width}
    mestor = asdict(crest.MESTOR((304, 240), duration=200_000))
    model = Card(network, mestor, ["a", "b"], "gen1", 0.1, prediction={"period": 50_000}).build()
    frames = torch.from_numpy(model.transform(noise(EVENTS_A_SECOND // 5, (304, 240), 200_000)))[
        None
    ]
    for _ in range(40):
        model(frames)  # fits the BatchNorms
    best = model.boxes(model.eval()(frames), (240, 304), 0)[0]["class_confidence"]
    model.card.prediction["confidence"] = float(best[10])
    return model


def exported(model, path):
    export(model, path)
    return crest.load(path)


def speed_row(title, model, onnx):
    x = torch.rand(1, model.transform.n_channels, *model.transform.frame_size)
    contenders = {"onnx": partial(onnx, x)}
    for neuron in ("fsn", "lif"):
        for layout in (torch.contiguous_format, torch.channels_last):
            twin = crest.create_model(**model.card.network | {"neuron": neuron})
            twin.load_state_dict(model.state_dict())
            twin.eval().to(memory_format=layout)
            contenders[f"{neuron}, {layout}"] = partial(twin, x.to(memory_format=layout))
    times = race(contenders, seconds=1.2)
    return {
        "Model": title,
        "Exported (ms)": times["onnx"] * 1e3,
        "Eager float32 ÷ exported": fastest(times, "fsn")[1] / times["onnx"],
        "Eager LIF ÷ exported": fastest(times, "lif")[1] / times["onnx"],
    }


def loss_rows(model, onnx, folder):
    test = preprocess(NCARS(real_data() / "n-cars", "test"), model.transform)
    batches = torch.tensor(test.frames).split(32)
    before, after = (torch.cat([m(x).argmax(1) for x in batches]).numpy() for m in (model, onnx))
    scores = [100 * (found == test.labels).mean() for found in (before, after)]
    rows = [["`ncars`: test accuracy", *scores, f"{100 * (before == after).mean():.2f}"]]
    options = (real_data() / "ev-uav", "val", False, Hardware("cpu"))
    boxes = [evaluate(name, *options) for name in ("evuav-boxes", str(folder / "evuav-boxes.onnx"))]
    rows.append(["`evuav-boxes`: validation mAP50", *(100 * s["map50"] for s in boxes), ""])
    columns = ["Model and score", "float32 (%)", "Exported (%)", "Predictions unchanged (%)"]
    return [
        dict(zip(columns, [t, f"{a:.2f}", f"{b:.2f}", same], strict=True)) for t, a, b, same in rows
    ]


def real_time_row(title, model, onnx, folder):
    events = noise(SECONDS * EVENTS_A_SECOND, (304, 240), SECONDS * 10**6)
    recording = open_recording(write_dat(folder / "street.dat", events))
    request = Request({"out": folder / "boxes.npy"})
    times = race({m: partial(predict, m, recording, request) for m in (model, onnx)}, 0, rounds=1)
    speeds = {"float32 (× real time)": times[model], "Exported (× real time)": times[onnx]}
    return {"Model": title, **{name: SECONDS / seconds for name, seconds in speeds.items()}}


if __name__ == "__main__":
    keep_freed_memory()
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        models = {f"`{name}`": crest.load(name) for name in ("ncars", "evuav-boxes")}
        detectors = {f"CSPDarknet-tiny detector, width {w}": gen1_detector(w) for w in (1.0, 0.5)}
        pairs = {
            title: (model, exported(model, folder / f"{title.strip('`')}.onnx"))
            for title, model in (models | detectors).items()
        }
        save(
            "export",
            speed=[speed_row(title, *pair) for title, pair in pairs.items()],
            real_time=[real_time_row(title, *pairs[title], folder) for title in detectors],
            loss=loss_rows(*pairs["`ncars`"], folder),
        )
