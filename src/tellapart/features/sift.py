"""Dense SIFT (Lowe 2004; Lazebnik et al. 2006) and RootSIFT (Arandjelović and Zisserman 2012).

Patches lie on a regular grid from the top left corner, upright, each cut into 4 × 4 cells. A pixel
votes its gradient's magnitude, interpolated linearly between the centres of cells and between 8
directions (0° is to the right, 90° is down). The outer cells so reach half a cell beyond the patch,
and nothing lies beyond the image. Each cell is weighted by a Gaussian window at its centre. Values
run over cell rows, cell columns and directions, and are normalised by L2-Hys.

Overlapping patches share cells, so each distinct cell is summed only once.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np

from tellapart.core.arrays import Array, Floats, Ints
from tellapart.core.checks import check_count, check_flag, check_number
from tellapart.core.errors import TellapartError
from tellapart.features.gradients import gradient_row
from tellapart.features.normalising import l2_hys
from tellapart.features.step import Descriptors, LocalStep, patch_grid
from tellapart.numerics import lanes
from tellapart.numerics.compiled import kernel, summing_kernel

_CELLS, _DIRECTIONS = 4, 8
_LANES = 16


@dataclass(eq=False, repr=False, kw_only=True)
class SiftStep(LocalStep):
    patch: int = 16
    step: int = 8
    root: bool = False
    window: bool = True
    contrast: float = 0.5

    is_grey: ClassVar[bool] = True

    def check(self) -> None:
        super().check()
        check_count("patch", self.patch, _CELLS)
        check_count("step", self.step)
        check_number("contrast", self.contrast)
        for name in ("root", "window"):
            check_flag(name, getattr(self, name))
        if self.patch % _CELLS:
            raise TellapartError(f"patch must be a multiple of {_CELLS}, not {self.patch}.")

    def descriptors(self, image: Array) -> Descriptors:
        rows, columns, centres = patch_grid(image, self.patch, self.step)
        cell = self.patch // _CELLS
        (tops, row_cells), (lefts, column_cells) = (
            _cell_starts(count, self.step, cell) for count in (rows, columns)
        )
        cells = _sum_cells(image, tops, lefts, _triangle(cell))
        offsets = np.arange(_CELLS) - (_CELLS - 1) / 2
        along = np.exp(-self.window * offsets**2 / (2 * (_CELLS / 2) ** 2))
        # Scaled so that an even slope of g grey levels a pixel gives a length of g.
        weights = np.outer(along, along) / (2 * cell**2 * (along**2).sum())
        values = np.empty((rows * columns, _CELLS**2 * _DIRECTIONS), np.float32)
        _gather(
            cells,
            row_cells,
            column_cells,
            weights.astype(np.float32),
            self.contrast,
            self.root,
            values,
        )
        return Descriptors(values, centres, image.shape[:2])


@lru_cache(256)
def _cell_starts(patches: int, step: int, cell: int) -> tuple[Ints, Ints]:
    """Return the distinct first pixels of cells, and which of them each patch's cells are."""
    starts = np.arange(patches)[:, None] * step + np.arange(_CELLS) * cell
    distinct, which = np.unique(starts, return_inverse=True)
    return distinct, which.reshape(patches, _CELLS)


def _triangle(cell: int) -> Floats:
    """Return a cell's weights for the pixels from half a cell before it to half a cell after."""
    offsets = np.arange(-(cell // 2), cell + cell // 2) - (cell - 1) / 2
    return (1 - np.abs(offsets) / cell).astype(np.float32)


@kernel
def _sum_cells(image: Array, tops: Ints, lefts: Ints, triangle: Floats) -> Floats:
    """Return the histograms (tops, lefts × 8) of the cells that start at those pixels."""
    height, width, _ = image.shape
    taps = len(triangle)
    margin = (taps + 1) // 4
    work, lines = np.empty((2, width), np.float32), np.empty((2, width), np.float32)
    magnitudes, angles = lines[0], lines[1]
    votes = np.zeros((width + 2 * margin + 2) * _DIRECTIONS, np.float32)
    line = np.zeros((len(lefts) + 1) * _DIRECTIONS, np.float32)
    cells = np.zeros((len(tops), len(lefts) * _DIRECTIONS), np.float32)
    nothing, first = np.zeros(_LANES, np.float32), 0
    inside = votes[margin * _DIRECTIONS :]
    for y in range(min(height, tops[-1] - margin + taps)):
        while tops[first] - margin + taps <= y:
            first += 1
        if y < tops[first] - margin:
            continue
        gradient_row(image, y, work, magnitudes, angles)
        votes[:] = 0
        for x in range(width):
            position = angles[x] * np.float32(_DIRECTIONS / 2)
            lower = np.int32(position)
            upper = (position - np.float32(lower)) * magnitudes[x]
            inside[np.uint64(x * _DIRECTIONS + (lower & 7))] = magnitudes[x] - upper
            inside[np.uint64(x * _DIRECTIONS + ((lower + 1) & 7))] = upper
        for column in range(len(lefts)):
            # The lanes span two pixels; the next cell overwrites the second half.
            total = lanes.load(nothing, 0)
            for tap in range(taps):
                pixel = lanes.load(votes, (lefts[column] + tap) * _DIRECTIONS)
                total = lanes.add_scaled(total, triangle[tap], pixel)
            lanes.store(line, column * _DIRECTIONS, total)
        for row in range(first, len(tops)):
            tap = y - (tops[row] - margin)
            if tap < 0:
                break
            out, weight = cells[row], triangle[tap]
            for at in range(len(out)):
                out[at] += weight * line[at]
    return cells


@summing_kernel
def _gather(
    cells: Floats, rows: Ints, columns: Ints, weights: Floats, least: float, root: bool, out: Floats
) -> None:
    for row in range(len(rows)):
        values = out[row * len(columns) : (row + 1) * len(columns)]
        for down in range(_CELLS):
            source = cells[rows[row, down]]
            for column in range(len(columns)):
                for across in range(_CELLS):
                    start = np.uint64(columns[column, across] * _DIRECTIONS)
                    weight = weights[down, across]
                    for direction in range(_DIRECTIONS):
                        at = np.uint64((down * _CELLS + across) * _DIRECTIONS + direction)
                        values[column, at] = weight * source[start + np.uint64(direction)]
        l2_hys(values, 1e-12, 1e-12, least)
        for column in range(len(columns) if root else 0):
            own, total = values[column], np.float32(1e-30)
            for index in range(len(own)):
                total += own[index]
            scale = np.float32(1) / total
            for index in range(len(own)):
                own[index] = np.sqrt(own[index] * scale)
