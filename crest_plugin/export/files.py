"""Writing an integer network to a file."""

import io
from os import PathLike
from pathlib import Path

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
    What the format cannot express raises a ``ValueError`` that names the layer.

    Args:
        model: A network of few-spikes neurons that takes one tensor.
        path: The file, which is replaced if it exists.
        format: ``"onnx"`` or ``"nir"``. By default the ending of ``path`` decides.
        example: One input batch. A model from ``fit`` or ``load`` needs none.
        batch_dim: The axis of the input that counts samples, whose size ONNX leaves free. By
            default 0, or 1 where ``fit`` found that time comes first.

    Example:
        >>> export(crest.load("ncars"), "ncars.onnx")
    """
    from crest_plugin.export.tracing import traced  # ONNX and NIR are slow to import

    path = Path(path).expanduser()
    format = (format or path.suffix[1:]).lower()
    one_of("the format", format, ("onnx", "nir"))
    batch_dim = batch_axis(model) if batch_dim is None else batch_dim
    metadata = _metadata(model) if isinstance(model, TrainedModel) else {}
    integer, example = quantised(model, example), example_for(model, example)
    if isinstance(integer, TrainedModel):
        integer = integer.network
    if format == "onnx":
        from onnx.helper import set_model_props

        from crest_plugin.export.to_onnx import lowered
        from crest_plugin.storage.onnx_model import with_checksum

        graph = lowered(traced(integer, example, batch_dim))
        set_model_props(graph, metadata)
        content = with_checksum(graph.SerializeToString())
    else:
        import nir

        from crest_plugin.export.to_nir import as_nir

        one_of("batch_dim, for NIR,", batch_dim, (0,))
        buffer = io.BytesIO()  # HDF5 crashes the process on a full disk
        nir.write(buffer, as_nir(traced(integer, example[:1], None), metadata))
        content = buffer.getvalue()
    with atomic_path(path) as draft:
        draft.write_bytes(content)


def _metadata(model: TrainedModel) -> dict[str, str]:
    if model.is_exported:
        raise InputError("this model is exported already; export the original")
    refuse_unusable(model)
    return card_of(model).as_metadata()
