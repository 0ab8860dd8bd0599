"""The type of our event arrays: pixels, microseconds, and 0 for OFF or 1 for ON."""

import numpy as np

EVENT_DTYPE = np.dtype([("x", np.int16), ("y", np.int16), ("t", np.int64), ("p", np.int8)])
