"""Whether a network will finish its images by a deadline. One that cannot should leave the time to others."""

import time
from collections.abc import Callable
from dataclasses import dataclass

# Cores finish their batches in bursts, so a pace counts only over so many batches and seconds.
_FEWEST_BATCHES, _FEWEST_SECONDS = 4, 2.0
_MARGIN = 1.3  # by which the time that is needed must exceed the time that is left


@dataclass
class Pace:
    images: int  # that are still to do
    deadline: float
    clock: Callable[[], float] = time.monotonic
    _batches: int = 0
    _first: tuple[float, int] | None = None  # when the first batch ended, and the images left then

    def is_late(self, finished: int) -> bool:
        """Call it after each batch. The first one warms the network up, and is not timed."""
        now, self.images, self._batches = self.clock(), self.images - finished, self._batches + 1
        began, left_then = self._first = self._first or (now, self.images)
        if self._batches <= _FEWEST_BATCHES or now - began < _FEWEST_SECONDS:
            return now > self.deadline
        needed = self.images * (now - began) / (left_then - self.images)
        return now + needed / _MARGIN > self.deadline
