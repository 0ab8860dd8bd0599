"""The scripts in ``examples/`` that these benchmarks measure."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
import sequences
import snntorch_tutorial
import spikingjelly_gesture_net
import spoken_digits

__all__ = ["sequences", "snntorch_tutorial", "spikingjelly_gesture_net", "spoken_digits"]
