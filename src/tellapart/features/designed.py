"""The views that need no weights: HOG, and a thumbnail for when there is no backbone."""

import numpy as np

from tellapart.core.graph import Graph
from tellapart.core.graph_builder import GraphBuilder
from tellapart.features.hog_graph import add_hog, hog_length

_SIDE, _CELL, _THUMBNAIL_SIDE = 64, 8, 16


def designed_graph(size: int, *, with_thumbnail: bool) -> Graph:
    """Return a graph from size × size × 3 pixels to the views ``hog`` and, if asked, ``pixels``."""
    builder = GraphBuilder("pixels_in", np.uint8, [size, size, 3])
    op = builder.op
    planes = builder.cast(op("Transpose", "pixels_in", perm=[2, 0, 1]), np.float32)
    small = op(
        "Resize",
        op("Unsqueeze", planes, [0]),
        "",
        "",
        [1, 3, _SIDE, _SIDE],
        mode="linear",
        antialias=1,
    )
    # Whole grey levels keep rounding noise in flat regions from being normalised into edges.
    small = op("Div", op("Round", small), 255.0)
    hog = add_hog(builder, op("Squeeze", small, [0]), side=_SIDE, cell=_CELL)
    views = {"hog": (hog, np.float32, [hog_length(_SIDE, _CELL)])}
    if with_thumbnail:
        window = [_SIDE // _THUMBNAIL_SIDE] * 2
        thumbnail = op(
            "Reshape", op("AveragePool", small, kernel_shape=window, strides=window), [-1]
        )
        views["pixels"] = (thumbnail, np.float32, [3 * _THUMBNAIL_SIDE**2])
    return builder.finish(**views)
