"""``crest export``."""

from os import PathLike
from pathlib import Path
from typing import Any

from torch import Tensor

from crest_plugin.checks import one_of
from crest_plugin.export.quantise import example_for, quantised
from crest_plugin.files import atomic_path


def export(
    model: Any,
    path: str | PathLike[str],
    format: str | None = None,
    example: Tensor | None = None,
    *,
    batch_dim: int = 0,
) -> None:
    """Write ``quantised(model)`` to ``path``, whole or not at all.

    A model from ``crest.load`` takes its card along as metadata, preprocessing included. What the
    format cannot express raises a ``ValueError`` that names the layer.

    Args:
        model: A network of few-spikes neurons that takes one tensor.
        path: The file, which is replaced if it exists.
        format: ``"onnx"`` or ``"nir"``. By default the ending of ``path`` decides.
        example: One input batch. A model from ``crest.load`` needs none.
        batch_dim: The axis of the input that counts samples. ONNX leaves its size free.
    """
    from crest_plugin.export.tracing import traced  # ONNX and NIR are slow to import

    path = Path(path).expanduser()
    format = (format or path.suffix[1:]).lower()
    one_of("the format", format, ("onnx", "nir"))
    integer, example = quantised(model, example), example_for(model, example)
    metadata = model.card.as_metadata() if hasattr(model, "card") else {}
    with atomic_path(path) as draft:
        if format == "onnx":
            from onnx.helper import set_model_props

            from crest_plugin.export.to_onnx import lowered

            graph = lowered(traced(integer, example, batch_dim))
            set_model_props(graph, metadata)
            draft.write_bytes(graph.SerializeToString())
        else:
            import nir

            from crest_plugin.export.to_nir import as_nir

            one_of("batch_dim, for NIR,", batch_dim, (0,))
            nir.write(draft, as_nir(traced(integer, example[:1], None), metadata))
