"""Checking an analytic gradient against central differences."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tellapart.core.arrays import Floats
from tellapart.core.checks import check_count, check_positive
from tellapart.core.errors import TellapartError


@dataclass(frozen=True)
class GradientCheck:
    """The outcome of `check_gradient`; true if it passed.

    Attributes
    ----------
    error : float
        The largest |analytic − numeric|/(|analytic| + |numeric|), beyond what rounding explains.
    worst : tuple of int
        The index at which it arose, with the values ``analytic`` and ``numeric``.
    checked, kinks : int
        How many coordinates were compared, and how many were skipped for lying at a kink.
    """

    passed: bool
    error: float
    worst: tuple[int, ...]
    analytic: float
    numeric: float
    checked: int
    kinks: int

    def __bool__(self) -> bool:
        return self.passed


def check_gradient(
    function: Callable[[Floats], tuple[float, ArrayLike]],
    point: ArrayLike,
    *,
    step: float = 1e-5,
    tolerance: float = 1e-6,
    coordinates: int = 200,
    random_state: int = 0,
) -> GradientCheck:
    """Compare the gradient that ``function`` returns with (f(x + h) − f(x − h))/2h.

    Parameters
    ----------
    function : callable
        Takes a float64 array shaped like ``point``, and returns the value and the gradient. It must
        compute in float64, with any randomness frozen.
    point : array-like
    step : float, default=1e-5
        h.
    tolerance : float, default=1e-6
        The largest relative error that passes.
    coordinates : int, default=200
        With more than this many, a random choice of them is checked.

    Examples
    --------
    >>> bool(check_gradient(lambda w: ((w**3).sum(), 3 * w**2), [1.0, -2.0]))
    True
    >>> check_gradient(lambda w: ((w**3).sum(), 2 * w**2), [1.0, -2.0]).passed
    False
    """
    check_positive("step", step)
    check_positive("tolerance", tolerance)
    check_count("coordinates", coordinates)
    centre = np.array(point, np.float64)
    value, returned = function(centre.copy())
    value, gradient = float(value), np.array(returned, np.float64)
    if gradient.shape != centre.shape:
        raise TellapartError(f"The gradient has the shape {gradient.shape}, not {centre.shape}.")
    if not (np.isfinite(value) and np.isfinite(gradient).all()):
        raise TellapartError("The value or the gradient is not finite at this point.")
    if not np.isclose(float(function(centre.copy())[0]), value, rtol=1e-12, atol=0):
        raise TellapartError("The function gives two values for one point. Freeze its randomness.")

    def moved(index: int, distance: float) -> float:
        shifted = centre.copy()
        shifted.flat[index] += distance
        return float(function(shifted)[0])

    chosen = np.random.default_rng(random_state).permutation(centre.size)[:coordinates]
    offsets = step * np.array([-1, -0.5, 0.5, 1])
    around = np.array([[moved(index, offset) for offset in offsets] for index in chosen])
    if not around.size or not np.isfinite(around).all():
        raise TellapartError("The point is empty, or the value is not finite within a step of it.")
    far_left, left, right, far_right = around.T
    numeric, analytic = (far_right - far_left) / (2 * step), gradient.flat[chosen]
    size = np.maximum(np.abs(analytic) + np.abs(numeric), 1e-12)
    noise = 32 * np.finfo(np.float64).eps * np.abs(around).max() / step
    # For a smooth function, halving the step leaves the slope and quarters the second difference.
    slope_change = np.abs(numeric - (right - left) / step)
    bend_change = np.abs(far_left + far_right - 4 * (left + right) + 6 * value) / step
    is_kink = np.maximum(slope_change, bend_change) > 4 * noise + step**2 + tolerance * size / 4
    if is_kink.all():
        raise TellapartError(
            "The function is not smooth along any coordinate. Compute in float64, or move the "
            "point off its kinks."
        )
    errors = np.where(
        is_kink, -1, (np.abs(analytic - numeric) - noise - 2 * slope_change).clip(min=0) / size
    )
    worst = errors.argmax()
    return GradientCheck(
        bool(errors[worst] <= tolerance),
        float(errors[worst]),
        tuple(map(int, np.unravel_index(chosen[worst], centre.shape))),
        float(analytic[worst]),
        float(numeric[worst]),
        int((~is_kink).sum()),
        int(is_kink.sum()),
    )
