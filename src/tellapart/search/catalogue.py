"""The candidates of the default classifier: mixes of views, each at several penalties."""

from collections.abc import Collection

from tellapart.features.extractor import DEPTHS

Mix = dict[str, float]

PENALTIES = (0.01, 0.05, 0.25, 1.25)
"""On the summed squared error, with features scaled to a mean squared length of 1."""


def _each_depth(*kinds: str) -> Mix:
    return {f"{kind}_{depth}": 1 for kind in kinds for depth in DEPTHS}


# Late layers say what is shown, earlier ones what it is made of, and grids where it lies.
_WITH_BACKBONE: dict[str, Mix] = {
    "all views": _each_depth("class", "mean", "max", "grid") | {"hog": 1},
    "late layer": {"class_late": 2, "mean_late": 1, "max_late": 1, "grid_late": 1},
    "object": {"class_late": 4, "class_middle": 1}
    | dict.fromkeys(["mean_middle", "mean_late", "max_middle", "max_late"], 1),
    "whole image": _each_depth("class", "mean", "max"),
    "strongest patches": _each_depth("max") | {"class_late": 1},
    "layout": _each_depth("grid"),
    "layout and edges": {"grid_early": 1, "grid_middle": 2, "grid_late": 1, "hog": 2},
    "fine layout": {"fine_middle": 3, "hog": 1},
    "fine layout and object": {"fine_middle": 4, "hog": 2, "grid_late": 1, "class_late": 1},
    "object and layout": {
        "class_late": 1,
        "grid_middle": 2,
        "grid_late": 1,
        "max_middle": 1,
        "hog": 1,
    },
    "texture": {"grid_middle": 1}
    | {f"{kind}_{depth}": 1 for kind in ("class", "mean", "max") for depth in DEPTHS[:2]},
}
OF_OBJECTS = ("late layer", "object", "whole image", "strongest patches")
"""Mixes that win where images are like photos from the web."""
OF_LAYOUT = ("layout", "layout and edges", "fine layout", "fine layout and object")
"""Mixes that win where the place of each detail counts."""
_WITHOUT: dict[str, Mix] = {
    "edges": {"hog": 1},
    "pixels": {"pixels": 1},
    "edges and pixels": {"hog": 1, "pixels": 1},
}


def mix_without_labels(views: Collection[str]) -> Mix:
    """Return the mix that best keeps classes together before any is known."""
    mixes = mixes_for(views)
    return mixes.get("object") or mixes["edges and pixels"]


def mixes_for(views: Collection[str]) -> dict[str, Mix]:
    """Return the mixes by name, each with shares that sum to 1.

    Where a backbone has no class token, the mean of its tokens stands in.
    """
    if "meaning" in views:
        return {"meaning": {"meaning": 1}}
    mixes = {}
    for name, parts in (_WITHOUT if "pixels" in views else _WITH_BACKBONE).items():
        mix: Mix = {}
        for view, part in parts.items():
            present = view if view in views else view.replace("class", "mean")
            mix[present] = mix.get(present, 0) + part / sum(parts.values())
        mixes[name] = mix
    return mixes
