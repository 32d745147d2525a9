"""Dropping a costly backbone early, if a part of the images shows that it adds nothing."""

from dataclasses import replace

import numpy as np

from tellapart.numerics.axes import spread_sample
from tellapart.search.entrants import Entrants
from tellapart.search.frozen import Frozen
from tellapart.search.judge import Judge

_PART, _IMAGES, _LEAST_OF_A_CLASS = 0.3, (150, 600), 8
_BEHIND = 1.2


def loses_early(frozen: Frozen, default: Frozen, entrants: Entrants) -> bool:
    """Fit both to the same part, whose views the full fit then finds in the cache.

    It loses if it is well behind alone, and its average with the default is no better either.
    """
    entries, classes, truth, plan, _ = entrants.labelled
    count = max(np.clip(_PART * len(entries), *_IMAGES), _LEAST_OF_A_CLASS * len(classes))
    if 2 * count > len(entries) or entrants.bench.options.folds is not None:
        return False
    groups = np.unique(plan.groups)
    some = np.isin(plan.groups, spread_sample(groups, int(len(groups) * count / len(entries))))
    if len(np.unique(truth[some])) < len(classes):
        return False
    part = [entries[row] for row in np.flatnonzero(some)]
    label = replace(entrants.label, fold_count=None)
    (labelled, _, first), (same, _, second) = (
        one.fit(part, entrants.cache, label) for one in (default, frozen)
    )
    if len(same.entries) != len(labelled.entries) or not labelled.plan.judged.any():
        return False
    judge, scores = Judge(labelled), [one.held_out.scores for one in (first, second)]
    usual, alone, together = (judge(x).brier.mean() for x in (*scores, np.mean(scores, axis=0)))
    return bool(alone > _BEHIND * usual and together > usual)
