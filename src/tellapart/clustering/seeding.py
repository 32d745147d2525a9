"""Starting centres by greedy k-means++ (Arthur and Vassilvitskii 2007).

Each new centre is the best of six rows, drawn in proportion to their squared distance from the
centres so far. A large job is seeded from a sample and its principal components, as the cost would
otherwise exceed that of all rounds.
"""

import numpy as np

from tellapart.core.arrays import Floats, Ints
from tellapart.numerics import lanes
from tellapart.numerics.axes import leading_axes, spread_sample
from tellapart.numerics.compiled import summing_kernel
from tellapart.numerics.panels import ROWS, meet, squared_norms, to_panels

_LEAST_SAMPLE, _SAMPLE_PER_CENTRE = 10_000, 8
_MOST_WORK, _AXES = 3e9, 48


def plus_plus(X: Floats, count: int, random: np.random.RandomState) -> Floats:
    """Return ``count`` of the rows of X."""
    size = max(_LEAST_SAMPLE, _SAMPLE_PER_CENTRE * count)
    sample = X if len(X) <= size else X[random.choice(len(X), size, replace=False)]
    centred = np.ascontiguousarray(sample - sample.mean(axis=0))
    if count * centred.size > _MOST_WORK and X.shape[1] > 2 * _AXES and centred.any():
        centred = centred @ leading_axes(spread_sample(centred, 2048), _AXES)[0]
    norms = squared_norms(centred)
    return sample[_choose(centred, norms, to_panels(centred, norms), random.rand(count, ROWS))]


@summing_kernel
def _choose(X: Floats, norms: Floats, panels: Floats, draws: Floats) -> Ints:
    chosen, width = np.empty(len(draws), np.intp), panels.shape[2]
    closest = np.full(len(X), np.inf, X.dtype)
    tried = np.empty((ROWS, len(panels) * width), X.dtype)
    candidates = np.full(ROWS, int(draws[0, 0] * len(X)))
    for step in range(len(draws)):
        if step:
            _draw(closest, np.sort(draws[step]), candidates)
        for panel in range(len(panels)):
            met = meet(X, candidates, 0, ROWS, panels, panel)
            for slot in range(ROWS):
                lanes.store(tried[slot], panel * width, met[slot])
        best, least = 0, np.inf
        for slot in range(ROWS):
            distances, norm, total = tried[slot], norms[candidates[slot]], 0.0
            for row in range(len(X)):
                distances[row] = min(max(distances[row] + norm, norm - norm), closest[row])
                total += distances[row]
            if total < least:
                best, least = slot, total
        chosen[step] = candidates[best]
        for row in range(len(X)):
            closest[row] = tried[best, row]
        closest[chosen[step]] = 0
    return chosen


@summing_kernel
def _draw(weights: Floats, rising: Floats, out: Ints) -> None:
    total = 0.0
    for row in range(len(weights)):
        total += weights[row]
    row, passed = 0, np.float64(weights[0])
    for slot in range(len(rising)):
        while passed <= rising[slot] * total and row < len(weights) - 1:
            row += 1
            passed += weights[row]
        out[slot] = row
