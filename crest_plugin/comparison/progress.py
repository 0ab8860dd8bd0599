"""Telling how long a comparison will take, and how far it has come."""

import sys
import time


class Progress:
    """Work is counted in the seconds that it is expected to take on one device."""

    def __init__(self, devices: int, verbose: bool) -> None:
        self.devices, self.verbose = devices, verbose
        self.expect(0)

    def say(self, line: str) -> None:
        """On standard error, which leaves standard output to the results."""
        if self.verbose:
            print(line, file=sys.stderr, flush=True)

    def expect(self, seconds: float) -> None:
        """Start counting anew, with this much work left."""
        self._left, self._done, self._started = seconds, 0.0, time.perf_counter()

    def skip(self, seconds: float) -> None:
        """Work that turns out to have been done already."""
        self._left -= seconds

    def advance(self, seconds: float, line: str) -> None:
        """Work that has ended. The forecast learns from how long such work really took."""
        self._left, self._done = self._left - seconds, self._done + seconds
        self.say(f"{line} ({self.time_left()} left)")

    def time_left(self) -> str:
        """In words."""
        left = max(self._left, 0) / self.devices
        if self._done:
            trust = self._done / (self._done + max(self._left, 0))
            pace = (time.perf_counter() - self._started) * self.devices / self._done
            left *= 1 + trust**0.5 * (pace - 1)
        if left < 90:
            return f"about {max(5, 5 * round(left / 5))} s"
        return f"about {left / 60:.0f} min" if left < 5400 else f"about {left / 3600:.1f} h"
