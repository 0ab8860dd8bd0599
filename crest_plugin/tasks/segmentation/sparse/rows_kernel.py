"""The Numba kernel that adds rows by index."""

import numpy as np
from numba import uint64

from crest_plugin.kernels.compiling import kernel


@kernel
def add_rows(total: np.ndarray, index: np.ndarray, rows: np.ndarray) -> None:
    """Add each of ``rows`` to the row of ``total`` that ``index`` names."""
    for row in range(uint64(len(index))):
        target = uint64(index[row])
        for channel in range(uint64(rows.shape[1])):
            total[target, channel] += rows[row, channel]
