"""The ridge head on a backbone's features, with which fine-tuning starts and ends."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from torch import Tensor

from tellapart.classifiers.head import LinearHead
from tellapart.classifiers.ridge import fit_dual
from tellapart.core.arrays import Floats, Ints
from tellapart.evaluation.calibration import Calibration
from tellapart.evaluation.folds import members_of
from tellapart.evaluation.held_out import HeldOut
from tellapart.nets.feed import Feed
from tellapart.nets.network import Network
from tellapart.nets.stepper import autocast

AT_ONCE = 32
_PENALTIES = (0.05, 0.25, 1.25)
_VARIANCE_FLOOR = 0.1


class Probe(NamedTuple):
    """``head`` gives logits from (features − mean) / deviation; ``loss`` is its held-out error."""

    mean: Floats
    deviation: Floats
    head: LinearHead
    loss: float


class Rows(NamedTuple):
    """A trunk's features, with the class and the group of each row."""

    features: Floats
    truth: Ints
    groups: Ints


class Clock(NamedTuple):
    """Readings of `time.perf_counter`: when to stop, and when even if images are still unseen."""

    soft: float
    hard: float = math.inf


def rows_of(
    network: Network,
    feed: Feed,
    precision: str,
    most: int,
    clock: Clock,
    augment: Callable[[Tensor], Tensor] | None = None,
) -> Rows:
    """Return up to ``most`` rows from the first module of the body.

    With ``augment``, changed copies follow once every image has had its turn.
    """
    count, trunk = len(feed), network.eval().body.get_submodule("0")
    order = np.random.default_rng(0).permutation(count)
    # Class after class in turn, so that even a few images cover them all.
    by_class = order[np.argsort(feed.truth[order], kind="stable")]
    turns = np.arange(count) - np.searchsorted(feed.truth[by_class], feed.truth[by_class])
    order = np.resize(
        by_class[np.argsort(turns, kind="stable")], most if augment else min(most, count)
    )
    starts = [*range(0, min(count, len(order)), AT_ONCE), *range(count, len(order), AT_ONCE)]

    def features(images: Tensor, *, is_copy: bool) -> Tensor:
        planes = network.standardised(images, augment if is_copy else None)
        with autocast(precision, feed.device):
            return trunk(planes)

    found = []
    for start, batch in zip(starts, np.split(order, starts[1:]), strict=True):
        found.append(feed.part(batch).through(partial(features, is_copy=start >= count), AT_ONCE))
        if time.perf_counter() > (clock.soft if start + len(batch) >= count else clock.hard):
            break
    taken = feed.part(order[: sum(map(len, found))])
    return Rows(np.concatenate(found), taken.truth, taken.groups)


def fit_probe(given: Rows, spans: list[slice], class_count: int) -> Probe:
    """Fit ridge to those spans of the features, each of equal weight, judging it by groups."""
    parts, (_, truth, groups) = [given.features[:, span] for span in spans], given
    features = np.hstack(parts)
    variances = [part.var(axis=0) for part in parts]
    deviation = np.sqrt(
        np.concatenate([own + (_VARIANCE_FLOOR * own.mean() or 1) for own in variances])
    )
    shares = np.concatenate(
        [np.full(part.shape[1], (len(parts) * part.shape[1]) ** -0.5) for part in parts]
    )
    mean = features.mean(axis=0)
    rows = (features - mean) * (shares / deviation).astype(np.float32)
    gram, targets = rows @ rows.T, np.eye(class_count, dtype=np.float32)[truth]
    fits = [fit_dual(gram, targets, penalty, members_of(groups)) for penalty in _PENALTIES]
    losses = [
        float(np.square(np.nan_to_num(fit.held_out) - targets).sum(axis=1).mean()) for fit in fits
    ]
    best = fits[int(np.argmin(losses))]
    even = np.full(class_count, 1 / class_count)
    held_out = HeldOut("out-of-fold", np.nan_to_num(best.held_out), truth, groups)
    sharpness = Calibration.fit(held_out, even).sharpness
    head = LinearHead(
        sharpness * (best.coefficients.T @ rows) * shares, sharpness * targets.mean(axis=0)
    )
    return Probe(mean, deviation, head, min(losses))
