"""Write ``fixtures.zip`` with version 0.1, which is commit 0b38314. From the repository's root:

    mkdir ../released && git archive 0b38314 | tar -x -C ../released
    PYTHONPATH=../released:. python tests/released/write.py

The archive holds made-up recordings, the files that 0.1 made of them, and in ``answers.pt`` what
it gave for each. Write it again only to add a case.
"""

import contextlib
import io
import json
import os
import pickle
import shutil
import tempfile
import warnings
import zipfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import snntorch
import torch
from spikingjelly.activation_based import neuron
from torch import nn
from typer.main import get_command

import crest_plugin as crest
from crest_plugin.cli.main import app
from crest_plugin.export import quantised
from crest_plugin.metrics import EventScores
from crest_plugin.snntorch import conjoint
from crest_plugin.spikingjelly import Conjoint
from crest_plugin.training import recipe
from crest_plugin.training.run_folder import RunFolder
from tests.released import cases, made_up

ARCHIVE = Path(__file__).resolve().with_name("fixtures.zip")
OWN_RECIPE = """\
dataset = "folder"
epochs = 30
batch_size = 6
learning_rate = 0.03
validation_share = 0.25
seed = 3

[model]
name = "convnet"
widths = [4, 8]
learn_alpha = true

[mestor]
sensor_size = "own"
output_size = [12, 10]
n_time_bins = 3
polarity_bins = 1

[augment]
flip = true
shift = 0.1
"""


