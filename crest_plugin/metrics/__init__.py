"""Scores of boxes and of per-event labels, and conversion between the two."""

from crest_plugin.functional.boxes import BOX_DTYPE, boxes_to_events, events_to_boxes
from crest_plugin.metrics.boxes import mean_average_precision
from crest_plugin.metrics.events import EventScores

__all__ = [
    "BOX_DTYPE",
    "EventScores",
    "boxes_to_events",
    "events_to_boxes",
    "mean_average_precision",
]
