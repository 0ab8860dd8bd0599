"""Exported models: their speed at batch 1, what they lose, and raw files to boxes."""

import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open

import crest_plugin as crest
from benchmarks.harness import fastest, keep_freed_memory, race, real_data, save
from benchmarks.recordings import noise, write_noise
from crest_plugin.datasets import NCARS
from crest_plugin.export import export

GEN1 = (304, 240)
SECONDS, EVENTS_A_SECOND = 5, 500_000  # of the recording that is turned into boxes


@torch.enable_grad()
def gen1_detector(width):
    """Only its BatchNorms are fitted, as speed does not depend on weights. It finds a few boxes."""
    events = noise(EVENTS_A_SECOND // 5, GEN1, 200_000)
    label = {
        "boxes": [[9, 9, 40 + 9 * n, 30 + 7 * n] for n in range(9)],
        "labels": np.arange(9) % 2,
    }
    model = crest.fit(
        {"name": "yolo-cspdarknet-tiny", "width": width},
        [(events, label)] * 80,
        crest.MESTOR(GEN1, duration=200_000),
        epochs=1,
        batch_size=2,
        learning_rate=1e-9,
        validation_share=0,
        verbose=False,
    )
    best = np.sort(crest.predict(model, events, confidence=0)["class_confidence"])[::-1]
    model.prediction.update(period=50_000, confidence=float(best[10]))
    return model


def network_arguments(model):
    """What ``create_model`` takes to make the network, as the model's file tells."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.safetensors")
        crest.save(model, path)
        with safe_open(path, "pt") as file:
            return json.loads(file.metadata()["crest_plugin"])["network"]


def exported(model, path):
    export(model, path)
    return crest.load(path)


def speed_row(title, model, onnx):
    x = torch.rand(1, model.transform.n_channels, *model.transform.frame_size)
    contenders = {"onnx": partial(onnx, x)}
    for neuron in ("fsn", "lif"):
        for layout in (torch.contiguous_format, torch.channels_last):
            twin = crest.create_model(**network_arguments(model) | {"neuron": neuron})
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
    test = NCARS(real_data() / "n-cars", "test", transform=model.transform)
    batches = torch.from_numpy(np.stack([frame for frame, _ in test])).split(32)
    before, after = (torch.cat([m(x).argmax(1) for x in batches]).numpy() for m in (model, onnx))
    scores = [100 * (found == test.targets).mean() for found in (before, after)]
    rows = [["`ncars`: test accuracy", *scores, f"{100 * (before == after).mean():.2f}"]]
    detectors = ("evuav-boxes", folder / "evuav-boxes.onnx")
    boxes = [crest.evaluate(name, real_data() / "ev-uav", split="val") for name in detectors]
    rows.append(["`evuav-boxes`: validation mAP50", *(100 * s["map50"] for s in boxes), ""])
    columns = ["Model and score", "float32 (%)", "Exported (%)", "Predictions unchanged (%)"]
    return [
        dict(zip(columns, [t, f"{a:.2f}", f"{b:.2f}", same], strict=True)) for t, a, b, same in rows
    ]


def real_time_row(title, model, onnx, folder):
    recording = write_noise(folder / "street.dat", GEN1, EVENTS_A_SECOND, SECONDS)
    predict = partial(crest.predict, recording=recording, out=folder / "boxes.npy", overwrite=True)
    times = race({m: partial(predict, m) for m in (model, onnx)}, 0, rounds=1)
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
