"""Scores of boxes and of per-event labels, and conversion between the two."""

from crest_plugin.readers.box_arrays import BOX_DTYPE, boxes_to_events, events_to_boxes
from crest_plugin.tasks.detection.average_precision import mean_average_precision
from crest_plugin.tasks.event_scores import EventScores

__all__ = [
    "BOX_DTYPE",
    "EventScores",
    "boxes_to_events",
    "events_to_boxes",
    "mean_average_precision",
]
