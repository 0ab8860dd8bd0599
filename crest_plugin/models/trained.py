"""A network together with all that is needed to use it."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from crest_plugin.errors import InputError
from crest_plugin.mestor.merging import MergeSteps
from crest_plugin.mestor.transform import MESTOR
from crest_plugin.models.feeding import Feeding, Forward, channels_last
from crest_plugin.models.origin import Origin
from crest_plugin.models.preprocessing import Preprocessing, Transform, composed, steps_of
from crest_plugin.torch_internals import MODULE_REGISTRIES

History = list[dict[str, float]]

_OWN = frozenset(
    {
        "task",
        "transform",
        "classes",
        "feeding",
        "is_connected",
        "prediction",
        "origin",
        "history",
        "resized",
        "frame_shape",
    }
)


class TrainedModel(nn.Module):
    """What ``fit`` and ``load`` return. It is called as its network is, and has its layers.

    ``save``, ``export``, ``evaluate`` and ``predict`` read these attributes when they are called,
    so a change to one of them counts.

    Attributes:
        network: The module itself. Any attribute that is not listed here is that module's.
        task: ``"classification"``, ``"detection"``, ``"segmentation"`` or a registered task.
        transform: Turns a sample's events into the network's input.
        classes: The name of each class, in the order of the scores.
        feeding: How the network takes a batch of frames.
        is_connected: False for a bare module, until that has been found out.
        prediction: How to slide over a recording: ``period`` in µs, and a task's own settings.
        origin: What it was trained on.
        history: Each epoch's figures, after ``fit``.
        resized: The layers of a user's own network that fine-tuning gave another size.

    Example:
        >>> model = crest.load("ncars")
        >>> frames = torch.from_numpy(model.transform(events))[None]
        >>> model.classes[model(frames).argmax()]
        'cars'
    """

    network: nn.Module

    def __init__(
        self, network: nn.Module, task: str, transform: Transform | None, classes: Sequence[str]
    ) -> None:
        super().__init__()
        vars(self).update(network=network, training=network.training, _classes=list(classes))
        self._share_layers()
        self.task = task
        self.transform = transform
        self.feeding = Feeding()
        self.is_connected = False
        self.prediction: dict[str, Any] = {}
        self.origin = Origin()
        self.history: History = []
        self.resized: list[str] = []

    @property
    def classes(self) -> list[str]:
        """The name of each class. Their number can change only with the last layer's."""
        return vars(self)["_classes"]

    @classes.setter
    def classes(self, names: Sequence[str]) -> None:
        widths = [len(weight) for weight in self.network.parameters() if weight.ndim > 1]
        if isinstance(names, str) or len(names) not in (len(self.classes), *widths[-1:]):
            raise InputError(f"the model needs {len(self.classes)} class names, not {names!r}")
        vars(self)["_classes"] = [str(name) for name in names]

    @property
    def transform(self) -> Transform | None:
        """What turns a sample's events into the network's input."""
        return vars(self)["_transform"]

    @transform.setter
    def transform(self, transform: Transform | None) -> None:
        vars(self).update(_transform=transform, _frame_shape=None)

    @property
    def frame_shape(self) -> tuple[int, ...] | None:
        """The shape of one sample's frame, if that is known."""
        mestor = self.transform
        if isinstance(mestor, MESTOR) and mestor.shape:
            return mestor.shape
        return vars(self)["_frame_shape"]

    @frame_shape.setter
    def frame_shape(self, shape: tuple[int, ...] | None) -> None:
        vars(self)["_frame_shape"] = shape

    @property
    def preprocessing(self) -> Preprocessing:
        """The transform, as a function that always gives a float32 frame."""
        return Preprocessing(self.transform, self.frame_shape)

    @property
    def sensor_size(self) -> tuple[int, int] | None:
        """The width and height that recordings must have, or None for crops of any size."""
        steps = steps_of(self.transform)
        size = getattr(steps[0], "sensor_size", None) if steps else None
        size = size or self.prediction.get("sensor_size")
        return (size[0], size[1]) if size else None

    @property
    def is_exported(self) -> bool:
        """Whether ONNX Runtime runs the network."""
        return getattr(self.network, "is_exported", False)

    def rewrapped(self) -> "TrainedModel":
        """The same network, with attributes that can be changed without changing these."""
        other = copy(self)
        vars(other).update(prediction=dict(self.prediction), _classes=list(self.classes))
        return other

    def merge_frames(self, steps: int) -> None:
        """Feed the network the mean of each ``steps`` frames, for neurons that merge as many."""
        feeding, shape = self.feeding, self.frame_shape
        if feeding.repeats:
            self.feeding = replace(feeding, repeats=math.ceil(feeding.repeats / steps))
        elif self.transform and shape and len(shape) > 1 and self.is_connected:
            self.transform = composed([*steps_of(self.transform), MergeSteps(steps)])
            self.frame_shape = (math.ceil(shape[0] / steps), *shape[1:])

    def forward(self, *inputs: Any, **options: Any) -> Any:
        """The network's own output, for input as the network takes it."""
        return self.network(*inputs, **options)

    def outputs(self, frames: Tensor, forward: Forward | None = None) -> Tensor:
        """One output for each of ``frames`` ``[B, ...]``, from rest: counts of spikes, or means."""
        return self.feeding(self.network, frames, forward)

    def fastest_layout(self) -> AbstractContextManager[None]:
        """A block in which the weights lie in memory as the frames do."""
        return channels_last(self.network) if self.feeding.channels_last else nullcontext()

    def train(self, mode: bool = True) -> "TrainedModel":
        self.network.train(mode)
        vars(self)["training"] = mode
        return self

    def named_modules(self, *args: Any, **options: Any) -> Any:
        return self.network.named_modules(*args, **options)

    def get_submodule(self, target: str) -> nn.Module:
        """The network's, which may have a layer called ``network`` or ``transform`` itself."""
        return self.network.get_submodule(target)

    def set_submodule(self, *args: Any, **options: Any) -> None:
        self.network.set_submodule(*args, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "network" not in vars(self):  # as while it is unpickled
            raise AttributeError(name)
        return getattr(self.network, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _OWN or name.startswith("_") or name in vars(self):
            object.__setattr__(self, name, value)
            if name == "network":
                self._share_layers()
        else:
            setattr(self.network, name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._share_layers()

    def __getitem__(self, index: Any) -> Any:
        return self.network[index]  # type: ignore[index]

    def _share_layers(self) -> None:
        """Have the same layers as the network, under the same names."""
        vars(self).update({name: getattr(self.network, name) for name in MODULE_REGISTRIES})