def command(*arguments):
    """What the command prints."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        app(list(arguments), standalone_mode=False)
    return printed.getvalue()


def write_recipes():
    shutil.copytree(recipe.BUNDLED, "recipes")
    Path("recipes/own.toml").write_text(OWN_RECIPE)
    paths = sorted(map(Path.as_posix, Path("recipes").iterdir()))
    return {path: recipe.read_recipe(path).model_dump() for path in paths}


def write_runs():
    """A run that is stopped leaves its folder in ``stopped``, and then goes on in ``runs``."""
    for name, run in cases.RUNS.items():
        out = f"runs/{name}"
        if run.stop_after:
            with stopping_after(run.stop_after), contextlib.suppress(InterruptedError):
                command(*run.training(out))
            shutil.copytree(out, f"stopped/{name}")
        print(name, command(*run.training(out)).splitlines()[-2])
    for board in list(Path().glob("*/*/tensorboard")):
        shutil.rmtree(board)  # its files are named after the machine
    for name in ("classifier", "detector"):
        command("export", f"runs/{name}", "--out", f"exports/{name}.onnx")


def stopping_after(epochs):
    save = RunFolder.save_checkpoint

    def save_and_stop(folder, checkpoint, *arguments, **options):
        save(folder, checkpoint, *arguments, **options)
        if checkpoint["epoch"] + 1 == epochs:
            raise InterruptedError

    return patch.object(RunFolder, "save_checkpoint", save_and_stop)


def ask_loaded_models():
    answers = {}
    recordings = {f"runs/{name}": run.recording for name, run in cases.RUNS.items()}
    for path, recording in (recordings | cases.BUNDLED).items():
        model = crest.load(path)
        sample = cases.input_of(model, recording)
        (output,), _ = cases.in_float64(model, sample.clone())
        answer = {"classes": model.classes, "input": sample.sum(0).clone(), "output": output}
        if hasattr(model, "boxes"):
            answer["box"] = cases.best_box(model, output, sample)
        answers[path] = answer
    return answers


def ask_commands():
    answers = {}
    for path, name in cases.SCORED.items():
        run, scores = cases.RUNS[name], {}
        for options in ["--split=test", "--split=val"] + ["--spiking"] * (".onnx" not in path):
            scores[options] = json.loads(
                command("eval", path, "--data", run.data, options, "--json")
            )
        command("predict", path, run.recording, "--out", "rows.npy")
        rows = np.load("rows.npy")
        columns = {name: rows[name].tolist() for name in rows.dtype.names}
        answers[path] = {"scores": scores, "rows": columns}
        os.remove("rows.npy")
        print(path, scores, len(rows), "rows")
    return answers


def write_state_dicts():
    answers = {}
    for name, network in users_networks().items():
        torch.save(network.state_dict(), f"state_dicts/{name}.pt")
        x = torch.randn(16, 6)
        answers[name] = {"inputs": [x], "results": cases.in_float64(network, x)}
    return answers


def users_networks():
    """After a few steps of training, so that a learnt α has moved."""
    networks = {
        name: cases.users_network(name, 3 * torch.randn(64, 6)) for name in cases.USERS_NETWORKS
    }
    networks["fsn"][1].alpha = 0.7  # which saves it
    for network in networks.values():
        optimiser = torch.optim.Adam(network.parameters(), 0.05)
        for _ in range(5):
            optimiser.zero_grad()
            (network(torch.randn(16, 6)) - 1).square().mean().backward()
            optimiser.step()
        network.zero_grad()
    networks["fsnode"](torch.randn(2, 6))  # so that it is saved with its potentials
    return networks


def write_pickles():
    answers = {}
    for name, (network, *inputs) in whole_networks().items():
        torch.save(network.eval(), f"networks/{name}.pt")
        answers[name] = {"inputs": inputs, "results": cases.in_float64(network, *inputs)}
        assert answers[name]["results"][0][0].unique().numel() > 1, name

    mestor = crest.MESTOR(None, 3, output_size=8, polarity_bins=1, exponent=0.5)
    events = crest.read_events("data/crops/test/tall/0.dat")
    scores = EventScores((64, 64), threshold=0.4)
    scores.update(np.linspace(0, 1, len(events)), events["x"] < 12, events)
    Path("mestor.pickle").write_bytes(pickle.dumps(mestor))
    torch.save(scores, "scores.pt")
    others = {"mestor": torch.from_numpy(mestor(events)), "scores": scores.compute()}
    return {"networks": answers, **others}


def whole_networks():
    """Each module to pickle, and its inputs."""
    x, frames = 3 * torch.randn(16, 6), torch.rand(2, 3, 33, 9)
    coords = torch.randint(6, (200, 4)) * torch.tensor([0, 1, 1, 1])
    rows = torch.cat([coords, torch.rand(200, 3)], dim=1)
    corners = 4 * torch.rand(2, 5, 4) + torch.tensor([0, 0, 4, 4])

    def ours(name, sample, **options):
        network = crest.create_model(name, **options)
        for module in network.modules():
            if hasattr(module, "momentum"):
                module.momentum = 1.0  # so that one pass sets the statistics, and neurons fire
        with torch.no_grad():
            network(sample)
        return network, sample

    def after_linear(last):
        return nn.Sequential(nn.Linear(6, 4), last), x

    def loaded(name):
        model = crest.load(f"runs/{name}")
        return model, cases.input_of(model, cases.RUNS[name].recording)[:200].clone()

    densenet, _ = ours("densenet121-16", frames, width=0.02)
    synaptic = snntorch.Synaptic(0.9, 0.8, init_hidden=True, output=True)
    return {
        **{name: (network, x) for name, network in users_networks().items()},
        "converted-synaptic": (crest.convert(after_linear(synaptic)[0], x), x),
        "conjoint-leaky": after_linear(snntorch.Leaky(0.9, spike_grad=conjoint(2))),
        "conjoint-ifnode": after_linear(neuron.IFNode(surrogate_function=Conjoint(2))),
        "convnet": ours("convnet", frames, widths=[4, 8], pool=True),
        "convnet-lif": ours("convnet", frames, widths=[4, 8], neuron="lif", steps=2),
        "densenet-start": (nn.Sequential(densenet.stem, densenet.blocks[0]), frames),
        "shufflenet": ours("shufflenetv2", frames, width=0.05),
        "yolo": ours("yolo-cspdarknet-tiny", frames, width=0.02),
        "spsegnet": ours("ev-spsegnet", rows, widths=[4, 4]),
        "spsegnet-lif": ours("ev-spsegnet", rows, widths=[4], gdsca=False, neuron="lif", steps=2),
        "perceptron": ours("perceptron", rows, widths=[8]),
        **{f"loaded-{name}": loaded(name) for name in ("classifier", "detector", "drones")},
        "quantised": (quantised(loaded("classifier")[0]), loaded("classifier")[1]),
        "stc": (crest.STCLoss(5, 3, "none", gamma=2), rows[:, 4], rows[:, 5] > 0.5, coords),
        "st-iou": (crest.STIoULoss("none", a=0.3), *corners, frames[:, 0], torch.arange(5) % 2),
    }


def ask_signatures():
    return {
        "python": {
            module: {name: cases.parameters_of(module, name) for name in names.split()}
            for module, names in cases.PUBLIC_NAMES.items()
        },
        "commands": {
            name: cases.options_of(each) for name, each in get_command(app).commands.items()
        },
    }


def write_all():
    made_up.write_all(Path("data"))
    for folder in ("exports", "state_dicts", "networks"):
        os.mkdir(folder)
    answers = {"recipes": write_recipes(), "signatures": ask_signatures()}
    write_runs()
    answers |= {"loaded": ask_loaded_models(), "commands": ask_commands()}
    torch.manual_seed(0)
    answers |= {"state_dicts": write_state_dicts(), **write_pickles()}
    torch.save(answers, "answers.pt")
    with zipfile.ZipFile(ARCHIVE, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        for path in sorted(filter(Path.is_file, Path().rglob("*"))):
            archive.write(path)


if __name__ == "__main__":
    if hasattr(crest, "fit"):
        raise SystemExit(__doc__)
    warnings.filterwarnings("ignore", "Few-spikes neurons keep no memory")
    with tempfile.TemporaryDirectory() as work, tempfile.TemporaryDirectory() as cache:
        os.environ["CREST_CACHE"] = cache
        with contextlib.chdir(work):
            write_all()
