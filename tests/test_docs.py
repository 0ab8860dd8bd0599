import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import tonic
import torch
from PIL import Image
from typer.main import get_command

import crest_plugin as crest
from benchmarks.report import PAGES, refreshed
from crest_plugin.cli.main import app
from tests.recordings import street, write_dat, write_evuav, write_gen1

COMMANDS = {
    page.name: [
        shlex.split(line, comments=True)
        for block in re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
        for line in re.findall(r"\bcrest (.*)", block)
    ]
    for page in PAGES
}
BRIEFLY = ["--set=epochs=1", "--set=training_share=0.1"]
CLASSES = {
    "n-cars": ["background", "cars"],
    "gestures": ["background", "cars"],
    "NMNIST": tonic.datasets.NMNIST.classes,
    "pedro": ["person"],
    "gen1": ["car", "pedestrian"],
    "ev-uav": ["background", "uav"],
}
SNIPPETS = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    for page in PAGES
}


@pytest.mark.filterwarnings("ignore:Few-spikes neurons keep no memory")
@pytest.mark.parametrize("name", [name for name, snippets in SNIPPETS.items() if snippets])
def test_snippets_run_in_order(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(SNIPPETS[name]), name, "exec"), {})


def value_of(option, arguments):
    return Path(arguments[arguments.index(option) + 1])


def check_view(arguments, printed):
    assert "Events: 1,900\n" in printed
    if "--out" in arguments:
        darkest, brightest = Image.open(value_of("--out", arguments)).convert("L").getextrema()
        assert brightest - darkest > 200


def check_predict(arguments, printed):
    out = value_of("--out", arguments)
    if out.is_dir():
        boxes = np.load(out / "boxes.npy")
    else:
        boxes = np.genfromtxt(out, delimiter=",", names=True)
    on_drone = (abs(boxes["x"] - 60 - boxes["t"] / 40_000) < 3) & (abs(boxes["y"] - 75) < 1)
    assert boxes["t"][on_drone].tolist() == list(range(50_000, 400_001, 50_000))
    if "--draw" in arguments:
        assert Image.open(value_of("--draw", arguments)).n_frames == 8


def check_train(arguments, printed):
    run = value_of("--out", arguments)
    (epoch,) = json.loads((run / "run.json").read_text())["history"]
    model = crest.load(run)
    assert epoch["loss"] > 0
    assert model.classes == CLASSES[value_of("--data", arguments).name]
    has_fsn = any(isinstance(module, crest.FSN) for module in model.modules())
    assert has_fsn == ("model.neuron=lif" not in arguments)


def check_eval(arguments, printed):
    data, lines = value_of("--data", arguments), printed.splitlines()
    figures = dict(line.split(": ") for line in lines[1:])
    assert ("Estimated energy a sample" in figures) == ("--spiking" in arguments)
    if data.name == "n-cars":
        assert lines[0] == "16 samples of the test split"
        assert figures["Accuracy"] == f"{accuracy_by_hand(crest.load(arguments[1]), data):.2%}"
    elif data.name == "ev-uav":
        assert float(figures["IoU of events"]) > 0.85
    else:
        assert (lines[0], figures["Protocol"]) == ("2 samples of the test split", "prophesee")


@torch.no_grad()
def accuracy_by_hand(model, data):
    right = []
    for path in data.glob("n-cars_test/*/*.dat"):
        frame = torch.from_numpy(model.transform(crest.read_events(path)))
        right.append(model.classes[model(frame[None]).argmax()] == path.parent.name)
    return np.mean(right)


def check_export(arguments, printed):
    exported = onnx.load(value_of("--out", arguments))
    onnx.checker.check_model(exported)
    weights = [tensor for tensor in exported.graph.initializer if len(tensor.dims) == 4]
    assert max(weights, key=lambda tensor: np.prod(tensor.dims)).data_type == onnx.TensorProto.INT8


CHECKS = {
    "view": check_view,
    "predict": check_predict,
    "train": check_train,
    "eval": check_eval,
    "export": check_export,
}


@pytest.mark.parametrize("name", [name for name, commands in COMMANDS.items() if commands])
def test_commands_run_in_order(name, crest_command, toy_ncars, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    data = tmp_path / "path/to"
    shutil.copytree(toy_ncars, data / "n-cars")
    shutil.copytree(toy_ncars / "n-cars_train", "gestures")
    for seed, split in enumerate(["train", "val", "test"], start=1):
        write_evuav(data / "ev-uav" / split / "a.npz", seed, span=400_000)
        write_gen1(data / "gen1" / split, "a", *street(seed, labels=2))
    write_dat(tmp_path / "recording.dat", crest.read_events(data / "ev-uav/test/a.npz"))
    for arguments in COMMANDS[name]:
        for folder, real in {"path/to/NMNIST": "n-mnist", "path/to/pedro": "pedro"}.items():
            if folder in arguments:
                (tmp_path / folder).symlink_to(request.getfixturevalue("real_data") / real)
        if "--devices" in arguments:  # they need other machines, so they are only parsed
            get_command(app).commands["train"].make_context("train", arguments[1:])
        else:
            briefly = BRIEFLY if arguments[0] == "train" else []
            CHECKS[arguments[0]](arguments, crest_command(*arguments, *briefly))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_match_the_saved_results_and_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    assert text == refreshed(page)
    targets = re.findall(r"]\((?!https?:)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []
