"""A trained model as one safetensors file: its weights and its card."""

import warnings
import zlib
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save as serialise
from torch import Tensor, nn

from crest_plugin.errors import InputError
from crest_plugin.files import atomic_path
from crest_plugin.models.preprocessing import Transform
from crest_plugin.models.trained import TrainedModel
from crest_plugin.storage.card import Card, card_in, card_of
from crest_plugin.storage.weights import loaded_network, unfilled_network
from crest_plugin.tasks.detection.priors import Priors
from crest_plugin.tasks.wrapping import as_trained, refuse_unusable

FILE_NAME = "model.safetensors"  # in a training run's folder
BUNDLED = Path(__file__).parent / "bundled"
_AEDAT_2_SENSORS = (None, (128, 128), (240, 180), (346, 260), (640, 480))

Architecture = nn.Module | Callable[..., nn.Module]


class OrientationWarning(UserWarning):
    """A model may have been trained on AEDAT 2 as it is stored, which is mirrored."""


def save(model: nn.Module, path: str | PathLike[str]) -> None:
    """Write the weights, the preprocessing and the class names to ``path``, whole or not at all.

    Args:
        model: What ``fit`` or ``load`` gave, or any module. A module's own ``.transform`` and
            ``.classes`` are saved if it has them.
        path: The file, usually ending in ``.safetensors``. It is replaced if it exists.

    Example:
        >>> crest.save(crest.fit(network, dataset, transform), "digits.safetensors")
    """
    content, path = serialised(as_trained(model)), Path(path).expanduser()
    if path.suffix.lower() == ".onnx":
        raise InputError(f"{path} would not be ONNX; crest_plugin.export.export writes that")
    with atomic_path(path / FILE_NAME if path.is_dir() else path) as draft:
        draft.write_bytes(content)


def serialised(model: TrainedModel) -> bytes:
    """The content of the model's file. Raises if it could not be loaded again."""
    if model.is_exported:
        raise InputError("an exported model has no weights to save; copy its .onnx file")
    refuse_unusable(model)
    weights = {}
    for name, entry in model.network.state_dict().items():
        if not isinstance(entry, Tensor) or nn.parameter.is_lazy(entry):
            raise InputError(f"{name} is no tensor with values, which is all that a file holds")
        # A copy, since safetensors refuses tied weights.
        weights[name] = entry.cpu().clone(memory_format=torch.contiguous_format)
    card = card_of(model).model_copy(update={"checksum": checksum_of(weights)})
    return serialise(weights, card.as_metadata())


def load(
    name_or_path: str | PathLike[str] | None = None,
    model: Architecture | None = None,
    *,
    transform: Transform | None = None,
    path: str | PathLike[str] | None = None,
) -> TrainedModel:
    """A trained model in evaluation mode. Nothing that the file names is imported or run.

    Args:
        name_or_path: A bundled model's name, a file, or a training run's folder. An ``.onnx``
            file from ``export`` runs in ONNX Runtime.
        model: For your own architecture, an instance to load into, or a function that makes one.
        transform: The preprocessing, if it has a step of your own.
        path: Another name for ``name_or_path``.

    Example:
        >>> crest.load("ncars").classes
        ['background', 'cars']
        >>> mine = crest.load("digits.safetensors", model=MyNetwork())
    """
    file = find_model(name_or_path or path or "")
    try:
        card, network = _from_onnx(file) if _is_onnx(file) else _from_safetensors(file, model)
        trained = card.model(network, transform).eval()
        refuse_unusable(trained)
        if not card.is_as_saved:  # last, since the other checks can name the key
            raise InputError(
                "its card was damaged or edited, as its checksum shows; restore the file, and "
                "change a model by crest.load and crest.save"
            )
    except InputError as error:
        raise InputError(f"cannot load {file}: {error}") from error
    is_in_doubt = card.format_version == 1 and not card.orientation_is_known
    if is_in_doubt and trained.sensor_size in _AEDAT_2_SENSORS:
        warnings.warn(
            f"{file} is from when AEDAT 2 was read mirrored. If it was trained on such files, "
            'read them with orientation="stored". crest.save writes a file without this warning.',
            OrientationWarning,
            stacklevel=2,
        )
    return trained


def find_model(name_or_path: str | PathLike[str]) -> Path:
    """The file that ``load`` would open."""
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


def checksum_of(weights: Mapping[str, Tensor]) -> int:
    """The CRC-32 of the tensors' bytes, in the order of their names."""
    checksum = 0
    for name in sorted(weights):
        content = weights[name].cpu().contiguous().view(-1).view(torch.uint8)
        checksum = zlib.crc32(content.numpy().data, checksum)
    return checksum


def _is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def _from_safetensors(path: Path, architecture: Architecture | None) -> tuple[Card, nn.Module]:
    try:
        with safe_open(path, "pt") as file:
            card = card_in(file.metadata() or {})
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        if "not fully covered" in str(error):
            raise InputError("it is cut short, or has bytes appended; copy it again") from error
        raise InputError(
            f"it is damaged or is not a model from crest.save or train ({error}); restore the file"
        ) from error
    if card.checksum not in (None, checksum_of(weights)):
        raise InputError("its weights are damaged, since their checksum is wrong; restore the file")
    return card, loaded_network(card, weights, architecture)


def _from_onnx(path: Path) -> tuple[Card, nn.Module]:
    from crest_plugin.storage.onnx_model import OnnxModel  # slow to import

    network = OnnxModel(path)
    card = card_in(network.metadata)
    if isinstance(priors := getattr(unfilled_network(card), "priors", None), Priors):
        network.priors = priors
    return card, network
