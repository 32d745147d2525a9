"""Averaging or picking candidates by their held-out loss, and correcting the score for it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tellapart.core.arrays import Bools, Floats, Ints
from tellapart.core.errors import TellapartError
from tellapart.evaluation.intervals import Rate, group_numbers, rate
from tellapart.evaluation.measures import inflation_of
from tellapart.evaluation.planning import hoeffding_margin

_SHARPNESS = 20.0
_RESAMPLES = 200
_SCORES_AT_ONCE = 4_000_000


def squared_errors(scores: Floats, truth: Ints) -> Floats:
    """Return (candidates, n) distances from scores (candidates, n, classes) to the indicators."""
    own = scores[:, np.arange(len(truth)), truth]
    return np.maximum(np.einsum("mnc,mnc->mn", scores, scores, dtype=np.float64) - 2 * own + 1, 0)


def blend_weights(losses: Floats) -> Floats:
    """Weigh the candidates on the last axis: each 5% more loss than the best costs a factor e."""
    best = losses.min(axis=-1, keepdims=True)
    weights = np.exp(-_SHARPNESS * (losses - best) / np.maximum(best, 1e-12))
    return weights / weights.sum(axis=-1, keepdims=True)


def chance_of_being_right(
    scores: Floats,
    losses: Floats,
    truth: Ints,
    groups: Ints,
    decide: Callable[[Floats], Ints],
    rng: np.random.Generator,
) -> Floats:
    """Return, for each row, how often it is right when it had no say in the candidates' weights.

    This is bootstrap bias-corrected cross-validation (Tsamardinos et al., Machine Learning 2018):
    resample the groups, weigh the candidates on the resample, and score on the groups left out.
    The mean of the result is the accuracy without the optimism of selection.

    ``scores`` is (candidates, n, classes), and ``losses`` (candidates, n).
    """
    groups, is_left_out, totals = _resampled(losses, groups, rng)
    weights = blend_weights(totals).astype(np.float32)
    chances = np.empty(len(truth))
    step = max(1, _SCORES_AT_ONCE // (_RESAMPLES * scores.shape[2]))
    for start in range(0, len(truth), step):
        rows = slice(start, start + step)
        right = decide(np.tensordot(weights, scores[:, rows], axes=1)) == truth[rows]
        counted = is_left_out[:, groups[rows]]
        chances[rows] = (right & counted).sum(axis=0) / counted.sum(axis=0)
    return chances


def chance_when_picking(
    right: Floats, losses: Floats, groups: Ints, rng: np.random.Generator
) -> Floats:
    """Like `chance_of_being_right`, where the candidate with the least loss is picked.

    ``right`` and ``losses`` are (candidates, n).
    """
    groups, is_left_out, totals = _resampled(losses, groups, rng)
    hits, turns = np.zeros((2, len(groups)))
    for left_out, winner in zip(is_left_out, totals.argmin(axis=1), strict=True):
        hits += (counted := left_out[groups]) * right[winner]
        turns += counted
    return hits / turns


def optimism_of(
    values: Floats, losses: Floats, groups: Ints, weights: Floats, rng: np.random.Generator
) -> float:
    """Return what a weighted mean of ``values`` (candidates, n) gains from `blend_weights`."""
    groups, is_left_out, totals = _resampled(losses, groups, rng)
    chosen = (is_left_out.T @ blend_weights(totals)) / is_left_out.sum(axis=0)[:, None]
    fair = np.einsum("nm,mn->n", chosen[groups], values)
    return max(0.0, float((blend_weights(losses.sum(axis=1)) @ values - fair) @ weights))


class Best(NamedTuple):
    """The winner's position and plain score, its ``corrected`` one, and Hoeffding's margin."""

    winner: int
    plain: float
    corrected: Rate
    hoeffding: float


def best_of(labels: ArrayLike, predictions: ArrayLike, groups: ArrayLike | None = None) -> Best:
    """Pick the most accurate of the candidates' out-of-fold ``predictions`` (candidates, n).

    Give every candidate that was tried, the losers too.
    """
    truth, table = np.asarray(labels), np.asarray(predictions)
    if not table.size or table.shape[1:] != truth.shape:
        raise TellapartError("Give a row of predictions for each candidate, one for each label.")
    right, numbers = 1.0 * (table == truth), group_numbers(groups, len(truth))
    chances = chance_when_picking(right, 1 - right, numbers, np.random.default_rng(0))
    corrected = rate(chances, numbers, inflation=inflation_of("out-of-fold"))
    assert corrected is not None
    winner, margin = (
        int(right.sum(axis=1).argmax()),
        hoeffding_margin(len(right), numbers.max() + 1),
    )
    return Best(winner, float(right[winner].mean()), corrected, margin)


def _resampled(
    losses: Floats, groups: Ints, rng: np.random.Generator
) -> tuple[Ints, Bools, Floats]:
    """Return the groups numbered from 0, and what each resample leaves out and loses."""
    groups = np.unique(groups, return_inverse=True)[1]
    count = groups.max() + 1
    group_losses = np.stack([np.bincount(groups, row) for row in losses], axis=1)
    is_left_out = np.empty((_RESAMPLES, count), bool)
    totals = np.empty((_RESAMPLES, len(losses)))
    for resample in range(_RESAMPLES):
        draws = np.bincount(rng.integers(count, size=count), minlength=count)
        # A lone group can never be left out; it gets the even losses that no rows would give.
        draws *= count > 1
        is_left_out[resample], totals[resample] = draws == 0, np.dot(draws, group_losses)
    return groups, is_left_out, totals
