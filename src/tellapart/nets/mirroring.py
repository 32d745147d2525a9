"""Deciding from held-out images whether mirrored ones keep their class."""

import numpy as np

from tellapart.core.arrays import Floats, Ints

_LEAST_TOLD_APART = 0.7
_MOST_LOST = 0.03


def is_harmless(plain: Floats, mirrored: Floats, truth: Ints) -> bool:
    """Compare the scores that a network trained without mirroring gives both forms of each image.

    Equal accuracy is not enough: a network that cannot yet tell a left arrow from a right one loses
    nothing by a mirror. So it must also tell every two classes apart, in both forms, beyond chance.
    """
    counts = np.bincount(truth, minlength=plain.shape[1])
    if not counts.all():
        return False
    two_deviations = np.sqrt(1 / counts[:, None] + 1 / counts) / 2
    needed = np.maximum(_LEAST_TOLD_APART, 0.5 + two_deviations)
    np.fill_diagonal(needed, 0)
    for scores in (plain, mirrored):
        wins = np.zeros(needed.shape)
        np.add.at(wins, truth, scores[np.arange(len(truth)), truth, None] > scores)
        wins /= counts[:, None]
        if ((wins + wins.T) / 2 < needed).any():
            return False
    before, after = plain.argmax(axis=1) == truth, mirrored.argmax(axis=1) == truth
    lost = before.sum() - after.sum()
    return bool(lost <= min(_MOST_LOST * len(truth), 2 * np.sqrt((before != after).sum())))
