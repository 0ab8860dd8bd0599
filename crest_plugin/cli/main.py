"""The commands. Each imports its work when it runs, so that ``--help`` is quick."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from crest_plugin.cli.allocator import keep_freed_memory

app = typer.Typer(
    help="Few-spikes networks for event cameras.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Data = Annotated[Path, typer.Option(help="The data set's own folder, as its makers ship it.")]
Accelerator = Annotated[str, typer.Option(help="cpu or cuda. By default a GPU if there is one.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]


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
    recipe: Annotated[str, typer.Argument(help="A TOML file, ncars, ncars-quick or ncars-paper.")],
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
    from crest_plugin.training.hardware import Hardware
    from crest_plugin.training.recipe import read_recipe
    from crest_plugin.training.train import train as run

    settings, hardware = read_recipe(recipe, overrides or ()), Hardware(accelerator, devices, nodes)
    if history := run(settings, data, out.expanduser(), overwrite, hardware):
        last = history[-1]
        print(f"Validation accuracy {last['val_accuracy']:.2%} after {last['seconds']:.0f} s.")
        print(f"Saved the model in {out}")


@app.command("eval")
def evaluate(
    model: Annotated[str, typer.Argument(help="A model file, a training run's folder, or ncars.")],
    data: Data,
    split: Annotated[str, typer.Option(help="test, val or train.")] = "test",
    spiking: Annotated[
        bool, typer.Option("--spiking", help="Run on real binary spikes, and estimate the energy.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    accelerator: Accelerator = "auto",
) -> None:
    """Score a trained model."""
    from crest_plugin.cli.tables import print_scores
    from crest_plugin.training.evaluate import evaluate as run
    from crest_plugin.training.hardware import Hardware

    scores = run(model, data, split, spiking, Hardware(accelerator))
    if as_json:
        print(json.dumps(scores))
    else:
        print_scores(scores)


def main() -> None:
    """Run a command. Bad input ends in one line on standard error and exit status 1."""
    keep_freed_memory()
    try:
        app()
    except (ValueError, OSError, ModuleNotFoundError) as error:
        sys.exit(f"crest: {error}")
