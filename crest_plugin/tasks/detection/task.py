"""Detection as a task."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from crest_plugin.backbones.table import BACKBONES
from crest_plugin.checks import non_negative_number, whole_number
from crest_plugin.errors import InputError
from crest_plugin.mestor.transform import MESTOR
from crest_plugin.models.preprocessing import mestor_in
from crest_plugin.models.trained import TrainedModel
from crest_plugin.pictures.animation import ANIMATIONS
from crest_plugin.readers.box_arrays import BOX_DTYPE
from crest_plugin.tasks.detection import objective, prediction, scores
from crest_plugin.tasks.detection.anchors import PER_LEVEL, fit_anchors
from crest_plugin.tasks.detection.augment import BoxAugmentation
from crest_plugin.tasks.detection.network import Detector, detector
from crest_plugin.tasks.detection.priors import priors_of
from crest_plugin.tasks.detection.samples import Windows, frame_scale
from crest_plugin.tasks.row_files import TABLES
from crest_plugin.tasks.task import OutputFile, Subset, Task
from crest_plugin.tasks.wiring import wire
from crest_plugin.training.recipe import Recipe, settings_of

if TYPE_CHECKING:
    from crest_plugin.datasets.events import EventDataset
    from crest_plugin.datasets.foreign import AnyDataset

_CONFIDENCE_WITHOUT_VALIDATION = 0.25


class Detection(Task):
    """A label is boxes. A user's network gives one YOLO head, ``[B, 3·(5 + classes), h, w]``."""

    name = "detection"
    networks = {f"yolo-{name}": partial(detector, name) for name in BACKBONES}
    settings = (
        *("mestor", "loss", "validation_samples", "recall_weight", *settings_of(BoxAugmentation)),
        *("augment.drop", "augment.noise", "augment.swap_polarity"),  # those that move no box
    )
    main_score = "map"
    score_options = ("protocol",)
    output_rank = 3
    keeps_pixel_scale = True
    row_dtype = BOX_DTYPE
    files = {"out": OutputFile("boxes.npy", TABLES), "draw": OutputFile(None, ANIMATIONS)}

    objective = staticmethod(objective.objective)
    scoring = staticmethod(scores.scoring)  # type: ignore[assignment]
    validation = staticmethod(scores.validation)
    predict = staticmethod(prediction.predict)

    def recognises(self, events: Any, label: Any) -> bool:
        if isinstance(label, Mapping):
            return "boxes" in label
        return isinstance(label, np.ndarray) and set("xywh") <= set(label.dtype.names or ())

    def adopt(self, dataset: "AnyDataset") -> "EventDataset":
        from crest_plugin.datasets.foreign_boxes import ForeignBoxes

        return ForeignBoxes(dataset)

    def head_width(self, classes: int) -> int:
        return PER_LEVEL * (5 + classes)

    def study(self, model: TrainedModel, recipe: Recipe, dataset: "EventDataset") -> None:
        from crest_plugin.datasets.boxes import BoxDataset
        from crest_plugin.tasks.survey import note_frames

        assert isinstance(dataset, BoxDataset)
        _refuse_sequence(model)
        if isinstance(model.transform, MESTOR):
            if model.transform.sensor_size is None:
                raise InputError("a detector needs one mestor.sensor_size for all samples")
            duration = model.transform.duration or dataset.duration
            model.transform = replace(model.transform, duration=duration)
        else:
            model.prediction["duration"] = dataset.duration
        model.prediction |= {"period": dataset.period, "confidence": _CONFIDENCE_WITHOUT_VALIDATION}
        note_frames(
            model, Windows(model, Subset(dataset, np.arange(len(dataset))), model.transform)
        )

    def network_options(
        self, options: dict[str, Any], model: TrainedModel, dataset: "EventDataset"
    ) -> dict[str, Any]:
        decided = super().network_options(options, model, dataset)
        if "anchors" not in options and options["name"] in self.networks:
            from crest_plugin.tasks.networks import outline  # which imports the tasks

            levels = priors_of(outline(options | decided)).levels
            decided["anchors"] = _anchors(model, dataset, len(levels))
        return decided

    def connect(self, model: TrainedModel, recipe: Recipe, dataset: "EventDataset") -> None:
        windows = Windows(model, Subset(dataset, np.arange(1)), model.transform)
        events, end = windows.window(0)
        output = wire(model, recipe, events, self.output_rank, end)
        is_ours = isinstance(model.network, Detector)
        width = PER_LEVEL * output.shape[2] if is_ours else output.shape[1]
        if width != self.head_width(len(model.classes)):
            raise InputError(
                f"the network's head is {width} wide, and {len(model.classes)} classes need "
                f"3·(5 + {len(model.classes)}); change its last layer or num_classes"
            )
        if not is_ours:
            stride = _stride((model.frame_shape or ())[-2:], output.shape[2:])
            model.prediction.setdefault("anchors", _anchors(model, dataset, 1))
            model.prediction["stride"] = stride

    def assume(self, model: TrainedModel, events: np.ndarray) -> None:
        mestor = mestor_in(model.transform)
        if not (mestor and mestor.duration):
            raise InputError("a detector that is not from fit needs a MESTOR with a duration")
        period = int(mestor.duration)
        model.prediction |= {"period": period, "confidence": _CONFIDENCE_WITHOUT_VALIDATION}
        super().assume(model, events)

    def refuse_bare(self, model: TrainedModel) -> None:
        priors_of(model)
        _refuse_sequence(model)

    def check(self, model: TrainedModel) -> None:
        whole_number("a detector's period", model.prediction.get("period"))
        non_negative_number("a detector's confidence", model.prediction.get("confidence"))
        self.refuse_bare(model)

    def conclude(self, model: TrainedModel) -> None:
        if "val_confidence" in model.history[-1]:
            model.prediction["confidence"] = model.history[-1]["val_confidence"]


def _refuse_sequence(model: TrainedModel) -> None:
    if (mestor := mestor_in(model.transform)) and mestor.slicing:
        raise InputError("a detector takes one MESTOR frame; omit n_frames and time_window")


def _anchors(model: TrainedModel, dataset: "EventDataset", levels: int) -> list[list[float]]:
    boxes = np.concatenate(dataset.targets)
    if not len(boxes):
        raise InputError(f"{dataset.location_on_system or 'the data'} has no boxes to train on")
    sizes = np.column_stack([boxes["w"], boxes["h"]]) * frame_scale(model)
    return fit_anchors(sizes, PER_LEVEL * levels)


def _stride(frame_size: tuple[int, ...], cells: tuple[int, ...]) -> int:
    """A frame's pixels to one of the output's cells."""
    strides = [
        stride
        for stride in range(1, max(frame_size) + 1)
        if tuple(-(-side // stride) for side in frame_size) == tuple(cells)
    ]
    if not strides:
        raise InputError(
            f"a frame of {list(frame_size)} gives {list(cells)} cells, which is no stride's "
            "⌈side / stride⌉; pad the convolutions, and pool with ceil_mode=True"
        )
    return max(strides, key=lambda stride: stride & -stride)  # the roundest, such as 16 over 17
