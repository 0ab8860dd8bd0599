"""Classification as a task."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from crest_plugin.backbones.table import BACKBONES
from crest_plugin.checks import whole_number
from crest_plugin.errors import InputError
from crest_plugin.models.preprocessing import mestor_in
from crest_plugin.models.trained import TrainedModel
from crest_plugin.tasks.augment_events import EventAugmentation
from crest_plugin.tasks.classes import numerals
from crest_plugin.tasks.classification import objective, prediction, scores
from crest_plugin.tasks.classification.augment import FrameAugmentation
from crest_plugin.tasks.classification.network import classifier
from crest_plugin.tasks.row_files import TABLES
from crest_plugin.tasks.task import OutputFile, Task
from crest_plugin.tasks.wiring import wire
from crest_plugin.training.recipe import Recipe, settings_of

if TYPE_CHECKING:
    from crest_plugin.datasets.events import EventDataset
    from crest_plugin.datasets.foreign import AnyDataset


class Classification(Task):
    """A label is a class's number, name or one-hot vector, and scores are ``[B, classes]``."""

    name = "classification"
    networks = {name: partial(classifier, name) for name in BACKBONES}
    settings = ("mestor", "label_smoothing", *settings_of(FrameAugmentation, EventAugmentation))
    score_options = ("draw",)
    row_dtype = prediction.VERDICT_DTYPE
    files = {"out": OutputFile("classes.csv", TABLES)}

    objective = staticmethod(objective.objective)
    scoring = staticmethod(scores.scoring)  # type: ignore[assignment]
    predict = staticmethod(prediction.predict)

    def recognises(self, events: Any, label: Any) -> bool:
        from crest_plugin.datasets.foreign import single_label

        array = np.asarray(single_label(label))
        is_whole = array.dtype.kind == "f" and not (array % 1).any()
        return array.size == 1 and (array.dtype.kind in "iubUS" or is_whole)

    def adopt(self, dataset: "AnyDataset") -> "EventDataset":
        from crest_plugin.datasets.foreign import ForeignClasses

        return ForeignClasses(dataset)

    def strata(self, dataset: "EventDataset") -> Sequence[int]:
        return dataset.targets

    def head_width(self, classes: int) -> int:
        return classes

    def connect(self, model: TrainedModel, recipe: Recipe, dataset: "EventDataset") -> None:
        _name_scores(model, wire(model, recipe, dataset.events(0), self.output_rank).shape[1])

    def assume(self, model: TrainedModel, events: np.ndarray) -> None:
        model.frame_shape = model.preprocessing(events).shape
        mestor = mestor_in(model.transform)
        model.prediction["period"] = mestor and mestor.duration and int(mestor.duration)
        _name_scores(model, wire(model, Recipe(), events, self.output_rank).shape[1])

    def check(self, model: TrainedModel) -> None:
        if model.prediction.get("period") is not None:
            whole_number("a classifier's period", model.prediction["period"])


def _name_scores(model: TrainedModel, count: int) -> None:
    if count < len(model.classes):
        raise InputError(
            f"the network gives {count} scores, and the data has {len(model.classes)} classes; "
            "widen its last layer"
        )
    model.classes.extend(numerals(count, start=len(model.classes)))
