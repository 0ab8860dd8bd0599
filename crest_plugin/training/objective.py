"""What the training loop needs from a task."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

DRAWS = 14  # random numbers for each sample of a batch


class Pick(NamedTuple):
    """A batch's samples ``[B]``, and for each a seed ``[B]`` and draws ``[B, DRAWS]`` in [0, 1).

    Those are augmentation's only source of chance, which is why a run can be resumed exactly.
    """

    indices: np.ndarray
    seeds: np.ndarray
    draws: np.ndarray

    @classmethod
    def of(cls, indices: np.ndarray) -> "Pick":
        """For samples that are not augmented."""
        return cls(indices, np.zeros(len(indices), np.int64), np.zeros((len(indices), DRAWS)))


class Samples:
    """Makes batches. It may be sent to loader workers, so it should not hold the network."""

    def __len__(self) -> int:
        raise NotImplementedError

    def batch(self, pick: Pick) -> Any:
        """Tensors, or lists or tuples of them. The loop moves them to the network's device."""
        raise NotImplementedError

    def settle(self, device: torch.device) -> bool:
        """Get ready for many epochs on ``device``, and say if batches need loader workers."""
        return False


@dataclass(frozen=True)
class Objective:
    """The training samples, and the ``loss`` of a batch of them.

    ``loss`` also gets the network's forward pass, which may be compiled or a CUDA graph.
    ``is_static`` promises input of one shape and a network that a graph can capture.
    """

    samples: Samples
    loss: Callable[[Any, Callable[..., Any]], Tensor]
    is_static: bool = False


@dataclass(frozen=True)
class Scoring:
    """Samples to score, ``batch_size`` at a time.

    ``results`` takes a batch and a function from the network's input to its output, and gives one
    picklable result a sample. ``scores`` turns all of them, in order, into figures by name.
    """

    samples: Samples
    results: Callable[[Any, Callable[[Tensor], Tensor]], list[Any]]
    scores: Callable[[list[Any]], dict[str, Any]]
    batch_size: int = 1
