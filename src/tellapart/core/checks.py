"""Checks of settings and of stored arrays, with messages that name the setting and its value."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from tellapart.core.errors import TellapartError


def check_count(name: str, value: Any, least: int = 1, most: float = math.inf) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise TellapartError(f"{name} must be a whole number {span}, not {value!r}.")


def check_number(name: str, value: Any, least: float = 0, most: float = math.inf) -> None:
    if not (_is_finite(value) and least <= value <= most):
        span = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise TellapartError(f"{name} must be a number {span}, not {value!r}.")


def check_positive(name: str, value: Any) -> None:
    if not (_is_finite(value) and value > 0):
        raise TellapartError(f"{name} must be a number above 0, not {value!r}.")


def check_share(name: str, value: Any) -> None:
    if not (_is_finite(value) and 0 < value < 1):
        raise TellapartError(f"{name} must lie between 0 and 1, as in 0.05 for 5%, not {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[object]) -> None:
    if not (value is None or np.isscalar(value)) or value not in choices:
        raise TellapartError(
            f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}."
        )


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise TellapartError(f"{name} must be true or false, not {value!r}.")


def check_floats(name: str, array: Any, *shape: int) -> None:
    """Raise unless ``array`` is finite float32 or float64 of that shape."""
    if not (_has(array, shape, np.float32, np.float64) and np.isfinite(array).all()):
        raise TellapartError(f"{name} is not finite numbers of shape {shape}")


def check_indices(name: str, array: Any, limit: int, *shape: int) -> None:
    """Raise unless ``array`` has that shape, and whole numbers from 0 to below ``limit``."""
    if not (_has(array, shape, np.int32, np.int64) and ((array >= 0) & (array < limit)).all()):
        raise TellapartError(f"{name} is not indices below {limit} of shape {shape}")


def _has(array: Any, shape: tuple[int, ...], *types: type) -> bool:
    return isinstance(array, np.ndarray) and array.shape == shape and array.dtype in types


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
