"""A trained model as one safetensors file: weights, and a card that says how to use them."""

import json
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save as serialise
from torch import nn

from crest_plugin.errors import InputError
from crest_plugin.files import atomic_path
from crest_plugin.mestor.transform import MESTOR
from crest_plugin.tasks.networks import TASK_OF, create_model
from crest_plugin.tasks.segmentation.features import EventFeatures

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
    prediction: dict[str, Any] = field(default_factory=dict)  # how to slide over a recording
    features: dict[str, Any] = field(default_factory=dict)  # a segmenter's EventFeatures

    @property
    def task(self) -> str:
        """``"classification"``, ``"detection"`` or ``"segmentation"``."""
        return TASK_OF[self.network["name"]]

    def as_metadata(self) -> dict[str, str]:
        """The card as a model file carries it."""
        return {_KEY: json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})}

    def build(self) -> nn.Module:
        """The untrained network, with ``.card``, ``.transform`` and ``.classes``."""
        model: Any = create_model(**self.network)
        transform = EventFeatures(**self.features) if self.features else MESTOR(**self.mestor)
        model.card, model.transform, model.classes = self, transform, self.classes
        return model


def save(model: nn.Module, card: Card, path: Path) -> None:
    """Write the model to ``path``, whole or not at all."""
    weights = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    with atomic_path(path) as draft:
        draft.write_bytes(serialise(weights, card.as_metadata()))


def load(name_or_path: str | PathLike[str]) -> nn.Module:
    """A trained model in evaluation mode, from a bundled name, a file or a training run's folder.

    Its ``.transform`` is the preprocessing it was trained with, and ``.classes`` names its scores.
    An ``.onnx`` file from ``crest export`` runs in ONNX Runtime. No code from the file is run.
    """
    path = _find(name_or_path)
    try:
        is_onnx = path.suffix.lower() == ".onnx"
        model = _load_onnx(path) if is_onnx else _load_weights(path)
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged or is not a model from `crest train` or `export`; copy it again"
        ) from error
    return model.eval()


def _load_weights(path: Path) -> nn.Module:
    with safe_open(path, "pt") as file:
        model = _built(file.metadata() or {}, path)
        model.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
    return model


def _load_onnx(path: Path) -> nn.Module:
    from crest_plugin.storage.onnx_model import OnnxModel  # slow to import

    model: Any = OnnxModel(path)
    with torch.device("meta"):  # only its settings are wanted
        original = _built(model.metadata, path)
    for name in ("card", "transform", "classes", "boxes"):
        if hasattr(original, name):
            setattr(model, name, getattr(original, name))
    return model


def _built(metadata: dict[str, str], path: Path) -> nn.Module:
    description = json.loads(metadata[_KEY])
    version = description.pop("format_version")
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}; upgrade crest_plugin to open it")
    with torch.random.fork_rng(devices=[]):  # loading should not disturb a seeded program
        return Card(**description).build()


def _find(name_or_path: str | PathLike[str]) -> Path:
    bundled = {path.stem: path for path in sorted(BUNDLED.glob("*.safetensors"))}
    path = Path(name_or_path).expanduser()
    if path.is_dir():
        path /= FILE_NAME
    if isinstance(name_or_path, str) and name_or_path in bundled:
        if path.is_file():
            raise InputError(
                f"{name_or_path} is both a bundled model and one of yours; write ./{name_or_path} "
                f"for yours, or {bundled[name_or_path]} for ours"
            )
        return bundled[name_or_path]
    if not path.is_file():
        raise FileNotFoundError(
            f"there is no model at {path}; `crest train` makes one (bundled: {', '.join(bundled)})"
        )
    return path
