"""A learning-rate schedule that ends with the steps or with the time, whichever comes first."""

import math
import time
from collections import deque
from statistics import fmean

_WARM_UP = 0.08
_STEPS_TIMED = 32


def rate_at(progress: float) -> float:
    """Return the share of the full rate: a short rise, then a straight fall to zero."""
    return min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))


class Pace:
    """Shares what is left of the schedule evenly among the steps that are left.

    While the ``steps`` fit before the ``deadline``, the clock changes nothing, so a run repeats.
    ``reserve`` is the time of that many steps, kept free at the end.
    """

    def __init__(self, steps: int, deadline: float, reserve: float) -> None:
        self._steps, self._deadline, self._reserve = steps, deadline, reserve
        self._seconds: deque[float] = deque(maxlen=_STEPS_TIMED)
        self._is_warm = False

    def timed(self, seconds: float) -> None:
        if self._is_warm:  # The first step also picks kernels and allocates.
            self._seconds.append(seconds)
        self._is_warm = True

    def after(self, step: int, progress: float) -> float:
        """Return the progress, up to 1, that one more step should reach."""
        left: float = self._steps - step
        if self._seconds and math.isfinite(self._deadline):
            affordable = (self._deadline - time.perf_counter()) / fmean(self._seconds)
            left = min(left, affordable - self._reserve)
        return progress + (1 - progress) / left if left >= 2 else 1.0
