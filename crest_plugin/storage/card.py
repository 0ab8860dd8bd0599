"""The card: all that a model file says of its model, but for the weights."""

import json
import math
import zlib
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from torch import nn

from crest_plugin.checks import called, whole_number
from crest_plugin.errors import InputError
from crest_plugin.files import DIGEST_LENGTH
from crest_plugin.mestor.transform import MESTOR
from crest_plugin.models.feeding import Feeding
from crest_plugin.models.origin import Origin
from crest_plugin.models.preprocessing import Transform
from crest_plugin.models.trained import TrainedModel
from crest_plugin.nn.fsn import FSN
from crest_plugin.nn.memory import Remembering
from crest_plugin.storage.transforms import built, described
from crest_plugin.tasks.networks import arguments_of, is_ours, task_of
from crest_plugin.tasks.segmentation.features import EventFeatures
from crest_plugin.training.recipe import MOST_TIME_STEPS

FORMAT_VERSION = 2
KEY = "crest_plugin"
_OWN_CHECKSUM = "card_checksum"


class Neuron(BaseModel):
    """What a ``state_dict`` may not hold of a few-spikes neuron."""

    steps: int
    alpha: float
    output: bool
    memory: Literal["none", "graded", "counting"] = "none"
    merge_steps: int = 1

    def remembering(self) -> str:
        """How it remembers, for a message."""
        if self.memory == "counting":
            return f"counts spikes with merge_steps={self.merge_steps}"
        return "has no memory" if self.memory == "none" else "is graded and has memory"


class Card(BaseModel):
    """docs/models.md describes each key."""

    model_config = ConfigDict(extra="forbid")

    format_version: int = FORMAT_VERSION
    task: str
    network: dict[str, Any]
    classes: list[str]
    mestor: dict[str, Any] = {}
    features: dict[str, Any] = {}
    transform: list[dict[str, Any]] = []
    frame_shape: tuple[int, ...] | None = None
    feeding: Feeding | None
    prediction: dict[str, Any] = {}
    neurons: dict[str, Neuron] | None = None
    resized: list[str] = []
    dataset: str
    data: dict[str, Any] = {}
    validation_share: float = Field(ge=0, lt=1)
    validation_split: bool = True
    orientation_is_known: bool = True
    trained_on: str | None = None
    digests: str = ""
    checksum: int | None = None
    is_as_saved: bool = Field(default=True, exclude=True)  # as the card's own checksum shows

    def refuse_other_class_count(self) -> None:
        """Raise unless there is a name for each class of a network of ours."""
        count = self.network.get("num_classes", 2)
        if is_ours(self.network.get("name")) and count != len(self.classes):
            raise InputError(f"its network has {count} classes, but it names {len(self.classes)}")

    def as_metadata(self) -> dict[str, str]:
        """The card as a file carries it."""
        self.refuse_other_class_count()
        description = json.loads(json.dumps(self.model_dump(), default=str))
        return {KEY: json.dumps(description | {_OWN_CHECKSUM: _checksum_of(description)})}

    def model(self, network: nn.Module, transform: Transform | None = None) -> TrainedModel:
        """The model around ``network``, with ``transform`` in place of its own if one is given."""
        self.refuse_other_class_count()
        self._refuse_other_feeding()
        own = self._transform()
        model = TrainedModel(network, self.task, transform or own, self.classes)
        if described(transform) in ([], self.transform) or self._has_users_step():
            model.frame_shape = self.frame_shape
        model.feeding, model.is_connected = self.feeding or Feeding(), self.feeding is not None
        model.prediction, model.resized = dict(self.prediction), list(self.resized)
        starts = range(0, len(self.digests), DIGEST_LENGTH)
        model.origin = Origin(
            dataset=self.dataset,
            options=self.data,
            validation_share=self.validation_share,
            validation_split=self.validation_split,
            fingerprint=self.trained_on,
            digests=tuple(self.digests[start : start + DIGEST_LENGTH] for start in starts),
            orientation_is_known=self.orientation_is_known,
        )
        return model

    def _refuse_other_feeding(self) -> None:
        feeding = self.feeding or Feeding()
        whole_number("its feeding's repeats", feeding.repeats, 0, MOST_TIME_STEPS)
        if feeding.most_steps and (feeding.most_steps,) != (self.frame_shape or ())[:1]:
            raise InputError("its feeding does not suit its frames; restore the file")
        has_time = feeding.layout in ("time", "steps") or feeding.output_time_axis is not None
        if is_ours(self.network.get("name")) and (has_time or feeding.repeats or feeding.flat):
            raise InputError("its feeding does not suit its network; restore the file")

    def _transform(self) -> Transform | None:
        if self.features:
            return called(EventFeatures, "its features", **self.features)
        return called(MESTOR, "its mestor", **self.mestor) if self.mestor else built(self.transform)

    def _has_users_step(self) -> bool:
        return any("own" in step for step in self.transform)


