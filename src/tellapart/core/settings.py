"""Settings that come from the environment, and the default backbone."""

import math
import os
from pathlib import Path

from tellapart.core.errors import TellapartError

DEFAULT_BACKBONE = "vit_small_patch14_dinov2.lvd142m"
WORDS_BACKBONE = "google/siglip-base-patch16-224"
TILES_BACKBONE = "resnet18.tv_in1k"
OTHER_BACKBONES = {
    "convnext": "convnext_tiny.fb_in22k",
    "dinov2_base": "vit_base_patch14_dinov2.lvd142m",
    "siglip": WORDS_BACKBONE,
}
"""Those that a search may try, by their names in ``ridge:backbone=``."""


def backbone_name(given: str | os.PathLike[str]) -> str:
    """Return text in which a path cannot be taken for a name on the hub."""
    if isinstance(given, os.PathLike):
        return os.path.join(os.curdir, given)  # noqa: PTH118 (pathlib drops the "./")
    return given


def cache_folder() -> Path:
    """Return the folder that holds exported backbones and the feature cache."""
    from platformdirs import user_cache_path

    chosen = os.environ.get("TELLAPART_CACHE")
    return Path(chosen).expanduser() if chosen else user_cache_path("tellapart", appauthor=False)


def cache_limit() -> int:
    """Return the size limit of the feature cache, in bytes."""
    return int(_number("TELLAPART_CACHE_GB", default=5, least=0) * 1e9)


def thread_count() -> int:
    """Return how many threads work at once."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(_number("TELLAPART_THREADS", default=cores or 1, least=1))


def _number(variable: str, *, default: float, least: float) -> float:
    text = os.environ.get(variable)
    try:
        value = float(text or default)
    except ValueError:
        value = math.nan
    if not least <= value < math.inf:
        raise TellapartError(f"{variable} is {text!r}; it must be a number of at least {least}.")
    return value
