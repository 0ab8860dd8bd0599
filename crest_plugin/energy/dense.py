"""Counting whatever else a model computes, by the ATen operations that it runs."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_MOVES = re.compile(
    r"cat|stack|clone|copy|unsafe_\w+|index(_select|_put|_fill)?|gather|embedding"
    r"|repeat\w*|flip|roll|\w*pad(\dd|_nd)|\w+shuffle|upsample_nearest\w+|local_scalar_dense|fill"
    r"|zero|arange|(new_)?(empty|zeros|ones|full|randn?)\w*|scalar_tensor|(un)?squeeze|t|transpose"
    r"|resize\w*|set|as_strided|\w+_copy|eye"
    r"|assert_\w+|rot90|detach|tri[lu]_indices|\w+_window|is_\w+|record_stream"
)
_ADDITIONS = re.compile(
    r"(index_)?add|r?sub|neg|abs|sum|mean|cumsum|(a|arg)?(max|min)(imum)?|clamp\w*|\w*pool\w*"
    r"|[gl][te]|eq|ne"
)
# Beside those that torch tags as pointwise, these do about as much work as they have elements.
_ONE_AN_ELEMENT = re.compile(
    r"\w*softmax|\w*(batch|layer|group|rms|vector)_norm\w*|norm|weight_norm\w*|(var|std)(_mean)?"
    r"|all|any|aminmax|equal|(cum)?prod|cum(max|min)|logsumexp|nansum|count_nonzero|nonzero"
    r"|sort|topk|\w*median|kthvalue|unique\w*|bincount|histc|bucketize|searchsorted|isin"
    r"|upsample_\w+|grid_sampler_\dd|im2col|col2im|\w*scatter\w*|masked_\w+|index_reduce|take|put"
    r"|tri[lu]|diag\w*|trace|linspace|bernoulli|normal|uniform|poisson|exponential|multinomial"
    r"|\w*dropout|embedding_bag\w*|floor_divide|where|complex|polar|\w*loss\w*|fake_quantize\w+"
    r"|\w*elu\w*|glu|hard\w+|\w*shrink|softplus|threshold|log_sigmoid\w*|mish|silu"
    r"|thnn_fused_\w+_cell|nested_\w+|allclose|mode|logcumsumexp|binary_cross_entropy\w*"
    r"|affine_grid_generator|binomial"
)
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_RECURRENT_WEIGHTS: dict[str, Any] = {
    "mkldnn_rnn_layer": slice(1, 3),
    "cudnn_rnn": 1,
    "miopen_rnn": 1,
}


@dataclass
class DenseWork:
    """Operations that were not caused by spikes."""

    macs: int = 0
    additions: int = 0
    multiplications: int = 0
    uncountable: str | None = None  # the name of an operation whose work is unknown
    imports_array: bool = False  # a tensor was made from a NumPy array or a list


class DenseOperations(TorchDispatchMode):
    """Counts the operations run inside a ``with`` block. Moving data is free."""

    counts_operations = True  # so ``uncounted`` sets it aside

    def __init__(self) -> None:
        super().__init__()
        self._work: DenseWork | None = None

    def take(self) -> DenseWork | None:
        """The work since the last call, if there was any."""
        work, self._work = self._work, None
        return work

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        with torch._C.DisableTorchFunction():  # or the meter would take this for a new call
            if _is_composite(func):
                with self:  # torch takes these apart before they get here, except in inference mode
                    return func._op_dk(_COMPOSITE, *args, **(kwargs or {}))
            result = func(*args, **(kwargs or {}))
            self._count(func, args, result)
        return result

    def _count(self, func: Any, args: tuple[Any, ...], result: Any) -> None:
        name = func.overloadpacket.__name__.strip("_")
        is_aten = func.namespace == "aten"
        imports_array = name == "lift_fresh" and result.numel() > 1
        if is_aten and (func.is_view or _MOVES.fullmatch(name)) and not imports_array:
            return
        tensors = [leaf for leaf in tree_leaves((args, result)) if isinstance(leaf, Tensor)]
        elements = max((tensor.numel() for tensor in tensors), default=0)
        if not elements:
            return
        self._work = work = self._work or DenseWork()
        if imports_array:
            work.imports_array = True
        elif not is_aten:
            work.uncountable = func.name()
        elif (macs := _macs(name, args, result)) is not None:
            work.macs += macs
        elif _ADDITIONS.fullmatch(name):
            work.additions += elements
        elif torch.Tag.pointwise in func.tags or _ONE_AN_ELEMENT.fullmatch(name):
            work.multiplications += elements
        else:
            work.uncountable = func.name()


@cache
def _is_composite(func: Any) -> bool:
    # func.has_kernel_for_dispatch_key also counts kernels written in Python, which _op_dk lacks.
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    return func.namespace == "aten" and has_kernel(func.name(), _COMPOSITE)


def _macs(name: str, args: tuple[Any, ...], result: Any) -> int | None:
    """Multiply-accumulates of a product, as inside einsum, attention and recurrent layers."""
    if name in ("mm", "bmm", "mv", "dot"):
        return result.numel() * args[0].shape[-1]
    if name in ("addmm", "baddbmm", "addmv"):
        return result.numel() * args[1].shape[-1]
    if name == "convolution":
        is_transposed = args[6]
        return (args[0] if is_transposed else result).numel() * args[1][0].numel()
    if name.startswith("scaled_dot_product"):
        query, key, value = args[:3]
        return query[..., 0].numel() * key.shape[-2] * (query.shape[-1] + value.shape[-1])
    if name in _RECURRENT_WEIGHTS:
        weights = args[_RECURRENT_WEIGHTS[name]]
        return args[0][..., 0].numel() * sum(w.numel() for w in weights if w.ndim == 2)
    return None
