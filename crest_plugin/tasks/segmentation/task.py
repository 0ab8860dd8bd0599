"""Per-event segmentation as a task."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from crest_plugin.checks import called, whole_number
from crest_plugin.errors import InputError
from crest_plugin.inspection.inputs import device_of, evaluating
from crest_plugin.models.feeding import Feeding
from crest_plugin.models.preprocessing import Transform, is_events, mestor_in, steps_of
from crest_plugin.models.trained import TrainedModel
from crest_plugin.readers.box_arrays import WINDOW
from crest_plugin.tasks.frames import Frames
from crest_plugin.tasks.row_files import TABLES
from crest_plugin.tasks.segmentation import objective, prediction, scores
from crest_plugin.tasks.segmentation.augment import LabelledAugmentation
from crest_plugin.tasks.segmentation.features import SCENE, EventFeatures
from crest_plugin.tasks.segmentation.logits import output_of, works_on_rows
from crest_plugin.tasks.segmentation.network import Perceptron, Segmenter, SpSegNet, segmenter
from crest_plugin.tasks.task import OutputFile, Task
from crest_plugin.tasks.wiring import wire
from crest_plugin.training.recipe import Recipe, settings_of

if TYPE_CHECKING:
    from crest_plugin.datasets.events import EventDataset
    from crest_plugin.datasets.foreign import AnyDataset

_TRIED_EVENTS, _TRIED_RECORDINGS = 64, 32


class Segmentation(Task):
    """A label is one number for each event: its target's id, or 0 for background.

    The network gives a logit for each row of ``EventFeatures``, or with any other transform a map
    of logits ``[B, 1, h, w]`` for each frame.
    """

    name = "segmentation"
    networks = {
        "ev-spsegnet": partial(segmenter, SpSegNet),
        "perceptron": partial(segmenter, Perceptron),
    }
    settings = ("features", "loss", "validation_samples", *settings_of(LabelledAugmentation))
    main_score = "iou"
    output_rank = 3
    keeps_pixel_scale = True
    row_dtype = prediction.LABELLED_DTYPE
    files = {
        "out": OutputFile("events.npy", TABLES),
        "boxes": OutputFile("boxes.npy", TABLES),
        "draw": OutputFile("trajectories.png", (".png", ".pdf", ".svg")),
    }

    output = staticmethod(output_of)
    objective = staticmethod(objective.objective)
    scoring = staticmethod(scores.scoring)  # type: ignore[assignment]
    predict = staticmethod(prediction.predict)

    def recognises(self, events: Any, label: Any) -> bool:
        array = np.asarray(label)
        is_one_each = is_events(events) and array.shape == (len(events),)
        return is_one_each and array.dtype.kind in "iubf"

    def adopt(self, dataset: "AnyDataset") -> "EventDataset":
        from crest_plugin.datasets.foreign import ForeignSegments

        return ForeignSegments(dataset)

    def transform_for(self, recipe: Recipe, dataset: "EventDataset") -> Transform:
        settings = {"sensor_size": dataset.sensor_size, **recipe.features}
        return called(EventFeatures, "the recipe's [features]", **settings)

    def study(self, model: TrainedModel, recipe: Recipe, dataset: "EventDataset") -> None:
        from crest_plugin.datasets.splits import evenly
        from crest_plugin.tasks.survey import note_frames

        if works_on_rows(model):
            rows = evenly(np.arange(len(dataset)), _TRIED_RECORDINGS)
            spans = [int(np.ptp(t)) + 1 for row in rows if len(t := dataset.events(row)["t"])]
            model.prediction["duration"] = min(max(spans, default=SCENE), SCENE)
        elif any(isinstance(step, EventFeatures) for step in steps_of(model.transform)):
            raise InputError(
                "EventFeatures must be the only step, so that labels keep their events"
            )
        else:
            mestor = mestor_in(model.transform)
            period = model.prediction["period"] = int((mestor and mestor.duration) or WINDOW)
            note_frames(model, _FirstPeriods(model, dataset, period))
            if not model.sensor_size:
                raise InputError("a segmenter's transform needs one sensor_size for all samples")

    def network_options(
        self, options: dict[str, Any], model: TrainedModel, dataset: "EventDataset"
    ) -> dict[str, Any]:
        if isinstance(model.transform, EventFeatures):
            return {"in_channels": model.transform.n_channels}
        if options["name"] in self.networks:
            raise InputError(
                f"{options['name']} takes EventFeatures, not frames; omit the transform"
            )
        return {}

    def connect(self, model: TrainedModel, recipe: Recipe, dataset: "EventDataset") -> None:
        row = int(np.argmax([len(labels) for labels in dataset.targets]))
        if works_on_rows(model):
            self.assume(model, dataset.events(row))
        else:
            events, _ = _FirstPeriods(model, dataset, model.prediction["period"]).window(row)
            wire(model, recipe, events, self.output_rank)

    def assume(self, model: TrainedModel, events: np.ndarray) -> None:
        if not isinstance(model.transform, EventFeatures):
            raise InputError(
                "a segmenter that is not from fit needs EventFeatures as its transform"
            )
        model.feeding = Feeding(resets=not isinstance(model.network, Segmenter))
        features = model.transform(events[:_TRIED_EVENTS])
        rows, failure = torch.from_numpy(features).to(device_of(model)), None
        for takes_coordinates in (True,) if isinstance(model.network, Segmenter) else (False, True):
            model.prediction["takes_coordinates"] = takes_coordinates
            try:
                with evaluating(model), torch.no_grad():
                    output_of(model, rows)
            except Exception as error:  # a wrong shape may raise anything in someone's network
                failure = error
            else:
                return
        raise InputError(
            f"the network takes neither features [N, {model.transform.n_channels}] nor rows of "
            f"four coordinates and those ({failure}); change its first or last layer"
        ) from failure

    def window(self, model: TrainedModel) -> int | None:
        if works_on_rows(model):
            return model.prediction.get("duration", SCENE)
        return super().window(model)

    def check(self, model: TrainedModel) -> None:
        if len(model.classes) != 2:
            raise InputError(f"a segmenter has two classes, not {len(model.classes)}")
        if not works_on_rows(model):
            whole_number("a segmenter's period", model.prediction.get("period"))


class _FirstPeriods(Frames):
    """The frame of each recording's start, to learn the frames' shape from."""

    def __init__(self, model: TrainedModel, dataset: "EventDataset", period: int) -> None:
        super().__init__(dataset, np.arange(len(dataset)), model.preprocessing)
        self.period = period

    def window(self, row: int) -> tuple[np.ndarray, None]:
        events = self.dataset.events(row)
        return events[events["t"] - events["t"][:1] < self.period], None
