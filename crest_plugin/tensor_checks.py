"""Validation of tensors, with errors that name the argument."""

import torch
from torch import Tensor

from crest_plugin.errors import InputError
from crest_plugin.torch_internals import assert_on_device


def require(condition: Tensor, message: str) -> None:
    """Raise ``ValueError`` unless all of ``condition`` holds.

    A GPU is not waited for: it fails by a device-side assertion, as torch's own losses do.
    """
    if not condition.is_cpu or torch.compiler.is_compiling():
        assert_on_device(condition.all(), message)
    elif not condition.all():
        raise InputError(message)


def require_shape(name: str, tensor: Tensor, form: str, *shape: int | None) -> None:
    """Raise ``ValueError`` unless ``tensor`` has ``shape``, in which None is any size."""
    if not isinstance(tensor, Tensor):
        raise InputError(f"{name} must be a tensor {form}, not a {type(tensor).__name__}")
    sizes = zip(shape, tensor.shape, strict=False)
    if tensor.ndim != len(shape) or any(want is not None and want != got for want, got in sizes):
        raise InputError(f"{name} must have the shape {form}, not {list(tensor.shape)}")
