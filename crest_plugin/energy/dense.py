"""Counting whatever else a model computes, by the ATen operations that it runs."""

import re
from dataclasses import dataclass
from fnmatch import translate
from typing import Any

import torch

from crest_plugin.inspection.graph import tensors_in
from crest_plugin.torch_internals import (
    DisableTorchFunction,
    TorchDispatchMode,
    is_composite,
    run_composite,
)


def _any_of(names: str) -> re.Pattern[str]:
    """Matches each of the names, in which * stands for anything and ? for one character."""
    return re.compile("|".join(map(translate, names.split())))


_MOVES = _any_of(
    "cat stack clone copy *_copy unsafe_* index index_select index_put index_fill gather embedding "
    "repeat* flip roll rot90 *pad?d *pad_nd *shuffle upsample_nearest* local_scalar_dense fill "
    "zero arange empty* zeros* ones* full* rand* new_empty* new_zeros* new_ones new_full eye "
    "scalar_tensor squeeze unsqueeze t transpose resize* set as_strided assert_* detach "
    "tril_indices triu_indices *_window is_* record_stream"
)
_ADDITIONS = _any_of(
    "add index_add sub rsub neg abs sum mean cumsum max min amax amin argmax argmin maximum "
    "minimum clamp* *pool* gt ge lt le eq ne"
)
# Beside those that torch tags as pointwise, these do about as much work as they have elements.
_ONE_AN_ELEMENT = _any_of(
    "*softmax *batch_norm* *layer_norm* *group_norm* *rms_norm* *vector_norm* norm weight_norm* "
    "var std var_mean std_mean all any aminmax equal prod cumprod cummax cummin logsumexp nansum "
    "count_nonzero nonzero sort topk *median kthvalue unique* bincount histc bucketize isin "
    "searchsorted upsample_* grid_sampler_?d im2col col2im *scatter* masked_* index_reduce take "
    "put tril triu diag* trace linspace bernoulli normal uniform poisson exponential multinomial "
    "*dropout embedding_bag* floor_divide where complex polar *loss* fake_quantize* *elu* glu "
    "hard* *shrink softplus threshold log_sigmoid* mish silu thnn_fused_*_cell nested_* allclose "
    "mode logcumsumexp binary_cross_entropy* affine_grid_generator binomial"
)
# Where a recurrent layer's weights are among its arguments.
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
        with DisableTorchFunction():  # or the meter would take this for a new call
            if is_composite(func):
                with self:  # torch takes these apart before they get here, except in inference mode
                    return run_composite(func, *args, **(kwargs or {}))
            result = func(*args, **(kwargs or {}))
            self._count(func, args, result)
        return result

    def _count(self, func: Any, args: tuple[Any, ...], result: Any) -> None:
        name = func.overloadpacket.__name__.strip("_")
        is_aten = func.namespace == "aten"
        imports_array = name == "lift_fresh" and result.numel() > 1
        if is_aten and (func.is_view or _MOVES.fullmatch(name)) and not imports_array:
            return
        elements = max((tensor.numel() for tensor in tensors_in((args, result))), default=0)
        if not elements:
            return
        self._work = work = self._work or DenseWork()
        if imports_array:
            work.imports_array = True
        elif not is_aten:
            work.uncountable = func.name()
        elif (macs := macs_of(name, args, result)) is not None:
            work.macs += macs
        elif _ADDITIONS.fullmatch(name):
            work.additions += elements
        elif torch.Tag.pointwise in func.tags or _ONE_AN_ELEMENT.fullmatch(name):
            work.multiplications += elements
        else:
            work.uncountable = func.name()


def macs_of(name: str, args: tuple[Any, ...], result: Any) -> int | None:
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
