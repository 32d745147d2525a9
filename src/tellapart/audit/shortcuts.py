"""Whether something other than the subject gives the label away: size, format or borders."""

from typing import NamedTuple

import numpy as np

from tellapart.audit.roll import Roll
from tellapart.core.arrays import Floats, Ints
from tellapart.evaluation.intervals import rate
from tellapart.numerics.axes import spread_sample

_SAMPLE, _VOTERS = 1500, 5
_LEAST_SKILL = {"size": 0.3, "format": 0.3, "borders": 0.6}
"""Of the way from chance to perfect. A texture or a scene rightly shows in its borders too."""


class Shortcut(NamedTuple):
    """The held-out balanced accuracy from ``cue`` alone, and that of guessing."""

    cue: str
    balanced_accuracy: float
    chance: float


def shortcuts(roll: Roll, groups: Ints) -> list[Shortcut]:
    rows = spread_sample(np.arange(len(roll)), _SAMPLE)
    forms = [roll.subjects[row].form for row in rows]
    kinds = np.unique([f"{form.format} {form.is_grey}" for form in forms], return_inverse=True)[1]
    thumbnails = roll.thumbnails[rows].astype(np.float64)
    ring = np.hstack([thumbnails[:, [0, -1]], thumbnails[:, :, [0, -1]].swapaxes(1, 2)])
    cues = {
        "size": np.log([form[:2] for form in forms]),
        "format": np.eye(kinds.max() + 1)[kinds],
        "borders": ring.reshape(len(rows), -1),
    }
    if np.median(cues["size"].min(axis=1)) < np.log(len(ring[0, 0])):
        del cues["borders"]  # In so small an image, the outermost pixels are part of the subject.
    truth, found = np.unique(roll.truth[rows], return_inverse=True)[1], []
    weights, chance = 1 / np.bincount(truth)[truth], 1 / (int(truth.max()) + 1)
    for cue, values in cues.items():
        if chance == 1 or (values == values[0]).all():
            continue
        score = rate(_votes(values, truth, weights, groups[rows]) == truth, groups[rows], weights)
        if (
            score
            and score.low > chance
            and score.value - chance >= _LEAST_SKILL[cue] * (1 - chance)
        ):
            found.append(Shortcut(cue, score.value, chance))
    return found


def _votes(values: Floats, truth: Ints, weights: Floats, groups: Ints) -> Ints:
    """Let the nearest images of other groups vote. Sizes and formats tie, so all that tie do."""
    squares = np.square(values).sum(axis=1)
    distances = squares[:, None] + squares - 2 * values @ values.T
    distances[groups[:, None] == groups] = np.inf
    rank = min(_VOTERS, len(truth)) - 1
    reach = np.partition(distances, rank, axis=1)[:, rank, None] + 1e-9
    votes = ((distances <= reach) & np.isfinite(distances)) * weights
    return (votes @ np.eye(truth.max() + 1)[truth]).argmax(axis=1)
