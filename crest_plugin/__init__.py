"""Few-spikes neurons and the MESTOR event transform for SpikingJelly, snnTorch and Tonic."""

from typing import TYPE_CHECKING

from crest_plugin.lazy import lazy_names
from crest_plugin.old_pickles import add_old_modules

if TYPE_CHECKING:
    from crest_plugin.comparison.compare import compare as compare
    from crest_plugin.conversion.convert import convert as convert
    from crest_plugin.datasets.table import register_dataset as register_dataset
    from crest_plugin.energy.penalty import FiringRate as FiringRate
    from crest_plugin.energy.profile import profile as profile
    from crest_plugin.inspection.rasters import record as record
    from crest_plugin.mestor.merging import MergeSteps as MergeSteps
    from crest_plugin.mestor.transform import MESTOR as MESTOR
    from crest_plugin.models.trained import TrainedModel as TrainedModel
    from crest_plugin.nn.fsn import FSN as FSN
    from crest_plugin.nn.memory import detach as detach
    from crest_plugin.nn.memory import reset as reset
    from crest_plugin.nn.spike_mode import spiking as spiking
    from crest_plugin.readers.recordings import read_events as read_events
    from crest_plugin.storage.model_file import load as load
    from crest_plugin.storage.model_file import save as save
    from crest_plugin.tasks.detection.loss import DetectionLoss as DetectionLoss
    from crest_plugin.tasks.detection.st_iou import STIoULoss as STIoULoss
    from crest_plugin.tasks.detection.st_iou import st_iou_loss as st_iou_loss
    from crest_plugin.tasks.networks import create_model as create_model
    from crest_plugin.tasks.networks import list_models as list_models
    from crest_plugin.tasks.networks import register_model as register_model
    from crest_plugin.tasks.segmentation.stc import STCLoss as STCLoss
    from crest_plugin.tasks.segmentation.stc import dense_stc_loss as dense_stc_loss
    from crest_plugin.tasks.segmentation.stc import stc_loss as stc_loss
    from crest_plugin.tasks.table import register_task as register_task
    from crest_plugin.workflows.evaluate import evaluate as evaluate
    from crest_plugin.workflows.fit import fit as fit
    from crest_plugin.workflows.predict import predict as predict

__version__ = "0.2.0"

add_old_modules()

# Loaded on first use, so that `crest --help` and MESTOR's workers need not import torch.
_MODULE_OF = {
    "DetectionLoss": "tasks.detection.loss",
    "FSN": "nn.fsn",
    "FiringRate": "energy.penalty",
    "MESTOR": "mestor.transform",
    "MergeSteps": "mestor.merging",
    "STCLoss": "tasks.segmentation.stc",
    "STIoULoss": "tasks.detection.st_iou",
    "TrainedModel": "models.trained",
    "compare": "comparison.compare",
    "convert": "conversion.convert",
    "create_model": "tasks.networks",
    "dense_stc_loss": "tasks.segmentation.stc",
    "detach": "nn.memory",
    "evaluate": "workflows.evaluate",
    "fit": "workflows.fit",
    "list_models": "tasks.networks",
    "load": "storage.model_file",
    "predict": "workflows.predict",
    "profile": "energy.profile",
    "read_events": "readers.recordings",
    "record": "inspection.rasters",
    "register_dataset": "datasets.table",
    "register_model": "tasks.networks",
    "reset": "nn.memory",
    "register_task": "tasks.table",
    "save": "storage.model_file",
    "spiking": "nn.spike_mode",
    "st_iou_loss": "tasks.detection.st_iou",
    "stc_loss": "tasks.segmentation.stc",
}
__all__ = list(_MODULE_OF)
__getattr__ = lazy_names(globals(), _MODULE_OF)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
