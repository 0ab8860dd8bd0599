"""A trained model as one safetensors file: weights, and a card that says how to use them."""

import json
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save as serialise
from torch import nn

from crest_plugin.files import atomic_path
from crest_plugin.models.table import create_model
from crest_plugin.transforms.mestor import MESTOR

FORMAT_VERSION = 1
FILE_NAME = "model.safetensors"  # in a training run's folder
BUNDLED = Path(__file__).parent / "bundled"
_KEY = "crest_plugin"


@dataclass(frozen=True)
class Card:
    """Everything about a trained model but its weights."""

    network: dict[str, Any]  # the arguments of create_model
    mestor: dict[str, Any]  # the arguments of MESTOR
    classes: list[str]
    dataset: str
    validation_share: float  # of the training split, held out
    trained_on: str | None = None  # the training split's fingerprint

    def build(self) -> nn.Module:
        """The untrained network, with ``.card``, ``.transform`` and ``.classes``."""
        model: Any = create_model(**self.network)
        model.card, model.transform, model.classes = self, MESTOR(**self.mestor), self.classes
        return model


def save(model: nn.Module, card: Card, path: Path) -> None:
    """Write the model to ``path``, whole or not at all."""
    weights = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    description = json.dumps({"format_version": FORMAT_VERSION, **asdict(card)})
    with atomic_path(path) as draft:
        draft.write_bytes(serialise(weights, {_KEY: description}))


def load(name_or_path: str | PathLike[str]) -> nn.Module:
    """A trained model in evaluation mode, from a bundled name, a file or a training run's folder.

    Its ``.transform`` is the preprocessing it was trained with, and ``.classes`` names its scores.
    No code from the file is run.
    """
    path = _find(name_or_path)
    try:
        with safe_open(path, "pt") as file:
            description = json.loads((file.metadata() or {})[_KEY])
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        version = description.pop("format_version")
        if version > FORMAT_VERSION:
            raise ValueError(f"{path} has format {version}; upgrade crest_plugin to open it")
        with torch.random.fork_rng(devices=[]):  # loading should not disturb a seeded program
            model = Card(**description).build()
        model.load_state_dict(weights)
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"{path} is damaged or is not a model from `crest train`") from error
    return model.eval()


def _find(name_or_path: str | PathLike[str]) -> Path:
    bundled = {path.stem: path for path in sorted(BUNDLED.glob("*.safetensors"))}
    path = Path(name_or_path).expanduser()
    if path.is_dir():
        path /= FILE_NAME
    if isinstance(name_or_path, str) and name_or_path in bundled:
        if path.is_file():
            raise ValueError(
                f"{name_or_path} is both a bundled model and one of yours; write ./{name_or_path} "
                f"for yours, or {bundled[name_or_path]} for ours"
            )
        return bundled[name_or_path]
    if not path.is_file():
        raise FileNotFoundError(
            f"there is no model at {path}; `crest train` makes one (bundled: {', '.join(bundled)})"
        )
    return path
