"""Choosing between the processor and an NVIDIA GPU."""

import ctypes
import sys
from functools import cache

from tellapart.core.errors import TellapartError


def resolve_device(requested: str) -> str:
    """Return ``"cpu"`` or a PyTorch CUDA device for ``auto``, ``cpu``, ``cuda`` or ``cuda:N``."""
    if requested == "cpu":
        return requested
    if requested == "auto":
        return "cuda" if _gpu_count() else "cpu"
    kind, _, number = str(requested).partition(":")
    if kind != "cuda" or not (number or "0").isdecimal():
        raise TellapartError(f"Unknown device {requested!r}. Choose auto, cpu, cuda or cuda:N.")
    if int(number or 0) >= _gpu_count():
        raise TellapartError(
            f"The device {requested} is absent: PyTorch finds {_gpu_count()} NVIDIA GPUs. "
            "Choose cpu, or install the driver and a CUDA build of PyTorch."
        )
    return requested


@cache
def _gpu_count() -> int:
    # Without a driver there is no GPU, and the seconds that PyTorch takes to import are saved.
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0
