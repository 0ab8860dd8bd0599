"""The commands. Each imports its work when it runs, so that ``--help`` is quick."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from crest_plugin.cli.options import (
    Accelerator,
    Architecture,
    AsJson,
    Columns,
    Data,
    Dataset,
    Group,
    Model,
    Orientation,
    Overrides,
    Overwrite,
    OwnTransform,
    RecipeName,
    RecordingPath,
    SensorSize,
    TimeUnit,
    Window,
    microseconds,
    width_and_height,
)
from crest_plugin.cli.process import run_as_command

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
    samples: Annotated[
        int, typer.Option(min=16, max=10**5, help="Training samples to simulate.")
    ] = 2400,
    epochs: Annotated[int, typer.Option(min=1)] = 8,
    overwrite: Overwrite = False,
) -> None:
    """Train with FSN and with LIF on simulated events, and compare them. No download."""
    from crest_plugin.cli.tables import print_comparison
    from crest_plugin.demo.comparison import compare
    from crest_plugin.demo.picture import choose_path, draw
    from crest_plugin.files import reserved

    path = choose_path(out, overwrite)
    with reserved([path], [], overwrite):
        print("These events are simulated: a 32x32 camera watches four shapes move amid noise.")
        comparison = compare(samples, epochs)
        print_comparison(comparison)
        draw(comparison, path)
    print(f"Saved {path}")


@app.command()
def train(
    recipe: RecipeName,
    data: Data,
    out: Annotated[Path, typer.Option(help="The folder for the model and its history.")],
    overrides: Overrides = None,
    init: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Fine-tune this trained model.")
    ] = None,
    architecture: Architecture = None,
    dataset: Dataset = None,
    transform: OwnTransform = None,
    columns: Columns = None,
    time_unit: TimeUnit = None,
    group: Group = None,
    orientation: Orientation = None,
    accelerator: Accelerator = "auto",
    devices: Annotated[int, typer.Option(help="GPUs, or CPU processes, on each machine.")] = 1,
    nodes: Annotated[int, typer.Option(help="Machines, each of which runs this command.")] = 1,
    overwrite: Overwrite = False,
) -> None:
    """Train a model by a recipe. The same command goes on with a run that was stopped."""
    from crest_plugin.cli import own_code
    from crest_plugin.cli.tables import print_last_epoch
    from crest_plugin.readers.hints import Hints
    from crest_plugin.training.hardware import Hardware
    from crest_plugin.workflows.fit import fit

    hints, network = Hints(columns, time_unit, group, orientation), None if init else architecture
    settings = own_code.recipe_with(
        recipe, overrides, network, dataset, hints, keeps_model=not init
    )
    model = fit(
        own_code.loaded(init, architecture, transform) if init else None,
        data,
        own_code.transform_named(transform),
        recipe=settings,
        out=out,
        overwrite=overwrite,
        accelerator=accelerator,
        devices=devices,
        nodes=nodes,
    )
    if Hardware(accelerator, devices, nodes).is_first_process:
        print_last_epoch(model.history[-1])
        print(f"Saved the model in {out}")


@app.command()
def compare(
    recipe: RecipeName,
    data: Data,
    out: Annotated[Path, typer.Option(help="The folder for the tables, plots and runs.")],
    neurons: Annotated[
        str | None,
        typer.Option(
            help="Of fsn, fsn-memory, lif, plif, ilif, leaky, fsn-bp, relu and conversion. By "
            "default fsn,lif, or fsn-memory,lif if the recipe has a decay."
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(help="Runs of each side with its best settings.")] = 3,
    trials: Annotated[int, typer.Option(help="Each side's runs in search of those.")] = 6,
    trial_epochs: Annotated[
        int | None, typer.Option(help="By default the recipe's epochs.")
    ] = None,
    baseline: Annotated[str | None, typer.Option(help="The side to judge others against.")] = None,
    as_json: AsJson = False,
    overrides: Overrides = None,
    architecture: Architecture = None,
    dataset: Dataset = None,
    transform: OwnTransform = None,
    columns: Columns = None,
    time_unit: TimeUnit = None,
    group: Group = None,
    orientation: Orientation = None,
    accelerator: Accelerator = "auto",
    devices: Annotated[
        int | None, typer.Option(help="GPUs, or CPU processes, for runs side by side.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Tune, train and test a recipe with several neurons. The same command goes on after a stop."""
    from crest_plugin.cli import own_code
    from crest_plugin.comparison.compare import compare as run
    from crest_plugin.readers.hints import Hints

    hints = Hints(columns, time_unit, group, orientation)
    with redirect_stdout(sys.stderr):  # what users' own code prints would spoil the JSON
        settings = own_code.recipe_with(recipe, overrides, architecture, dataset, hints)
        usual = "fsn-memory,lif" if settings.model.get("decay") else "fsn,lif"
        comparison = run(
            None,
            data,
            transform=own_code.transform_named(transform),
            neurons=usual if neurons is None else neurons,
            seeds=seeds,
            trials=trials,
            trial_epochs=trial_epochs,
            baseline=baseline,
            recipe=settings,
            out=out,
            overwrite=overwrite,
            accelerator=accelerator,
            devices=devices,
        )
    print(comparison.to_json() if as_json else f"\n{comparison}\n\nSaved tables and plots in {out}")


