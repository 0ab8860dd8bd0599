"""Few-spikes neurons and the MESTOR event transform for SpikingJelly, snnTorch and Tonic."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from crest_plugin.old_pickles import add_old_modules

if TYPE_CHECKING:
    from crest_plugin.conversion.convert import convert as convert
    from crest_plugin.energy.penalty import FiringRate as FiringRate
    from crest_plugin.energy.profile import profile as profile
    from crest_plugin.mestor.transform import MESTOR as MESTOR
    from crest_plugin.nn.fsn import FSN as FSN
    from crest_plugin.nn.spike_mode import spiking as spiking
    from crest_plugin.readers.recordings import read_events as read_events
    from crest_plugin.storage.model_file import load as load
    from crest_plugin.tasks.detection.st_iou import STIoULoss as STIoULoss
    from crest_plugin.tasks.detection.st_iou import st_iou_loss as st_iou_loss
    from crest_plugin.tasks.networks import create_model as create_model
    from crest_plugin.tasks.segmentation.stc import STCLoss as STCLoss
    from crest_plugin.tasks.segmentation.stc import dense_stc_loss as dense_stc_loss
    from crest_plugin.tasks.segmentation.stc import stc_loss as stc_loss

__version__ = "0.1.0"

add_old_modules()

# Loaded on first use, so that `crest --help` and MESTOR's workers need not import torch.
_MODULE_OF = {
    "FSN": "nn.fsn",
    "FiringRate": "energy.penalty",
    "MESTOR": "mestor.transform",
    "STCLoss": "tasks.segmentation.stc",
    "STIoULoss": "tasks.detection.st_iou",
    "convert": "conversion.convert",
    "create_model": "tasks.networks",
    "dense_stc_loss": "tasks.segmentation.stc",
    "load": "storage.model_file",
    "profile": "energy.profile",
    "read_events": "readers.recordings",
    "spiking": "nn.spike_mode",
    "st_iou_loss": "tasks.detection.st_iou",
    "stc_loss": "tasks.segmentation.stc",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
