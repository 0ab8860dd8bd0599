"""Trained models as integer networks, for ONNX Runtime and for NIR."""

from crest_plugin.export.files import export
from crest_plugin.export.quantise import quantised

__all__ = ["export", "quantised"]
