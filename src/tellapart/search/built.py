"""The winner of a search, and what else can be learned while its features are at hand."""

import time
from typing import NamedTuple

import numpy as np

from tellapart.audit.grouping import given_groups
from tellapart.evaluation.growth import Growth, Retrial, growth
from tellapart.model.model import Member
from tellapart.search.familiar import Familiar
from tellapart.search.heads import Blend
from tellapart.search.labelled import Labelled

_SECONDS_TO_SPARE, _SHARE_TO_SPARE, _SECONDS_TO_END = 2.0, 0.15, 3.0
_WORTH_COMPARING = 0.1


class Built(NamedTuple):
    """``seconds`` is about what a ``retrial`` on all images takes. A network has none.

    ``familiar`` rests on the first member's views.
    """

    members: tuple[Member, ...]
    familiar: Familiar
    retrial: Retrial | None = None
    seconds: float = 0.0


def retried(
    built: Built, labelled: Labelled, blend: Blend, started: float, deadline: float
) -> tuple[float | None, Growth | None]:
    """Return the accuracy without the groups that were found, and the learning curve.

    Each is None where it would take more than a small part of the run.
    """
    plan, ungrouped, now = labelled.plan, None, time.perf_counter()
    if built.retrial is None or not plan.judged.any():
        return None, None
    left = deadline - _SECONDS_TO_END - now
    given = given_groups(labelled.entries)
    joined = np.bincount(plan.groups)[plan.groups] > np.bincount(given)[given]
    if joined.mean() >= _WORTH_COMPARING and not plan.by_validation and built.seconds < left:
        right = built.retrial(np.arange(len(given)), given)
        ungrouped = float(right.mean()) if len(right) else None
    spare = min(left - built.seconds, max(_SECONDS_TO_SPARE, _SHARE_TO_SPARE * (now - started)))
    if (1 + plan.by_validation) * built.seconds > spare:
        return ungrouped, None
    with_all = None if plan.by_validation or plan.trained_on else float(blend.right.mean())
    return ungrouped, growth(built.retrial, labelled.truth, plan.groups, with_all)
