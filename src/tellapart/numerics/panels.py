"""Squared Euclidean distances to many points, at the speed of a matrix product.

A panel holds as many points as there are lanes, feature by feature. Six rows meet one panel at a
time, and the result never leaves the registers. Unlike BLAS, this takes any choice of rows and
panels with no copying, which is what lets bounds skip most of them.
"""

import math
from typing import Any

import numpy as np

from tellapart.core.arrays import Floats, Ints
from tellapart.core.threads import run_blocks
from tellapart.numerics import lanes
from tellapart.numerics.compiled import inlined, kernel

ROWS = 6
"""Six sums of 64 bytes fill twelve of the sixteen registers that AVX2 has."""


def panel_width(points: Floats) -> int:
    return lanes.BYTES // points.itemsize


def squared_norms(rows: Floats) -> Floats:
    return np.einsum("nd,nd->n", rows, rows)


def total_variance(sample: Floats) -> float:
    centred = sample - sample.mean(axis=0)
    return float(squared_norms(centred).sum(dtype=np.float64)) / len(sample)


def useful_origin(sample: Floats, variance: float | None = None) -> Floats:
    """Return the rows' mean if they lie far from zero, and else zero, which saves a subtraction.

    Far from zero, ‖x‖² + ‖c‖² − 2x·c would lose the differences in rounding.
    """
    mean = sample.mean(axis=0)
    return mean * (mean @ mean > 4 * (variance or total_variance(sample)))


def to_panels(points: Floats, norms: Floats, order: Ints | None = None) -> Floats:
    """Return (panels, d + 1, width): −2·points in that order, then their squared ``norms``.

    Spare lanes of the last panel lie infinitely far away.
    """
    width = panel_width(points)
    shape = (-(-len(points) // width), points.shape[1] + 1, width)
    # A load that straddles two cache lines costs double.
    spacious = np.zeros(math.prod(shape) + width, points.dtype)
    start = -spacious.ctypes.data % lanes.BYTES // points.itemsize
    panels = spacious[start : start + math.prod(shape)].reshape(shape)
    panels[-1, -1] = np.inf
    points, norms = np.ascontiguousarray(points), norms.astype(points.dtype)
    chosen = np.arange(len(points)) if order is None else order

    def block(at: slice) -> None:
        _fill(points, norms, chosen[at.start * width : at.stop * width], panels[at])

    run_blocks(block, len(panels), max(1, 1_000_000 // panels[0].size))
    return panels


@kernel
def _fill(points: Floats, norms: Floats, chosen: Ints, panels: Floats) -> None:
    for index in range(len(chosen)):
        panel, lane = divmod(index, panels.shape[2])
        for feature in range(points.shape[1]):
            panels[panel, feature, lane] = -2 * points[chosen[index], feature]
        panels[panel, -1, lane] = norms[chosen[index]]


@inlined
def meet(X: Floats, chosen: Ints, start: int, stop: int, panels: Floats, panel: int) -> Any:
    """Return ‖c‖² − 2x·c for the panel's points c, as lanes for each of six rows x.

    The rows are X[chosen[start]] onward; beyond ``stop`` the last one repeats.
    """
    features, width, last = X.shape[1], panels.shape[2], stop - 1
    x0, x1 = X[chosen[start]], X[chosen[min(start + 1, last)]]
    x2, x3 = X[chosen[min(start + 2, last)]], X[chosen[min(start + 3, last)]]
    x4, x5 = X[chosen[min(start + 4, last)]], X[chosen[min(start + 5, last)]]
    offset = panel * (features + 1) * width
    s0 = s1 = s2 = s3 = s4 = s5 = lanes.load(panels, offset + features * width)
    for feature in range(features):
        column = lanes.load(panels, offset + feature * width)
        s0 = lanes.add_scaled(s0, x0[feature], column)
        s1 = lanes.add_scaled(s1, x1[feature], column)
        s2 = lanes.add_scaled(s2, x2[feature], column)
        s3 = lanes.add_scaled(s3, x3[feature], column)
        s4 = lanes.add_scaled(s4, x4[feature], column)
        s5 = lanes.add_scaled(s5, x5[feature], column)
    return s0, s1, s2, s3, s4, s5


def tile_order(points: Floats, size: int) -> Ints:
    """Return an order in which each run of ``size`` points lies close together.

    These are the leaves of a k-d tree, so it works best on principal coordinates.
    """
    order = np.arange(len(points))
    pending = [order]
    while pending:
        part = pending.pop()
        if len(part) > size:
            widest = points[part[:: 1 + len(part) // 64], :16].var(axis=0).argmax()
            half = -(-len(part) // size) // 2 * size
            part[:] = part[np.argpartition(points[part, widest], half)]
            pending += [part[:half], part[half:]]
    return order
