"""Boxes in Prophesee's layout, and their conversion from and to labelled events."""

from typing import Any

import numpy as np

# x and y are the top-left corner in pixels. t (µs) is the end of the window that a box describes.
BOX_DTYPE = np.dtype(
    [
        ("t", "<i8"),
        *[(name, "<f4") for name in "xywh"],
        ("class_id", "<u4"),
        ("track_id", "<u4"),
        ("class_confidence", "<f4"),
    ],
    align=True,
)
WINDOW = 50_000  # µs, of EV-UAV's boxes and scores
THRESHOLD = 0.9  # the probability from which EV-UAV counts an event as marked


def corners_of(boxes: np.ndarray) -> np.ndarray:
    """``[N, 4]`` as x1, y1, x2, y2."""
    x, y = boxes["x"], boxes["y"]
    return np.stack([x, y, x + boxes["w"], y + boxes["h"]], axis=1)


def boxes_from_corners(corners: Any, **fields: Any) -> np.ndarray:
    """Boxes from ``[N, 4]`` as x1, y1, x2, y2. Other fields are 0, and the confidence 1."""
    x1, y1, x2, y2 = np.reshape(corners, (-1, 4)).T
    boxes = np.zeros(len(x1), BOX_DTYPE)
    sides = {"x": x1, "y": y1, "w": x2 - x1, "h": y2 - y1}
    for name, column in {"class_confidence": 1, **sides, **fields}.items():
        boxes[name] = column
    return boxes


def clipped(boxes: np.ndarray, sensor_size: tuple[int, ...]) -> np.ndarray:
    """The parts of the boxes that lie on the sensor, without the boxes that have none."""
    boxes = boxes.copy()
    for corner, side, limit in zip("xy", "wh", sensor_size, strict=False):
        before = np.maximum(-boxes[corner], 0)
        boxes[corner] += before
        boxes[side] = np.minimum(boxes[side] - before, limit - boxes[corner])
    return boxes[(boxes["w"] > 0) & (boxes["h"] > 0)]


def by_time(boxes: np.ndarray, times: np.ndarray, tolerance: int = 0) -> list[np.ndarray]:
    """For each of ``times``, the boxes within ``tolerance`` of it, both ends included."""
    boxes = boxes[np.argsort(boxes["t"], kind="stable")]
    starts = np.searchsorted(boxes["t"], times - tolerance, "left")
    stops = np.searchsorted(boxes["t"], times + tolerance, "right")
    return [boxes[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]


def events_to_boxes(events: np.ndarray, ids: np.ndarray, window: int = WINDOW) -> np.ndarray:
    """One box, [min, max + 1) of its events, for each target in each window from t = 0.

    ``ids`` ``[N]`` names each event's target, or is 0 for background. It becomes ``track_id``.
    """
    events, ids = events[ids != 0], ids[ids != 0]
    ends = (events["t"] // window + 1) * window
    order = np.lexsort((ids, ends))
    ends, ids, x, y = ends[order], ids[order], events["x"][order], events["y"][order]
    is_first = np.ones(len(ids), bool)
    is_first[1:] = (ends[1:] != ends[:-1]) | (ids[1:] != ids[:-1])
    starts = np.flatnonzero(is_first)
    pixels = np.stack([x, y], axis=1).astype(np.int64)
    corners = [np.minimum.reduceat(pixels, starts), np.maximum.reduceat(pixels, starts) + 1]
    return boxes_from_corners(np.hstack(corners), t=ends[starts], track_id=ids[starts])


def boxes_to_events(boxes: np.ndarray, events: np.ndarray, window: int = WINDOW) -> np.ndarray:
    """For each event, whether its pixel's centre is in a box with t − window ≤ its time < t."""
    order = np.argsort(events["t"], kind="stable")
    t, x, y = events["t"][order], events["x"][order] + 0.5, events["y"][order] + 0.5
    spans = np.searchsorted(t, [boxes["t"] - window, boxes["t"]]).T
    marked = np.zeros(len(events), bool)
    for (start, stop), (x1, y1, x2, y2) in zip(spans, corners_of(boxes), strict=True):
        now = slice(start, stop)
        marked[order[now][(x[now] >= x1) & (x[now] < x2) & (y[now] >= y1) & (y[now] < y2)]] = True
    return marked