@app.command("eval")
def evaluate(
    model: Model,
    data: Data,
    split: Annotated[str, typer.Option(help="test, val or train.")] = "test",
    spiking: Annotated[
        bool, typer.Option("--spiking", help="Run on real binary spikes, and estimate the energy.")
    ] = False,
    as_json: AsJson = False,
    draw: Annotated[
        Path | None, typer.Option(help="A .png, .pdf or .svg of a classifier's confusion matrix.")
    ] = None,
    protocol: Annotated[
        str | None,
        typer.Option(
            help="Of mAP: unfiltered, prophesee or prophesee-1mpx. By default the data's."
        ),
    ] = None,
    architecture: Architecture = None,
    dataset: Dataset = None,
    transform: OwnTransform = None,
    columns: Columns = None,
    time_unit: TimeUnit = None,
    group: Group = None,
    orientation: Orientation = None,
    accelerator: Accelerator = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Score a trained model."""
    from crest_plugin.cli import own_code
    from crest_plugin.cli.tables import print_scores
    from crest_plugin.files import reserved
    from crest_plugin.readers.hints import Hints
    from crest_plugin.workflows.evaluate import evaluate as run

    options = Hints(columns, time_unit, group, orientation).given()
    trained = own_code.loaded(model, architecture, transform, accelerator)
    if dataset and (name := own_code.dataset_named(dataset)) != trained.origin.dataset:
        trained.origin = replace(trained.origin, dataset=name, options={})
    with reserved([draw] if draw else [], [], overwrite):
        scores = run(trained, data, spiking, split=split, protocol=protocol, draw=draw, **options)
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
    architecture: Architecture = None,
    transform: OwnTransform = None,
    columns: Columns = None,
    time_unit: TimeUnit = None,
    group: Group = None,
    orientation: Orientation = None,
    accelerator: Accelerator = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Find classes, boxes or target events in a recording of any length."""
    from crest_plugin.readers.hints import Hints
    from crest_plugin.readers.recordings import open_recording, unit_note

    hints, size = Hints(columns, time_unit, group, orientation), width_and_height(sensor_size)
    open_recording(path, hints)  # a wrong file is refused before the seconds that torch takes

    from crest_plugin.cli import own_code
    from crest_plugin.tasks.task import Request
    from crest_plugin.workflows.predict import files_for, opened_for, run

    trained = own_code.loaded(model, architecture, transform, accelerator)
    files = files_for(trained, out, draw=draw, boxes=boxes)
    recording = opened_for(trained, path, hints)
    request = Request(confidence, microseconds(window), files)
    print(run(trained, recording, request, size, overwrite))
    if note := unit_note(recording):
        print(note)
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
    orientation: Orientation = None,
    overwrite: Overwrite = False,
) -> None:
    """Print a recording's facts, and draw its MESTOR channels."""
    from crest_plugin.checks import one_of
    from crest_plugin.cli.tables import print_facts
    from crest_plugin.files import reserved
    from crest_plugin.pictures.view import ANIMATIONS, STILLS, draw, facts_of
    from crest_plugin.readers.hints import Hints
    from crest_plugin.readers.recordings import open_recording, unit_note

    recording = open_recording(path, Hints(columns, time_unit, group, orientation))
    if size := width_and_height(sensor_size):
        recording = replace(recording, sensor_size=size)
    if out:
        one_of("the ending of --out", out.suffix.lower(), (*STILLS, *ANIMATIONS))
    with reserved([out] if out else [], [recording.path], overwrite):
        facts = facts_of(recording)
        print_facts(facts, is_size_stated=bool(recording.sensor_size))
        if note := unit_note(recording):
            print(note)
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
    architecture: Architecture = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a trained model as an integer network, for ONNX Runtime or for NIR."""
    from crest_plugin.cli import own_code
    from crest_plugin.export import export as run
    from crest_plugin.files import reserved
    from crest_plugin.storage.model_file import find_model

    with reserved([out], [find_model(model)], overwrite):
        run(own_code.loaded(model, architecture), out, file_format)
    print(f"Saved {out}")


def main() -> None:
    """The ``crest`` command."""
    run_as_command(app)
