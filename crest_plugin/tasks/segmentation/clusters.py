"""Boxes around the events that a segmenter marks."""

import numpy as np

from crest_plugin.readers.box_arrays import WINDOW, events_to_boxes

_GAP = 4  # px, the furthest apart that two events of one target may be


def target_boxes(events: np.ndarray) -> np.ndarray:
    """One box for each cluster of ``events`` in each 50 ms window. None is tracked."""
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import KDTree

    windows = events["t"] // WINDOW * (_GAP + 1)  # so that no cluster spans two
    places = np.column_stack([windows - windows[:1], events["x"], events["y"]])
    pixels, pixel_of = np.unique(places, axis=0, return_inverse=True)
    pairs = KDTree(pixels).query_pairs(_GAP, p=np.inf, output_type="ndarray")
    graph = coo_array((np.ones(len(pairs), bool), pairs.T), (len(pixels),) * 2)
    _, clusters = csgraph.connected_components(graph, directed=False)
    boxes = events_to_boxes(events, clusters[pixel_of.ravel()] + 1)
    boxes["track_id"] = 0
    return boxes
