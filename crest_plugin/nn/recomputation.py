"""Noticing ``torch.utils.checkpoint``, which runs layers a second time in the backward pass.

By then a ``with`` block of ours has usually ended. Torch has no public way to ask these questions.
"""

import torch


def is_saving_watched() -> bool:
    """Whether hooks see what autograd saves. A checkpoint's need the same from both runs."""
    if torch.compiler.is_compiling() or not torch.is_grad_enabled():
        return False
    return torch._C._autograd._top_saved_tensors_default_hooks(False) is not None


def is_reentrant_first_run() -> bool:
    """Whether this runs inside an ``autograd.Function``, as with ``use_reentrant=True``."""
    if torch.compiler.is_compiling() or torch.is_inference_mode_enabled():
        return False
    return not torch._C._is_fwd_grad_enabled()  # no_grad leaves forward-mode gradients on


def is_second_run() -> bool:
    """Whether this runs inside a backward pass."""
    return not torch.compiler.is_compiling() and torch._C._current_graph_task_id() != -1
