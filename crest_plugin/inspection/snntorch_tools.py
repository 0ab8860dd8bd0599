"""Keeping ``snntorch.functional`` right on values that are not one binary spike a step.

Its tools get a bare tensor, and take each step for one spike or none. So such values are marked,
and the mark notices when one of those tools reads them. Nothing of snnTorch's is replaced.
"""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from crest_plugin.errors import InputError
from crest_plugin.inspection.snntorch_internals import Tool, running_tool
from crest_plugin.nn import synapse
from crest_plugin.torch_internals import DisableTorchFunctionSubclass, is_traced, tree_map_only

Kind = Literal["counts", "levels", "potentials"]

# What lies between a neuron and a tool. Any other operation gives a plain tensor.
_KEEP_THE_MARK = frozenset(
    "stack cat unsqueeze squeeze __getitem__ transpose contiguous clone detach to cpu cuda float "
    "double".split()
)
_AS_PLAIN_TENSOR = frozenset({"__deepcopy__", "__reduce_ex__", "__repr__", "__format__"})
_COUNTING = frozenset({"ce_count_loss", "mse_count_loss", "l1_rate_sparsity"})
_TIMING = frozenset(
    {"accuracy_temporal", "ce_temporal_loss", "mse_temporal_loss", "SpikeTime", "STDPLearner"}
)


class FewSpikeOutput(Tensor):
    """A ``FewSpike``'s ``spk``, or a record ``[T, ...]`` of them.

    Attributes:
        kind: Counts of ``Leaky``'s spikes, a graded neuron's levels, or a readout's potentials.
        merged: The steps of ``Leaky`` that one step stands for.
        sender: The neuron, if it wants to learn that a layer reads its output.
    """

    kind: Kind = "levels"
    merged = 1
    sender: nn.Module | None = None

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if not {cls, Tensor}.issuperset(types):  # another subclass, with its own rules
            args, kwargs = tree_map_only(cls, _unmarked, (args, kwargs))
            return func(*args, **kwargs)
        with DisableTorchFunctionSubclass():
            if torch.compiler.is_compiling():
                return func(*args, **kwargs)
            if name in _AS_PLAIN_TENSOR:
                return func(_unmarked(args[0]), *args[1:], **kwargs)
            if name in synapse.NAMES and args and (sender := getattr(args[0], "sender", None)):
                vars(sender)["feeds_a_layer"] = True
            if tool := running_tool():
                args, kwargs = tree_map_only(cls, lambda x: _as_read_by(tool, x), (args, kwargs))
            result = func(*args, **kwargs)
            if name not in _KEEP_THE_MARK or not args:
                return result
            first = args[0][0] if isinstance(args[0], list | tuple) else args[0]
            return marked(result, first.kind, first.merged) if isinstance(first, cls) else result


def marked(values: Tensor, kind: Kind, merged: int = 1, sender: nn.Module | None = None) -> Tensor:
    """The values with the mark, unless they are being traced or are of another subclass."""
    if type(values) is not Tensor or is_traced():
        return values
    output = values.as_subclass(FewSpikeOutput)
    output.kind, output.merged, output.sender = kind, merged, sender
    return output


def _unmarked(output: Tensor) -> Tensor:
    return output.as_subclass(Tensor)


def _as_read_by(tool: Tool, output: FewSpikeOutput) -> Tensor:
    """The values from which this tool gets the right answer."""
    values = _unmarked(output)
    if tool.name in _TIMING:
        raise InputError(
            f"{tool.name} needs the time of each spike, and this FewSpike sends {output.kind}; "
            "give it beta without merge_steps, steps or alpha, or use a tool of rates or counts"
        )
    if tool.name == "mse_count_loss" and output.kind != "counts":
        _refuse_equal_targets(tool.instance, values)
    if tool.name == "l1_rate_sparsity" and output.kind == "potentials":
        return values.abs()
    if tool.name in _COUNTING and output.merged > 1:
        return values.repeat_interleave(output.merged, dim=0)
    return values


def _refuse_equal_targets(loss: Any, record: Tensor) -> None:
    """The loss rounds its target counts down, which at few steps leaves nothing to learn."""
    neurons = record.shape[-1] / loss.num_classes if loss.population_code else 1
    right, wrong = (
        int(len(record) * rate * neurons) for rate in (loss.correct_rate, loss.incorrect_rate)
    )
    if right == wrong:
        raise InputError(
            f"over {len(record)} step(s), mse_count_loss asks {right} spikes of right and wrong "
            "classes alike; give it correct_rate=1 and incorrect_rate=0, or use ce_count_loss"
        )
