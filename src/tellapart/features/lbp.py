"""Local binary patterns (Ojala, Pietikäinen and Mäenpää, PAMI 2002).

Bit p of a pixel's code says whether the grey level at point p of a circle around it is at least its
own. Points go anticlockwise from the right. Pixels whose circle leaves the image have no code. A
code is uniform if its bits change at most twice around the circle.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np

from tellapart.core.arrays import Array, Floats, Ints
from tellapart.core.checks import check_choice, check_count, check_flag, check_number
from tellapart.features.step import Step, check_holds
from tellapart.numerics import lanes
from tellapart.numerics.compiled import inlined, kernel

MAPPINGS = ("uniform", "invariant", "raw")
_MOST_IN_TABLE = 12


@dataclass(eq=False, repr=False, kw_only=True)
class LbpStep(Step):
    points: int = 8
    radius: float = 1.0
    mapping: str = "uniform"
    grid: int = 1
    interpolate: bool = True

    is_grey: ClassVar[bool] = True
    follows_shape: ClassVar[bool] = False

    def check(self) -> None:
        super().check()
        check_choice("mapping", self.mapping, MAPPINGS)
        check_count("points", self.points, 2, _MOST_IN_TABLE if self.mapping == "raw" else 31)
        check_number("radius", self.radius, 1)
        check_count("grid", self.grid)
        check_flag("interpolate", self.interpolate)

    def _vector(self, image: Array) -> Array:
        margin, points = math.ceil(self.radius), self.points
        check_holds(image, 2 * margin + self.grid, "the circles of one grid")
        bins = {"uniform": points * (points - 1) + 3, "invariant": points + 2, "raw": 2**points}
        counts = np.zeros((self.grid, self.grid, bins[self.mapping]), np.int64)
        corners, weights = _circle(points, self.radius, self.interpolate)
        plane = np.ascontiguousarray(image[:, :, 0], np.float32)
        _count(plane, margin, corners, weights, MAPPINGS.index(self.mapping), counts)
        return (counts / counts.sum(axis=2, keepdims=True)).astype(np.float32).reshape(-1)


@lru_cache(64)
def _circle(points: int, radius: float, interpolate: bool) -> tuple[Ints, Floats]:
    """Return the four pixels around each point, as (points, 4, 2) offsets, and their weights."""
    angles = 2 * np.pi * np.arange(points) / points
    # Rounding makes mirrored points weigh exactly alike, so that ties stay ties.
    spots = (radius * np.column_stack([-np.sin(angles), np.cos(angles)])).round(5 * interpolate)
    sides = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], bool)
    near, part = np.trunc(spots)[:, None], np.abs(spots - np.trunc(spots))[:, None]
    corners = near + sides * np.sign(spots)[:, None] * (part > 0)
    return corners.astype(np.intp), np.where(sides, part, 1 - part).prod(axis=2).astype(np.float32)


@inlined
def _bin(code: int, points: int, mapping: int) -> int:
    """Uniform codes go by their number of ones, then by where those begin; others go last."""
    if mapping == 2:
        return code
    ones = lanes.count_bits(code)
    before = ((code << 1) | (code >> (points - 1))) & ((1 << points) - 1)
    if lanes.count_bits(code ^ before) > 2:
        return points + 1 if mapping == 1 else points * (points - 1) + 2
    if mapping == 1 or ones == 0:
        return ones
    turn = 0 if ones == points else (points - lanes.lowest_bit(code & ~before)) % points
    return 1 + (ones - 1) * points + turn


@kernel
def _count(
    plane: Floats, margin: int, corners: Ints, weights: Floats, mapping: int, counts: Ints
) -> None:
    height, width = plane.shape[0] - 2 * margin, plane.shape[1] - 2 * margin
    points, grid = len(weights), len(counts)
    table = np.zeros(1 << points if points <= _MOST_IN_TABLE else 0, np.uint32)
    for code in range(len(table)):
        table[code] = _bin(code, points, mapping)
    codes = np.empty(width, np.uint32)
    for y in range(height):
        centre = plane[y + margin, margin:]
        codes[:] = 0
        for point in range(points):
            at, bit = corners[point], np.uint32(1 << point)
            a = plane[y + margin + at[0, 0], margin + at[0, 1] :]
            b = plane[y + margin + at[1, 0], margin + at[1, 1] :]
            c = plane[y + margin + at[2, 0], margin + at[2, 1] :]
            d = plane[y + margin + at[3, 0], margin + at[3, 1] :]
            wa, wb, wc, wd = (
                weights[point, 0],
                weights[point, 1],
                weights[point, 2],
                weights[point, 3],
            )
            for x in range(width):
                # Interpolating the differences makes a flat region exactly zero.
                level = centre[x]
                sides = wb * (b[x] - level) + wc * (c[x] - level)
                lead = wa * (a[x] - level) + wd * (d[x] - level) + sides
                codes[x] |= bit if lead >= 0 else np.uint32(0)
        for column in range(grid):
            out = counts[y * grid // height, column]
            own = codes[-(-column * width // grid) : -(-(column + 1) * width // grid)]
            if len(table):
                for x in range(len(own)):
                    out[table[own[x]]] += 1
            else:
                for x in range(len(own)):
                    out[_bin(np.int64(own[x]), points, mapping)] += 1
