"""The options that several commands share."""

import re
from pathlib import Path
from typing import Annotated

import typer

from crest_plugin.errors import InputError

Model = Annotated[
    str,
    typer.Argument(help="A model file, a training run's folder, ncars, evuav or evuav-boxes."),
]
RecordingPath = Annotated[Path, typer.Argument(metavar="RECORDING", help="A file of events.")]
RecipeName = Annotated[
    str, typer.Argument(help="A TOML file, or a name such as ncars-quick or gen1.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting: model.steps=3."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Data = Annotated[Path, typer.Option(help="The data set's own folder, as its makers ship it.")]
Accelerator = Annotated[str, typer.Option(help="cpu or cuda. By default a GPU if there is one.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]
Columns = Annotated[str | None, typer.Option(help="A table's column order, such as txyp.")]
TimeUnit = Annotated[str | None, typer.Option(help="A table's time unit: s, ms, us or ns.")]
Group = Annotated[str | None, typer.Option(help="Which table, in a file that holds several.")]
Orientation = Annotated[
    str | None, typer.Option(help="Of AEDAT 2: upright, or stored for its bits as they are.")
]
Architecture = Annotated[
    str | None,
    typer.Option("--model", metavar="MODULE:FUNCTION", help="Makes your own network."),
]
OwnTransform = Annotated[
    str | None,
    typer.Option("--transform", metavar="MODULE:NAME", help="Your own transform of events."),
]
Dataset = Annotated[
    str | None,
    typer.Option(help="A data set's name, or MODULE:FUNCTION of the folder and the split."),
]
SensorSize = Annotated[
    str | None, typer.Option(metavar="WxH", help="The sensor's size, such as 346x260.")
]
Window = Annotated[
    float | None, typer.Option(min=0.001, max=1e9, metavar="MS", help="Milliseconds a step.")
]


def microseconds(milliseconds: float | None) -> int | None:
    """``--window`` in the unit of events."""
    return None if milliseconds is None else round(milliseconds * 1000)


def width_and_height(text: str | None) -> tuple[int, int] | None:
    """``--sensor-size`` as numbers."""
    if text is None:
        return None
    sides = re.fullmatch(r" *([1-9]\d*) *[x×,] *([1-9]\d*) *", text.lower())
    if not sides:
        raise InputError(f"--sensor-size takes a width and a height such as 346x260, not {text!r}")
    return int(sides[1]), int(sides[2])
