"""What a task is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor, nn

from crest_plugin.checks import called
from crest_plugin.errors import InputError
from crest_plugin.mestor.transform import MESTOR
from crest_plugin.models.preprocessing import Transform
from crest_plugin.models.trained import TrainedModel
from crest_plugin.readers.recording import Recording
from crest_plugin.tasks.row_files import TABLES
from crest_plugin.tasks.wiring import folded_channels, wire
from crest_plugin.training.objective import Objective, Scoring
from crest_plugin.training.recipe import Recipe

if TYPE_CHECKING:  # data sets import Tonic, which loading a model does not need
    from crest_plugin.datasets.events import EventDataset
    from crest_plugin.datasets.foreign import AnyDataset


class Subset(NamedTuple):
    """The samples ``rows`` of a data set."""

    dataset: "EventDataset"
    rows: np.ndarray


class OutputFile(NamedTuple):
    """A file that prediction writes: its name in an ``--out`` folder, if any, and its endings."""

    name: str | None
    endings: tuple[str, ...]


@dataclass(frozen=True)
class Request:
    """The least confidence, the µs between predictions, and further files to write by option."""

    confidence: float | None = None
    period: int | None = None
    files: dict[str, Path] = field(default_factory=dict)


class Task:
    """Says what its labels, loss, scores and predictions are. It keeps no state.

    A subclass needs ``name``, ``recognises``, ``objective`` and ``scoring``; for ``predict`` also
    ``row_dtype`` and ``predict``. The rest suits a network that gives one vector for each frame.

    Attributes:
        name: As model files and ``fit(task=...)`` name it.
        networks: ``create_model``'s, by name.
        settings: Of the recipe's keys that only some tasks use, those that this one does.
        main_score: The score that a comparison tunes and ranks by. Higher is better.
        score_options: Which of ``evaluate``'s ``protocol`` and ``draw`` it has.
        output_rank: The number of axes in one sample's output.
        keeps_pixel_scale: On another sensor, a resized frame grows with it.
        row_dtype: Of ``predict``'s rows.
        files: What ``crest predict`` can write, by option.
    """

    name: ClassVar[str]
    networks: ClassVar[Mapping[str, Callable[..., nn.Module]]] = {}
    settings: ClassVar[tuple[str, ...]] = ("mestor",)
    main_score: ClassVar[str] = "accuracy"
    score_options: ClassVar[tuple[str, ...]] = ()
    output_rank: ClassVar[int] = 1
    keeps_pixel_scale: ClassVar[bool] = False
    row_dtype: ClassVar[np.dtype] = np.dtype([("t", "<i8")])
    files: ClassVar[Mapping[str, OutputFile]] = {"out": OutputFile("rows.csv", TABLES)}

    def recognises(self, events: Any, label: Any) -> bool:
        """Whether a data set with this sample is for this task."""
        raise NotImplementedError

    def adopt(self, dataset: "AnyDataset") -> "EventDataset":
        """Anyone's data set of ``(events, label)``, as one of ours."""
        from crest_plugin.datasets.foreign import Foreign

        return Foreign(dataset)

    def strata(self, dataset: "EventDataset") -> Sequence[int]:
        """Each sample's group. Validation holds out the same share of every group."""
        return [0] * len(dataset)

    def transform_for(self, recipe: Recipe, dataset: "EventDataset") -> Transform:
        """The transform of a recipe that names no other."""
        settings = dict(recipe.mestor)
        if "sensor_size" not in settings:
            settings["sensor_size"] = dataset.sensor_size
        elif settings["sensor_size"] == "own":  # TOML has no None
            settings["sensor_size"] = None
        return called(MESTOR, "the recipe's [mestor]", **settings)

    def network_options(
        self, options: dict[str, Any], model: TrainedModel, dataset: "EventDataset"
    ) -> dict[str, Any]:
        """What the data decides of a named network's arguments. ``model`` has no network yet."""
        decided = {"num_classes": len(model.classes)}
        if len(shape := model.frame_shape or ()) in (3, 4):
            has_decay = bool(options.get("decay"))
            decided["in_channels"] = shape[-3] if has_decay else folded_channels(shape)
        return decided

    def head_width(self, classes: int) -> int | None:
        """The outputs of a user's last layer for so many classes, if they depend on them."""
        return None

    def study(self, model: TrainedModel, recipe: Recipe, dataset: "EventDataset") -> None:
        """Note in the model, which has no network yet, the shape and length of the samples."""
        from crest_plugin.tasks.survey import survey

        survey(model, dataset)

    def connect(self, model: TrainedModel, recipe: Recipe, dataset: "EventDataset") -> None:
        """Find out how the model's network takes its input, and refuse one that does not fit."""
        wire(model, recipe, dataset.events(0), self.output_rank)

    def assume(self, model: TrainedModel, events: np.ndarray) -> None:
        """Do as ``study`` and ``connect`` for a bare module, from the start of one recording."""
        model.frame_shape = model.preprocessing(events).shape
        wire(model, Recipe(), events, self.output_rank)

    def refuse_bare(self, model: TrainedModel) -> None:
        """Raise ``InputError`` if a bare module lacks what only training can decide."""

    def check(self, model: TrainedModel) -> None:
        """Raise ``InputError`` if a model from a file lacks what prediction needs."""

    def output(self, model: TrainedModel, inputs: Tensor) -> Tensor:
        """The output for the input that ``scoring`` makes."""
        return model.outputs(inputs)

    def objective(
        self, model: TrainedModel, subset: Subset, recipe: Recipe, transform: Transform | None
    ) -> Objective:
        """What to train on. ``transform`` is the model's with any augmentation still in it."""
        raise NotImplementedError

    def scoring(self, model: TrainedModel, subset: Subset, **options: Any) -> Scoring:
        """How ``evaluate`` scores."""
        raise NotImplementedError

    def validation(self, model: TrainedModel, subset: Subset, recipe: Recipe) -> Scoring:
        """How each epoch is scored. The history keeps the figures that are floats."""
        return self.scoring(model, subset)

    def conclude(self, model: TrainedModel) -> None:
        """Note in the trained model whatever its history chose on validation data."""

    def window(self, model: TrainedModel) -> int | None:
        """The µs that the model sees at once, against which a table's time unit is checked."""
        return model.prediction.get("period")

    def predict(
        self,
        model: TrainedModel,
        recording: Recording,
        request: Request,
        write: Callable[[np.ndarray], object],
    ) -> str:
        """Pass rows to ``write`` as they come, and say in a line what was found."""
        raise InputError(f"a model for {self.name} cannot predict on a recording")
