"""The commands. Each imports its work when it runs, so that ``--help`` is quick."""

import json
import re
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from crest_plugin.cli.allocator import keep_freed_memory
from crest_plugin.cli.options import (
    Accelerator,
    Columns,
    Data,
    Group,
    Model,
    Overwrite,
    RecordingPath,
    SensorSize,
    TimeUnit,
    Window,
    microseconds,
    width_and_height,
)

app = typer.Typer(
    help="Few-spikes networks for event cameras.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def demo(
    out: Annotated[
        Path | None, typer.Option(help="The picture. By default a new crest-demo*.png here.")
    ] = None,
    samples: Annotated[int, typer.Option(min=16, help="Training samples to simulate.")] = 2400,
    epochs: Annotated[int, typer.Option(min=1)] = 8,
    overwrite: Overwrite = False,
) -> None:
    """Train with FSN and with LIF on simulated events, and compare them. No download."""
    from crest_plugin.cli.tables import print_comparison
    from crest_plugin.demo.comparison import compare
    from crest_plugin.demo.picture import choose_path, draw

    path = choose_path(out, overwrite)
    print("These events are simulated: a 32x32 camera watches four shapes move amid noise.")
    comparison = compare(samples, epochs)
    print_comparison(comparison)
    draw(comparison, path)
    print(f"Saved {path}")


@app.command()
def train(
    recipe: Annotated[
        str, typer.Argument(help="A TOML file, or a name such as ncars-quick or gen1.")
    ],
    data: Data,
    out: Annotated[Path, typer.Option(help="The folder for the model and its history.")],
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a setting: model.neuron=lif."),
    ] = None,
    accelerator: Accelerator = "auto",
    devices: Annotated[int, typer.Option(help="GPUs, or CPU processes, on each machine.")] = 1,
    nodes: Annotated[int, typer.Option(help="Machines, each of which runs this command.")] = 1,
    overwrite: Overwrite = False,
) -> None:
    """Train a model by a recipe. The same command goes on with a run that was stopped."""
    from crest_plugin.cli.tables import headline
    from crest_plugin.training.hardware import Hardware
    from crest_plugin.training.recipe import read_recipe
    from crest_plugin.workflows.fit import train as run

    settings, hardware = read_recipe(recipe, overrides or ()), Hardware(accelerator, devices, nodes)
    if history := run(settings, data, out.expanduser(), overwrite, hardware):
        last = history[-1]
        print(f"Validation {headline(last)} after {last['seconds']:.0f} s.")
        print(f"Saved the model in {out}")


@app.command("eval")
def evaluate(
    model: Model,
    data: Data,
    split: Annotated[str, typer.Option(help="test, val or train.")] = "test",
    spiking: Annotated[
        bool, typer.Option("--spiking", help="Run on real binary spikes, and estimate the energy.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    protocol: Annotated[
        str | None,
        typer.Option(
            help="Of mAP: unfiltered, prophesee or prophesee-1mpx. By default the data's."
        ),
    ] = None,
    accelerator: Accelerator = "auto",
) -> None:
    """Score a trained model."""
    from crest_plugin.cli.tables import print_scores
    from crest_plugin.training.hardware import Hardware
    from crest_plugin.workflows.evaluate import evaluate as run

    scores = run(model, data, split, spiking, Hardware(accelerator), protocol)
    if as_json:
        print(json.dumps(scores))
    else:
        print_scores(scores)


@app.command()
def predict(
    model: Model,
    path: RecordingPath,
    out: Annotated[Path, typer.Option(help="A .npy, .csv or .json file, or a folder.")],
    draw: Annotated[
        Path | None, typer.Option(help="A detector's .gif or .mp4, or a segmenter's .png.")
    ] = None,
    boxes: Annotated[Path | None, typer.Option(help="A file for a segmenter's boxes.")] = None,
    confidence: Annotated[
        float | None, typer.Option(min=0, max=1, help="By default the model's own.")
    ] = None,
    window: Window = None,
    sensor_size: SensorSize = None,
    columns: Columns = None,
    time_unit: TimeUnit = None,
    group: Group = None,
    accelerator: Accelerator = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Find classes, boxes or target events in a recording of any length."""
    from crest_plugin.files import claim
    from crest_plugin.readers.hints import Hints
    from crest_plugin.readers.recordings import open_recording

    recording = open_recording(path, Hints(columns, time_unit, group))

    from crest_plugin.storage.model_file import load
    from crest_plugin.training.hardware import Hardware, full_precision
    from crest_plugin.workflows.predict import Request, files_for
    from crest_plugin.workflows.predict import predict as run
    from crest_plugin.workflows.sensors import on_sensor, resize_model

    network: Any = load(model)
    files = files_for(network.card.task, out, draw=draw, boxes=boxes)
    claim(files.values(), [recording.path], overwrite)
    if size := width_and_height(sensor_size):
        resize_model(network, size)
    recording = on_sensor(recording, network.transform.sensor_size, is_sure=bool(size))
    device = Hardware(accelerator).device
    with full_precision(device):
        print(run(network.to(device), recording, Request(files, confidence, microseconds(window))))
    print(f"Saved {', '.join(map(str, files.values()))}")


@app.command()
def view(
    path: RecordingPath,
    out: Annotated[
        Path | None, typer.Option(help="A .png of the busiest window, or a .gif or .mp4 of all.")
    ] = None,
    window: Window = None,
    sensor_size: SensorSize = None,
    columns: Columns = None,
    time_unit: TimeUnit = None,
    group: Group = None,
    overwrite: Overwrite = False,
) -> None:
    """Print a recording's facts, and draw its MESTOR channels."""
    from dataclasses import replace

    from crest_plugin.checks import one_of
    from crest_plugin.cli.tables import print_facts
    from crest_plugin.files import claim
    from crest_plugin.pictures.view import ANIMATIONS, STILLS, draw, facts_of
    from crest_plugin.readers.hints import Hints
    from crest_plugin.readers.recordings import open_recording

    recording = open_recording(path, Hints(columns, time_unit, group))
    if size := width_and_height(sensor_size):
        recording = replace(recording, sensor_size=size)
    if out:
        one_of("the ending of --out", out.suffix.lower(), (*STILLS, *ANIMATIONS))
        claim([out], [recording.path], overwrite)
    facts = facts_of(recording)
    print_facts(facts, is_size_stated=bool(recording.sensor_size))
    if out:
        draw(recording, facts, out, microseconds(window))
        print(f"Saved {out}")


@app.command()
def export(
    model: Model,
    out: Annotated[Path, typer.Option(help="The file.")],
    file_format: Annotated[
        str | None, typer.Option("--format", help="onnx or nir. By default as --out ends.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a trained model as an integer network, for ONNX Runtime or for NIR."""
    from crest_plugin.export import export as run
    from crest_plugin.files import claim
    from crest_plugin.storage.model_file import load

    claim([out], [Path(model)], overwrite)
    run(load(model), out, file_format)
    print(f"Saved {out}")


def main() -> None:
    """Run a command. Bad input ends in one line on standard error and exit status 1."""
    keep_freed_memory()
    if sys.argv[1:2] != ["train"]:  # where Lightning stops at the end of a step instead
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so drafts go
    try:
        app()
    except (ValueError, OSError, ModuleNotFoundError, MemoryError) as error:
        # A loader worker's error comes after that worker's traceback.
        message = re.sub(r"(?s)^Caught (\w+) in DataLoader.*\n[\w.]*\1: ", "", str(error))
        sys.exit(f"crest: {' '.join(message.split())}")
