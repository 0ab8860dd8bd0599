"""Recipes: everything that decides a training run, as a small TOML file."""

import tomllib
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from crest_plugin.errors import InputError

BUNDLED = Path(__file__).parent / "recipes"
MOST_TIME_STEPS = 1000
_OF_SOME_TASKS = (
    "mestor",
    "features",
    "loss",
    "label_smoothing",
    "validation_samples",
    "recall_weight",
)


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Augmentation(_Table):
    """The arguments of the augmentations of each task."""

    shift: float = Field(default=0.0, ge=0, le=1)
    zoom: float = Field(default=0.0, ge=0, le=100)
    degrees: float = Field(default=0.0, ge=0, le=360)
    flip: bool = False
    turn: bool = False
    mosaic: float = Field(default=0.0, ge=0, le=1)
    crop_size: int = Field(default=0, ge=0, le=4096)
    erase: float = Field(default=0.0, ge=0, le=1)
    cutmix: float = Field(default=0.0, ge=0, le=1)
    crop: float = Field(default=0.0, ge=0, lt=1)
    stretch: float = Field(default=0.0, ge=0, le=10)
    drop: float = Field(default=0.0, ge=0, lt=1)
    noise: float = Field(default=0.0, ge=0, le=10)
    reverse: float = Field(default=0.0, ge=0, le=1)
    swap_polarity: float = Field(default=0.0, ge=0, le=1)


class Recipe(_Table):
    """A training run's settings. docs/training.md describes each."""

    format_version: Literal[1] = 1
    task: str | None = None
    dataset: str = "folder"
    data: dict[str, Any] = {}
    model: dict[str, Any] = {"name": "convnet"}
    layout: Literal["batch", "time", "channels", "steps"] | None = None
    time_steps: int | None = Field(default=None, ge=1, le=MOST_TIME_STEPS)
    mestor: dict[str, Any] = {}
    transform: dict[str, Any] = {}
    features: dict[str, Any] = {}
    loss: dict[str, Any] = {}
    augment: Augmentation | None = None
    epochs: int = Field(default=20, ge=1, le=10**6)
    batch_size: int = Field(default=64, ge=2)
    learning_rate: float = Field(default=4e-3, gt=0)
    schedule: Literal["one-cycle", "step"] = "one-cycle"
    frozen_norm_epochs: int = Field(default=0, ge=0)
    weight_decay: float = Field(default=0.05, ge=0)
    label_smoothing: float = Field(default=0.1, ge=0, lt=1)
    accumulate_penalty: float = Field(default=0.0, ge=0, le=10**6)
    validation_share: float = Field(default=0.1, ge=0, lt=1)
    validation_split: bool = True
    validation_samples: int = Field(default=2000, ge=1)
    recall_weight: float = Field(default=1.0, gt=0, le=1000)
    training_share: float = Field(default=1.0, gt=0, le=1)
    seed: int = Field(default=0, ge=0, lt=2**32)
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    compile: bool = False

    @field_validator("data")
    @classmethod
    def _names_no_function(cls, data: dict[str, Any]) -> dict[str, Any]:
        for key in ("transform", "target_transform", "transforms"):
            if key in data and not callable(data[key]):
                raise InputError(f"{key} would need a function; use [transform] or --transform")
        return data

    def augmentation(self, kind: Any) -> Any:
        """The augmentation of this class that ``[augment]`` asks for, if any."""
        table = self.augment or Augmentation()
        settings = {field.name: getattr(table, field.name) for field in fields(kind)}
        return kind(**settings) if any(settings.values()) else None

    def refuse_all_but(self, settings: Sequence[str], task: str) -> None:
        """Raise ``InputError`` if a key is set that this task would ignore."""
        changed = self.model_dump(exclude_defaults=True)
        keys = [key for key in _OF_SOME_TASKS if key in changed]
        for key in keys + [f"augment.{key}" for key in changed.get("augment", ())]:
            if key not in settings:
                raise InputError(f"the recipe sets {key}, which {task} does not use")


def settings_of(*augmentations: Any) -> list[str]:
    """The recipe's keys for these classes."""
    return [f"augment.{field.name}" for kind in augmentations for field in fields(kind)]


def read_recipe(name_or_path: str, overrides: Sequence[str] = ()) -> Recipe:
    """A bundled recipe or a file, changed by overrides such as ``model.neuron=lif``."""
    settings = read_settings(name_or_path)
    for override in overrides:
        apply_override(override, settings)
    return checked_recipe(settings, f"recipe {name_or_path}")


def read_settings(name_or_path: str) -> dict[str, Any]:
    """The keys of a bundled recipe or a file, not yet checked."""
    bundled = {path.stem: path for path in sorted(BUNDLED.glob("*.toml"))}
    path = bundled.get(name_or_path, Path(name_or_path).expanduser())
    if not path.is_file():
        raise FileNotFoundError(
            f"{name_or_path} is neither a file nor a bundled recipe ({', '.join(bundled)})"
        )
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from error
    if not settings:
        raise InputError(f"{path} has no settings; save it again, or name a bundled recipe")
    return settings


def checked_recipe(settings: dict[str, Any], source: str) -> Recipe:
    """The recipe of these settings. An error says that they come from ``source``."""
    try:
        return Recipe(**settings)
    except ValidationError as error:
        raise InputError(f"in {source}, {'; '.join(map(_explained, error.errors()))}") from error


def _explained(problem: Any) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        return f"{key}: {problem['msg'].lower().removeprefix('value error, ')}"
    table = Augmentation if len(problem["loc"]) > 1 else Recipe
    return f"{key}: no such key (there are {', '.join(table.model_fields)})"


def apply_override(override: str, settings: dict[str, Any]) -> None:
    """Change ``settings`` as ``--set`` says."""
    dotted, equals, text = override.partition("=")
    table_name, _, key = dotted.strip().rpartition(".")
    table = settings.setdefault(table_name, {}) if table_name else settings
    if not equals or not isinstance(table, dict):
        raise InputError(f"--set takes KEY=VALUE or TABLE.KEY=VALUE, not {override!r}")
    try:
        table[key] = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        table[key] = text.strip()  # a bare word, since shells eat quotes
