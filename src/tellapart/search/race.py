"""Deciding on a part of the images whether a backbone is worth its time."""

from dataclasses import replace

import numpy as np

from tellapart.numerics.axes import spread_sample
from tellapart.search.budget import SIZES
from tellapart.search.catalogue import OF_OBJECTS
from tellapart.search.entrants import Entrants
from tellapart.search.frozen import Frozen
from tellapart.search.judge import Judge
from tellapart.search.ladder import SMALL, leans_on

_PART, _IMAGES, _LEAST_OF_A_CLASS = 0.3, (150, 600), 8
_BEHIND = 1.2
_MANY, _LOOKED_AT = 10_000, 400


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


def is_for_a_network(entrants: Entrants) -> bool:
    """Say whether a network from scratch should have all of the time.

    That is so for many small images that are unlike web photos, if the backbone would take most of
    the budget just to read them.
    """
    bench, training, cache = entrants.bench, entrants.training, entrants.cache
    is_free = bench.weights and bench.options.size is None and bench.options.folds is None
    if not (is_free and bench.options.budget and len(training) >= _MANY and entrants.side <= SMALL):
        return False
    half = Frozen.default(bench, bench.default_views(SIZES[1]))
    if 2 * half.seconds(training, entrants.testing, cache) < bench.left():
        return False
    part = [training[row] for row in spread_sample(np.arange(len(training)), _LOOKED_AT)]
    if {entry.label for entry in part} != {entry.label for entry in training}:
        return False
    if leans_on(half.fit(part, cache, entrants.label)[2], OF_OBJECTS):
        return False
    bench.ledger.note("For this many small images, the time goes to a network from scratch.")
    return True
