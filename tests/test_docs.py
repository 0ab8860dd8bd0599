import ast
import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import tonic
import torch
from PIL import Image
from typer.main import get_command

import crest_plugin as crest
import crest_plugin.datasets
from benchmarks.report import PAGES, ROOT, refreshed
from crest_plugin.cli.main import app
from crest_plugin.storage.card import Card
from crest_plugin.tasks import networks, table
from crest_plugin.training.recipe import Augmentation, Recipe
from tests.recordings import street, write_dat, write_evuav, write_gen1

COMMANDS = {
    page.name: [
        shlex.split(line, comments=True)
        for block in re.findall(r"```sh\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
        for line in re.findall(r"\bcrest (.*)", block)
    ]
    for page in PAGES
}
SHORT_RUN = ["--set=epochs=1", "--set=training_share=0.1"]
BRIEFLY = {"train": SHORT_RUN, "compare": [*SHORT_RUN, "--seeds=1", "--trials=0"]}
CLASSES = {
    "n-cars": ["background", "cars"],
    "gestures": ["background", "cars"],
    "NMNIST": tonic.datasets.NMNIST.classes,
    "pedro": ["person"],
    "gen1": ["car", "pedestrian"],
    "ev-uav": ["background", "uav"],
    "birds": ["background", "target"],
}
SNIPPETS = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    for page in PAGES
}


@pytest.fixture(autouse=True)
def _own_tables(monkeypatch):
    """What a page registers or imports must not reach other tests."""
    monkeypatch.setattr(networks, "_REGISTERED", {})
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    table.TASKS.pop("position", None)
    sys.modules.pop("mine", None)


@torch.no_grad()
def check_five_calls(names):
    model, test, scores = names["model"], names["test"], names["scores"]
    frames = torch.from_numpy(np.stack([model.transform(events) for events, _ in test]))
    predicted = model(frames).argmax(1).numpy()
    assert scores["accuracy"] > 0.6  # chance is 0.25
    assert scores["accuracy"] == pytest.approx(np.mean(predicted == test.targets), abs=0.03)
    assert np.sum(scores["confusion"], axis=1).tolist() == [25] * 4
    assert 0 < scores["firing_rate"] < 0.5
    assert names["rows"]["class_id"].tolist() == [predicted[0]]


def check_python_page(names):
    check_five_calls(names)
    assert names["bare"]["accuracy"] == pytest.approx(names["scores"]["accuracy"], abs=0.03)
    assert len(Image.open("confusion.png").convert("L").getcolors()) > 10
    logged = np.genfromtxt("logs/lightning_logs/version_0/metrics.csv", delimiter=",", names=True)
    assert logged["loss"] == pytest.approx([epoch["loss"] for epoch in names["short"].history])
    assert next(names["detector"].parameters()).grad.abs().sum() > 0
    assert all(f"`{key}" in text_of("python.md") for key in names["scores"])


def check_new_task(names):
    places = np.array([place for _, place in names["samples"][250:]])
    assert names["scores"]["error"] < np.abs(places - places.mean()).mean() / 2


OUTCOMES = {
    "README.md": check_five_calls,
    "python.md": check_python_page,
    "contributing.md": check_new_task,
}


@pytest.mark.parametrize("name", [name for name, snippets in SNIPPETS.items() if snippets])
def test_snippets_run_in_order(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "page"}
    exec(compile("\n".join(SNIPPETS[name]), name, "exec"), names)
    if name in OUTCOMES:
        OUTCOMES[name](names)


def text_of(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def write_users_network(path):
    """The imports and the function of the Python page's first example."""
    statements = ast.parse(SNIPPETS["python.md"][0]).body
    kinds = ast.Import | ast.ImportFrom | ast.FunctionDef
    path.write_text("\n".join(ast.unparse(line) for line in statements if isinstance(line, kinds)))


def loaded(model, arguments):
    return crest.load(model, sys.modules["mine"].network if "--model" in arguments else None)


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
    model = loaded(run, arguments)
    assert epoch["loss"] > 0
    assert model.classes == CLASSES[value_of("--data", arguments).name]
    has_fsn = any(isinstance(module, crest.FSN) for module in model.modules())
    assert has_fsn == ("model.neuron=lif" not in arguments)
    assert isinstance(model.network, torch.nn.Sequential) == ("--model" in arguments)
    if "--init" in arguments:
        start = crest.load(str(value_of("--init", arguments)))
        weights = [next(network.parameters()).flatten() for network in (model, start)]
        assert torch.cosine_similarity(*weights, dim=0) > 0.9


def check_eval(arguments, printed):
    data, lines = value_of("--data", arguments), printed.split("\n\n")[0].splitlines()
    figures = dict(line.split(": ") for line in lines[1:])
    assert ("Estimated energy a sample" in figures) == ("--spiking" in arguments)
    if data.name == "n-cars":
        assert lines[0] == "16 samples of the test split"
        model = loaded(arguments[1], arguments)
        assert figures["Accuracy"] == f"{accuracy_by_hand(model, data):.2%}"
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


def check_compare(arguments, printed):
    results = json.loads((value_of("--out", arguments) / "results.json").read_text())
    for side, figures in results.items():
        assert f"{figures['accuracy']:.1%}".rstrip("%") in printed
        assert f"{side}: steps 5" in printed
    assert {"fsn", "lif"} <= results.keys()


CHECKS = {
    "compare": check_compare,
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
    shutil.copytree(data / "ev-uav", "birds")
    write_dat(tmp_path / "recording.dat", crest.read_events(data / "ev-uav/test/a.npz"))
    write_users_network(tmp_path / "mine.py")
    for arguments in COMMANDS[name]:
        for folder, real in {"path/to/NMNIST": "n-mnist", "path/to/pedro": "pedro"}.items():
            if folder in arguments:
                (tmp_path / folder).symlink_to(request.getfixturevalue("real_data") / real)
        if "--devices" in arguments:  # they need other machines, so they are only parsed
            get_command(app).commands["train"].make_context("train", arguments[1:])
        else:
            briefly = BRIEFLY.get(arguments[0], [])
            CHECKS[arguments[0]](arguments, crest_command(*arguments, *briefly))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_match_the_saved_results(page):
    assert page.read_text(encoding="utf-8") == refreshed(page)


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


def test_the_readmes_scores_are_those_of_the_pages_that_it_links_to():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    rows = re.findall(r"(?m)^\| \[`[\w-]+`]\(docs/(\w+\.md).*\|.*?(\d+\.\d+)", readme)
    assert len(rows) == 3
    assert [score for page, score in rows if score not in text_of(page)] == []


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("api.md", [*crest.__all__, *crest.datasets.__all__, *crest.tasks.__all__]),
        ("training.md", [*Recipe.model_fields, *Augmentation.model_fields]),
        ("models.md", [key for key, field in Card.model_fields.items() if not field.exclude]),
    ],
    ids=["names", "recipe", "card"],
)
def test_each_public_name_and_key_is_listed(name, keys):
    assert [key for key in keys if not re.search(rf"`\[?{key}]?`", text_of(name))] == []
