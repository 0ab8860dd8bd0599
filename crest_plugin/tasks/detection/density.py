"""The mean of a map inside fractional boxes, from a summed-area table."""

import torch
from torch import Tensor

from crest_plugin.torch_internals import is_plain_memory

_LEAST_AREA = 1e-6  # px², below which a box holds nothing


def box_density(maps: Tensor, boxes: Tensor, image_index: Tensor) -> Tensor:
    """ρ ``[M]`` of boxes ``[M, 4]`` on maps ``[B, H, W]``, which are 0 beyond their edges.

    The integral over a box is a bilinear read of the table at its four corners, so it has a true
    gradient. It is in float64, where a small box is not lost in the table's large sums.
    """
    height, width = maps.shape[1:]
    edges = boxes.T.contiguous().double()  # with the boxes last, every operation is vectorised
    columns, column_weights = _taps(edges[0::2], width)
    rows, row_weights = _taps(edges[1::2], height)
    entries = _table_entries(maps, image_index, rows, columns)
    integral = ((entries * column_weights).sum(1) * row_weights).sum(0)
    x1, y1, x2, y2 = edges
    area = (x2 - x1) * (y2 - y1)
    return integral / torch.where(area > _LEAST_AREA, area, torch.inf)


def _taps(edges: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The four lines of the table around two edges ``[2, M]``, and their signed weights."""
    edges = edges.clamp(0, size)
    before = edges.detach().nan_to_num().long().clamp(max=size - 1)
    low, high = edges - before
    return torch.cat([before, before + 1]), torch.stack([low - 1, 1 - high, -low, high])


def _table_entries(maps: Tensor, image_index: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """``[4, 4, M]``: the sum of each box's map above ``rows`` and left of ``columns``."""
    if maps.is_cpu and is_plain_memory(maps) and is_plain_memory(rows) and not maps.requires_grad:
        from crest_plugin.tasks.detection.density_kernel import table_entries  # imports Numba

        maps = maps.float() if maps.is_floating_point() and maps.itemsize < 4 else maps
        arrays = (
            tensor.numpy() for tensor in (maps, image_index, image_index.argsort(), rows, columns)
        )
        return torch.from_numpy(table_entries(*arrays))
    table = torch.nn.functional.pad(maps.double(), (1, 0, 1, 0)).cumsum(1).cumsum(2)
    return table[image_index, rows[:, None], columns]
