"""Lets ``torch.load`` and ``pickle`` find the classes that have moved since version 0.1.

A pickle names each class by its module. Importing any such module imports the package first, which
enters a stand-in for the module in ``sys.modules``.
"""

import sys
from types import ModuleType, SimpleNamespace

from crest_plugin.lazy import lazy_names

# The module of 0.1: today's module, and the names in it that a pickle can hold.
MOVED = {
    "functional.surrogate": ("nn.surrogate", "conjoint_step"),
    "losses.st_iou": ("tasks.detection.st_iou", "STIoULoss"),
    "losses.stc": ("tasks.segmentation.stc", "STCLoss"),
    "metrics.events": ("tasks.event_scores", "EventScores"),
    "models.classifier": ("tasks.classification.network", "Classifier"),
    "models.cspdarknet": ("backbones.cspdarknet", "CSPBlock"),
    "models.densenet": ("backbones.densenet", "DenseBlock"),
    "models.detector": ("tasks.detection.network", "Detector"),
    "models.gdsca": (
        "tasks.segmentation.gdsca",
        "GDSCA PlainBlock Synaptic _DilatedGroups _PatchAttention",
    ),
    "models.model_file": ("old_pickles", "Card"),
    "models.neck": ("tasks.detection.neck", "PathAggregation PyramidPooling"),
    "models.neurons": ("backbones.neurons", "UnrolledLIF"),
    "models.segmenter": ("tasks.segmentation.network", "Perceptron SpSegNet"),
    "models.shufflenet": ("backbones.shufflenet", "ShrinkingUnit ShuffleUnit"),
    "nn.sparse": ("tasks.segmentation.sparse.convolution", "SparseConv SubmanifoldConv"),
    "transforms.event_features": ("tasks.segmentation.features", "EventFeatures"),
    "transforms.mestor": ("mestor.transform", "MESTOR"),
}
DISSOLVED_PACKAGES = ("functional", "losses", "transforms")


class Card(SimpleNamespace):
    """The fields of a model file, which ``load`` of 0.1 attached to the network."""


def add_old_modules() -> None:
    """Enter the stand-ins. Each imports today's module only when a name is asked of it."""
    for package in DISSOLVED_PACKAGES:
        _add_module(package)
    for old, (new, names) in MOVED.items():
        namespace = vars(_add_module(old))
        namespace["__getattr__"] = lazy_names(namespace, dict.fromkeys(names.split(), new))


def _add_module(name: str) -> ModuleType:
    module = ModuleType(f"crest_plugin.{name}")
    return sys.modules.setdefault(module.__name__, module)
