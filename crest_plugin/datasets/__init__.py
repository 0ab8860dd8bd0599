"""Data sets in Tonic's conventions."""

from crest_plugin.datasets.box_folders import BoxFolders
from crest_plugin.datasets.composed import ComposedStreets
from crest_plugin.datasets.evuav import EVUAV, EVUAVBoxes
from crest_plugin.datasets.folder import ClassFolders
from crest_plugin.datasets.gen1 import Gen1
from crest_plugin.datasets.labelled_folders import LabelledFolders
from crest_plugin.datasets.moving_shapes import MovingShapes
from crest_plugin.datasets.ncars import NCARS
from crest_plugin.datasets.nerdd import NeRDD

__all__ = [
    "EVUAV",
    "NCARS",
    "BoxFolders",
    "ClassFolders",
    "ComposedStreets",
    "EVUAVBoxes",
    "Gen1",
    "LabelledFolders",
    "MovingShapes",
    "NeRDD",
]
