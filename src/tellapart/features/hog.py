"""Histograms of oriented gradients (Dalal and Triggs, CVPR 2005).

Gradients are [−1, 0, 1] differences, zero on the border; each pixel takes the channel with the
largest. It votes its magnitude within its own cell, into the two nearest orientation bins: with 9,
these are centred on 10°, 30° and so on to 170°. Blocks of cells, one cell apart, are normalised by
L2-Hys. The output runs over block rows, block columns, cell rows, cell columns and bins. Pixels
beyond the last whole cell are left out.
"""

from dataclasses import dataclass

import numpy as np

from tellapart.core.arrays import Array, Floats
from tellapart.core.checks import check_count, check_flag
from tellapart.features.gradients import gradient_row
from tellapart.features.hog_graph import BINS, EPSILON
from tellapart.features.normalising import l2_hys
from tellapart.features.step import Descriptors, LocalStep, check_holds, patch_grid
from tellapart.numerics.compiled import kernel


@dataclass(eq=False, repr=False, kw_only=True)
class HogStep(LocalStep):
    cell: int = 8
    block: int = 2
    bins: int = BINS
    interpolate: bool = True

    def check(self) -> None:
        super().check()
        check_count("cell", self.cell)
        check_count("block", self.block)
        check_count("bins", self.bins, 2, 360)
        check_flag("interpolate", self.interpolate)

    def descriptors(self, image: Array) -> Descriptors:
        check_holds(image, self.cell * self.block, "one block")
        blocks = _blocks(image, self.cell, self.block, self.bins, self.interpolate)
        # The votes are sums of grey levels, and ε is meant for means on a scale of 0 to 1.
        l2_hys(blocks, EPSILON * 255 * self.cell**2, EPSILON, 0.0)
        centres = patch_grid(image, self.cell * self.block, self.cell)[2]
        return Descriptors(blocks, centres, image.shape[:2])


@kernel
def _blocks(image: Array, cell: int, block: int, bins: int, interpolate: bool) -> Floats:
    height, width, channels = image.shape
    rows, columns = height // cell, width // cell
    # Angles run over two turns of the bins, and half a bin to either side; they are folded later.
    slots = 2 * bins + 2
    votes, cells = (
        np.empty((columns, slots), np.float32),
        np.zeros((rows, columns, bins), np.float32),
    )
    work, lines = np.empty((2, width * channels), np.float32), np.empty((3, width), np.float32)
    magnitudes, angles, uppers = lines[0], lines[1], lines[2]
    lowers, flat = np.empty(width, np.uint32), votes.reshape(-1)
    starts = (np.arange(width) // cell * slots).astype(np.uint32)
    # Without interpolation, an angle on the edge between two bins belongs to the upper one.
    scale, shift = np.float32(bins), np.float32(0.5 if interpolate else 1 + 1e-6 * bins)
    for row in range(rows):
        votes[:] = 0
        for y in range(row * cell, (row + 1) * cell):
            gradient_row(image, y, work, magnitudes, angles)
            for x in range(width):
                position = angles[x] * scale + shift
                lower = np.int32(position)
                uppers[x] = (position - np.float32(lower)) * magnitudes[x] * np.float32(interpolate)
                lowers[x] = starts[x] + min(max(lower, 0), slots - 2 + (not interpolate))
            # Neighbours often share a bin, and would wait for each other; cells never do.
            for offset in range(cell):
                for x in range(offset, columns * cell, cell):
                    at = np.uint64(x)
                    flat[lowers[at]] += magnitudes[at] - uppers[at]
                    if interpolate:
                        flat[lowers[at] + np.uint32(1)] += uppers[at]
        for column in range(columns):
            own, out = votes[column], cells[row, column]
            for index in range(bins):
                out[index] = own[index + 1] + own[index + 1 + bins]
            out[bins - 1] += own[0]
            out[0] += own[slots - 1]
    rows, columns, run = rows - block + 1, columns - block + 1, block * bins
    blocks = np.empty((rows * columns, block * run), np.float32)
    for row in range(rows):
        for inner in range(block):
            source = cells[row + inner].reshape(-1)
            for column in range(columns):
                part, out = source[column * bins :], blocks[row * columns + column, inner * run :]
                for index in range(run):
                    out[index] = part[index]
    return blocks