def card_of(model: TrainedModel) -> Card:
    """The card of the model as it is now."""
    transform, origin = model.transform, model.origin
    is_mestor, is_features = type(transform) is MESTOR, type(transform) is EventFeatures
    return Card(
        task=model.task,
        network=arguments_of(model.network) or {},
        classes=model.classes,
        mestor=vars(transform) if is_mestor else {},
        features=vars(transform) if is_features else {},
        transform=[] if is_mestor or is_features else described(transform),
        frame_shape=model.frame_shape,
        feeding=model.feeding if model.is_connected else None,
        prediction=model.prediction,
        neurons=neurons_of(model.network),
        resized=model.resized,
        dataset=origin.dataset,
        data=origin.options,
        validation_share=origin.validation_share,
        validation_split=origin.validation_split,
        orientation_is_known=origin.orientation_is_known,
        trained_on=origin.fingerprint,
        digests="".join(origin.digests),
    )


def card_in(metadata: Mapping[str, str]) -> Card:
    """The card in a file's metadata, of any format up to today's."""
    if KEY not in metadata:
        raise InputError("it has no card, so it is not from crest.save, train or export")
    try:
        description = _upgraded(json.loads(metadata[KEY]))
    except (json.JSONDecodeError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"its card is damaged ({error!r}); restore the file") from error
    try:
        return Card(**description)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"{'.'.join(map(str, problem['loc']))}: {problem['msg'].lower()}"
        raise InputError(f"its card is damaged ({cause}); restore the file") from error


def neurons_of(network: nn.Module) -> dict[str, Neuron]:
    """The settings of each few-spikes neuron, by its name."""
    return {
        name: _settings_of(module)
        for name, module in network.named_modules()
        if isinstance(module, FSN)
    }


def set_neurons(network: nn.Module, neurons: Mapping[str, Neuron]) -> None:
    """Give the network's few-spikes neurons these settings. It must have the same neurons."""
    own = neurons_of(network)
    if differing := sorted(set(own) ^ set(neurons)):
        has, lacks = ("file", "network") if differing[0] in neurons else ("network", "file")
        raise InputError(
            f"the {has} has a few-spikes neuron at {differing[0]!r} and the {lacks} has none; "
            "build the network as it was saved, with crest.convert if that was used"
        )
    for name, saved in neurons.items():
        if own[name].remembering() != saved.remembering():
            raise InputError(
                f"the file's neuron at {name!r} {saved.remembering()}, and the network's "
                f"{own[name].remembering()}; build it, or convert it, with the decay, memory and "
                "merge_steps that it was saved with"
            )
    for name, saved in neurons.items():
        neuron: Any = network.get_submodule(name)
        neuron.steps = saved.steps
        if saved.output:
            neuron.become_readout()
        neuron.output = saved.output
        if not math.isclose(neuron.alpha, saved.alpha):
            neuron.alpha = saved.alpha


def _settings_of(neuron: FSN) -> Neuron:
    settings = Neuron(steps=neuron.steps, alpha=neuron.alpha, output=neuron.output)
    if isinstance(neuron, Remembering) and neuron.remembers:
        settings.memory = "counting" if neuron.counts else "graded"
        settings.merge_steps = neuron.merge_steps
    return settings


def _upgraded(description: dict[str, Any]) -> dict[str, Any]:
    """In today's format. Raises if it is newer."""
    version, checksum = description["format_version"], description.pop(_OWN_CHECKSUM, None)
    if version > FORMAT_VERSION:
        raise InputError(f"it has format {version}; upgrade crest_plugin to open it")
    description["is_as_saved"] = checksum in (None, _checksum_of(description))
    return _from_format_1(description) if version == 1 else description


def _checksum_of(description: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(description, sort_keys=True).encode())


def _from_format_1(description: dict[str, Any]) -> dict[str, Any]:
    """Those were our own networks, on data that was read by the rules of the time."""
    task = task_of(description["network"]["name"])
    dataset = "".join(filter(str.isalnum, description["dataset"].lower()))
    added = {
        "task": task,
        "feeding": Feeding(channels_last=task != "segmentation"),
        "data": {"filter_labels": False} if dataset in ("gen1", "1mpx") else {},
        "validation_split": task != "classification",
        "orientation_is_known": dataset != "folder",
    }
    # N-CARS's crops start at 0, so a user's are to be moved there. Others' may not have.
    mestor = description["mestor"]
    if mestor and not mestor.get("sensor_size") and dataset != "ncars":
        added["mestor"] = mestor | {"trim": False}
    return description | added
