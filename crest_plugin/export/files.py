"""Writing an integer network to a file."""

import io
from os import PathLike
from pathlib import Path

import torch
from torch import Tensor, nn

from crest_plugin.checks import one_of
from crest_plugin.errors import InputError
from crest_plugin.export.examples import batch_axis, example_for
from crest_plugin.export.quantise import quantised
from crest_plugin.files import atomic_path
from crest_plugin.models.trained import TrainedModel
from crest_plugin.storage.card import card_of
from crest_plugin.tasks.wrapping import refuse_unusable


def export(
    model: nn.Module,
    path: str | PathLike[str],
    format: str | None = None,
    example: Tensor | None = None,
    *,
    batch_dim: int | None = None,
) -> None:
    """Write ``quantised(model)`` to ``path``, whole or not at all.

    A model from ``fit`` or ``load`` takes its card along as metadata, preprocessing included.
    In ONNX, each state that a neuron carries between calls is a further input and output.
    What the format cannot express raises a ``ValueError`` that names the layer.

    Args:
        model: A network of few-spikes neurons that takes one tensor.
        path: The file, which is replaced if it exists.
        format: ``"onnx"`` or ``"nir"``. By default the ending of ``path`` decides.
        example: One input batch. A model from ``fit`` or ``load`` needs none.
        batch_dim: The axis of the input that counts samples, whose size ONNX leaves free. By
            default 0, or 1 where ``fit`` or the neurons with memory show that time comes first.

    Example:
        >>> export(crest.load("ncars"), "ncars.onnx")
    """
    path = Path(path).expanduser()
    format = (format or path.suffix[1:]).lower()
    one_of("the format", format, ("onnx", "nir"))
    batch_dim = batch_axis(model) if batch_dim is None else batch_dim
    metadata = _metadata(model) if isinstance(model, TrainedModel) else {}
    integer, example = quantised(model, example), example_for(model, example)
    if isinstance(integer, TrainedModel):
        integer = integer.network
    write = _onnx_file if format == "onnx" else _nir_file
    content = write(integer, example, batch_dim, metadata)
    with atomic_path(path) as draft:
        draft.write_bytes(content)


def _onnx_file(
    network: nn.Module, example: Tensor, batch_dim: int | None, metadata: dict[str, str]
) -> bytes:
    from onnx.helper import set_model_props  # ONNX and NIR are slow to import

    from crest_plugin.export.state import axes_of_samples_and_time, carried_states
    from crest_plugin.export.to_onnx import lowered
    from crest_plugin.export.tracing import BATCH, traced
    from crest_plugin.storage.onnx_model import state_metadata, with_checksum

    batch_dim, time_dim = axes_of_samples_and_time(network, example, batch_dim)
    free_axes = {batch_dim: BATCH} if time_dim is None else {batch_dim: BATCH, time_dim: "time"}
    for axis in free_axes:
        if example.shape[axis] == 1:  # a size that torch would take for a constant
            example = torch.cat([example, example], axis)
    states = carried_states(network, example)
    for state in states:
        if state.shape[:1] != (example.shape[batch_dim],):
            raise InputError(
                f"{state.layer or 'the model'} has a state of {list(state.shape)}, which does not "
                f"start with the {example.shape[batch_dim]} samples; pass another batch_dim"
            )
    graph = lowered(traced(network, example, free_axes, states), network)
    if not graph.graph.input[0].type.tensor_type.shape.dim[batch_dim].dim_param:
        raise InputError(f"the model fixes the size of axis {batch_dim}; pass another batch_dim")
    set_model_props(graph, metadata | state_metadata([state.port for state in states]))
    return with_checksum(graph.SerializeToString())


def _nir_file(
    network: nn.Module, example: Tensor, batch_dim: int | None, metadata: dict[str, str]
) -> bytes:
    import nir

    from crest_plugin.export.nir_memory import chains_of
    from crest_plugin.export.to_nir import as_nir
    from crest_plugin.export.tracing import traced

    with_memory = chains_of(network, example)
    one_of("batch_dim, for NIR,", batch_dim or 0, (0,))
    buffer = io.BytesIO()  # HDF5 crashes the process on a full disk
    nir.write(buffer, as_nir(traced(network, example[:1], {}), with_memory, metadata))
    return buffer.getvalue()


def _metadata(model: TrainedModel) -> dict[str, str]:
    if model.is_exported:
        raise InputError("this model is exported already; export the original")
    refuse_unusable(model)
    return card_of(model).as_metadata()
