"""Image gradients for HOG and SIFT, a row at a time: [−1, 0, 1] differences, zero on the border."""

import numpy as np

from tellapart.core.arrays import Array, Floats
from tellapart.numerics.compiled import inlined

# Abramowitz and Stegun, formula 4.4.49: atan(t)/t in powers of t², to 2e-8 on [0, 1].
_ATAN = tuple(
    np.float32(term / np.pi)
    for term in (
        *(0.0028662257, -0.0161657367, 0.0429096138, -0.0752896400, 0.1065626393),
        *(-0.1420889944, 0.1999355085, -0.3333314528, 1.0),
    )
)
_ZERO, _HALF, _ONE, _TWO, _TINY = map(np.float32, (0, 0.5, 1, 2, 1e-30))


@inlined
def half_turns(down: float, across: float) -> np.float32:
    """Return atan2(down, across)/π, from 0 to 2. Unlike the library's, it can be vectorised."""
    rise, run = abs(down), abs(across)
    ratio = min(rise, run) / (max(rise, run) + _TINY)
    square, series = ratio * ratio, _ZERO
    for term in _ATAN:
        series = series * square + term
    angle = series * ratio
    angle = _HALF - angle if rise > run else angle
    angle = _ONE - angle if across < 0 else angle
    return _TWO - angle if down < 0 else angle


@inlined
def gradient_row(image: Array, y: int, work: Floats, magnitudes: Floats, angles: Floats) -> None:
    """Fill in row y's magnitudes and `half_turns`, from the channel with the largest gradient.

    ``image`` is height × width × channels, and ``work`` is 2 × (width·channels).
    """
    height, width, channels = image.shape
    rows, down, across = image.reshape(height, width * channels), work[0], work[1]
    is_inside = 0 < y < height - 1
    above, below = rows[y - is_inside], rows[y + is_inside]
    for at in range(len(down)):
        down[at] = np.float32(below[at]) - np.float32(above[at])
    left, right, middle = rows[y], rows[y, 2 * channels :], across[channels:]
    for at in range(len(right)):
        middle[at] = np.float32(right[at]) - np.float32(left[at])
    for at in range(channels):
        across[at] = across[len(across) - 1 - at] = 0
    if channels == 3:
        for x in range(width):
            best_down, best_across = down[3 * x], across[3 * x]
            for at in (3 * x + 1, 3 * x + 2):
                wins = down[at] ** 2 + across[at] ** 2 > best_down**2 + best_across**2
                best_down = down[at] if wins else best_down
                best_across = across[at] if wins else best_across
            magnitudes[x], angles[x] = best_down, best_across
        for x in range(width):
            down[x], across[x] = magnitudes[x], angles[x]
    for x in range(width):
        magnitudes[x] = np.sqrt(down[x] * down[x] + across[x] * across[x])
        angles[x] = half_turns(down[x], across[x])
