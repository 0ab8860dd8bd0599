"""The private parts of torch that the package needs. No other file reads any.

Torch may change them in any release, so ``tests/test_torch_internals.py`` checks each.
"""

import sys
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import batchnorm
from torch.utils import _python_dispatch, _pytree

BatchNorm = batchnorm._BatchNorm  # the base of all of them
MODULE_REGISTRIES = ("_modules", "_parameters", "_buffers", "_non_persistent_buffers_set")
LIBRARY_PATH = torch._C.__file__

tree_leaves = _pytree.tree_leaves
tree_map_only = _pytree.tree_map_only
assert_on_device = torch._assert_async

DisableTorchFunction = torch._C.DisableTorchFunction
DisableTorchFunctionSubclass = torch._C.DisableTorchFunctionSubclass
is_function_mode_on = torch._C._is_torch_function_mode_enabled
TorchDispatchMode = _python_dispatch.TorchDispatchMode
current_dispatch_mode = _python_dispatch._get_current_dispatch_mode
push_dispatch_mode = _python_dispatch._push_mode
pop_dispatch_mode = _python_dispatch._pop_mode
without_dispatch_mode = _python_dispatch._pop_mode_temporarily

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


def is_traced() -> bool:
    """Whether a compiler, a tracer, a dispatch mode or ``torch.func`` is watching."""
    return bool(
        torch.compiler.is_compiling()
        or torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
    )


def is_plain_memory(tensor: Tensor) -> bool:
    """Whether a kernel may read the tensor: its bytes are its values, and no tracer is watching."""
    return (
        not is_traced()
        and type(tensor) is Tensor
        and (tensor.is_cpu or tensor.is_cuda)
        and torch._C._has_storage(tensor)
        and not tensor.is_neg()
        and tensor.data_ptr() != 0
    )


def write_count(tensor: Tensor) -> int:
    """A number that every write to the tensor, or a view, raises. Inference tensors keep none."""
    return 0 if tensor.is_inference() else tensor._version


def is_view(tensor: Tensor) -> bool:
    """Whether autograd takes the tensor for a view of another."""
    return tensor._is_view()


def is_saving_watched() -> bool:
    """Whether hooks see what autograd saves, as a checkpoint's do."""
    if torch.compiler.is_compiling() or not torch.is_grad_enabled():
        return False
    return torch._C._autograd._top_saved_tensors_default_hooks(False) is not None


def is_in_autograd_function() -> bool:
    """Whether this runs in an ``autograd.Function``, as a reentrant checkpoint's first run does."""
    if torch.compiler.is_compiling() or torch.is_inference_mode_enabled():
        return False
    return not torch._C._is_fwd_grad_enabled()  # no_grad leaves forward-mode gradients on


def is_in_backward_pass() -> bool:
    """Whether this runs in a backward pass, as a checkpoint's second run does."""
    return not torch.compiler.is_compiling() and torch._C._current_graph_task_id() != -1


@cache
def is_composite(operator: Any) -> bool:
    """Whether ATen computes the operator from others, so that ``run_composite`` may be called."""
    # The public has_kernel_for_dispatch_key also counts kernels written in Python, such as
    # interpolation's. On those, run_composite is a segmentation fault.
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    return operator.namespace == "aten" and has_kernel(operator.name(), _COMPOSITE)


def run_composite(operator: Any, *args: Any, **kwargs: Any) -> Any:
    """Run the operators that this one is made of."""
    return operator._op_dk(_COMPOSITE, *args, **kwargs)


def is_compiler_loaded() -> bool:
    """Whether anything can have been compiled. Asking the compiler would take seconds."""
    return "torch._dynamo" in sys.modules


def not_compiled(module: nn.Module) -> nn.Module:
    """The module that ``torch.compile`` wrapped, or this one."""
    return dict(module.named_children()).get("_orig_mod", module)


def has_amx() -> bool:
    """Whether the CPU has the matrix units that make bfloat16 quick."""
    return torch.cpu._is_amx_tile_supported()


def has_forward_hooks(module: nn.Module) -> bool:
    """Whether a hook may change the module's output."""
    return bool(module._forward_hooks)


def unsaved_buffers(module: nn.Module) -> set[str]:
    """The names of the module's own buffers that its ``state_dict`` leaves out."""
    return module._non_persistent_buffers_set


def paddings(convolution: nn.Conv1d | nn.Conv2d | nn.Conv3d) -> tuple[list[int], list[int]]:
    """The padding before and after each axis, also where it was given as ``"same"``."""
    sizes = list(convolution._reversed_padding_repeated_twice)
    return sizes[-2::-2], sizes[::-2]
