"""Data sets in Tonic's conventions, and their file readers."""

from crest_plugin.datasets.folder import ClassFolders
from crest_plugin.datasets.moving_shapes import MovingShapes
from crest_plugin.datasets.ncars import NCARS

__all__ = ["NCARS", "ClassFolders", "MovingShapes"]
