"""Counting whatever else a model computes, by the ATen operations that it runs."""

import re
from typing import Any

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_MOVES = re.compile(
    r"cat|stack|clone|copy|to_copy|unsafe_\w+|index(_select|_put)?|gather|embedding|repeat\w*|flip"
    r"|roll|\w*pad(\dd|_nd)|\w+shuffle|upsample_nearest\w+|local_scalar_dense|fill|zero|arange"
    r"|(new_)?(empty|zeros|ones|full|randn?)\w*|scalar_tensor|(un)?squeeze|t|transpose"
)
_ADDITIONS = re.compile(
    r"(index_)?add|r?sub|neg|abs|sum|mean|cumsum|(a|arg)?(max|min)(imum)?|clamp\w*|\w*pool\w*|[gl][te]|eq|ne"
)


class DenseOperations(TorchDispatchMode):
    """Counts the operations run inside a ``with`` block. Moving data is free."""

    def __init__(self) -> None:
        super().__init__()
        self.macs = self.additions = self.multiplications = 0

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__.strip("_")
        if func.is_view or _MOVES.fullmatch(name):
            return result
        if macs := _macs(name, args, result):
            self.macs += macs
            return result
        tensors = [leaf for leaf in tree_leaves((args, result)) if isinstance(leaf, Tensor)]
        elements = max((tensor.numel() for tensor in tensors), default=0)
        if _ADDITIONS.fullmatch(name):
            self.additions += elements
        else:
            self.multiplications += elements
        return result


def _macs(name: str, args: tuple[Any, ...], result: Any) -> int:
    """Multiply-accumulates of the products inside einsum, attention and recurrent layers."""
    if name in ("mm", "bmm", "mv", "dot"):
        return result.numel() * args[0].shape[-1]
    if name in ("addmm", "baddbmm", "addmv"):
        return result.numel() * args[1].shape[-1]
    if name.startswith("scaled_dot_product"):
        query, key, value = args[:3]
        return query[..., 0].numel() * key.shape[-2] * (query.shape[-1] + value.shape[-1])
    if name == "mkldnn_rnn_layer":
        return args[0][..., 0].numel() * (args[1].numel() + args[2].numel())
    return 0
