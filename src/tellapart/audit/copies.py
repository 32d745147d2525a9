"""Finding images that are the same picture, resized or saved again."""

import numpy as np

from tellapart.audit.likeness import LUMA, patterns
from tellapart.audit.roll import Roll
from tellapart.core.arrays import Ints
from tellapart.numerics.close_pairs import most_similar

_NEIGHBOURS = 16
_MOST_DISTANCE, _MOST_RATIO = 0.08, 0.12
_MOST_TINT = 12
_PAIRS_AT_ONCE = 4096


def near_copies(roll: Roll) -> Ints:
    """Return pairs (n, 2) of positions. Files with the same bytes are represented by the first.

    A pair must be close in three ways: in its grey pattern; in comparison with each image's other
    neighbours, so that a class of lookalikes is no heap of copies; and in its grey levels, by no
    more than resampling explains.
    """
    fingerprints = [subject.fingerprint for subject in roll.subjects]
    distinct = np.sort(np.unique(fingerprints, return_index=True)[1])
    if len(distinct) < 2:
        return np.empty((0, 2), np.intp)
    thumbnails = roll.thumbnails if len(distinct) == len(roll) else roll.thumbnails[distinct]
    products, others = most_similar(patterns(thumbnails), _NEIGHBOURS)
    distances = np.minimum(1 - products, 2)
    rank = (roll.class_sizes[distinct] // 2).clip(1, _NEIGHBOURS - 1)
    usual = distances[np.arange(len(distinct)), rank]
    limit = np.minimum(_MOST_RATIO * np.minimum(usual[:, None], usual[others]), _MOST_DISTANCE)
    # A blank thumbnail could be of anything.
    has_detail = np.ptp(thumbnails[..., 1], axis=(1, 2)) > 8
    rows, ranks = np.nonzero((distances < limit) & has_detail[:, None] & (limit > 1e-5))
    pairs = np.unique(np.sort(distinct[np.column_stack([rows, others[rows, ranks]])]), axis=0)
    sides = np.array([min(subject.form[:2]) for subject in roll.subjects])

    def agreeing(some: Ints) -> Ints:
        gaps = roll.thumbnails[some[:, 0]].astype(np.float32) - roll.thumbnails[some[:, 1]]
        grey = np.sqrt(np.square(gaps @ LUMA).mean(axis=(1, 2)))
        tint = np.sqrt(np.square(gaps).mean(axis=(1, 2, 3)))
        return some[(grey <= 0.9 + 130 / sides[some].min(axis=1)) & (tint <= _MOST_TINT)]

    blocks = np.array_split(pairs, 1 + len(pairs) // _PAIRS_AT_ONCE)
    return np.concatenate([agreeing(block) for block in blocks])
