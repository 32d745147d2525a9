"""How kernels are compiled: serial, free of the GIL, and cached on disk.

A kernel checks nothing; its caller validates and allocates.
"""

from collections.abc import Callable
from typing import Any

from numba import njit

Function = Callable[..., Any]
"""Numba checks a kernel's types itself, and by other rules than Python's."""

_OPTIONS = {"nogil": True, "cache": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile with strict floating-point arithmetic."""
    return njit(**_OPTIONS)(function)


def summing_kernel(function: Function) -> Function:
    """Compile with leave to reorder sums, which vectorises them. NaN and infinity stay sound."""
    return njit(**_OPTIONS, fastmath={"reassoc", "contract", "nsz"})(function)


def inlined(function: Function) -> Function:
    """Compile a helper of inner loops. It cannot allocate, and so counts no references."""
    return njit(**_OPTIONS, forceinline=True, _nrt=False)(function)
