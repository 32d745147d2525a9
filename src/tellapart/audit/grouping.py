"""Deciding which images must be held out together, and which test images are not new."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tellapart.audit.copies import near_copies
from tellapart.audit.proposals import is_confirmed, proposals
from tellapart.audit.roll import Roll, Subject
from tellapart.audit.views import Views
from tellapart.core.arrays import Bools, Ints
from tellapart.evaluation.folds import link_groups

_LEAST_FOR_VIEWS = 4


class Grouping(NamedTuple):
    """``groups`` joins named groups, exact copies and all that was found.

    ``found`` says how many images each kind of evidence joined to another.
    """

    groups: Ints
    found: dict[str, int]


def given_groups(subjects: Sequence[Subject]) -> Ints:
    return link_groups([one.group for one in subjects], [one.fingerprint for one in subjects])


def copy_sets(roll: Roll) -> Ints:
    """Number the images so that exact and near copies are equal."""
    return link_groups([one.fingerprint for one in roll.subjects], pairs=near_copies(roll).tolist())


def group(roll: Roll, splits: Ints | None = None) -> Grouping:
    """Find the groups. ``splits`` marks the images of a validation split with 1.

    Named groups are never joined by what is found, since a few lookalikes would chain them all.
    """
    groups = given_groups(roll.subjects)
    is_named = np.array([subject.group is not None for subject in roll.subjects])
    found: dict[str, int] = {}
    if is_named.all():
        return Grouping(groups, found)

    def take(source: str, merged: Ints) -> Ints:
        if grown := int((np.bincount(merged)[merged] > np.bincount(groups)[groups]).sum()):
            found[source] = max(grown, found.get(source, 0))
        return merged

    every, unnamed = np.arange(len(roll)), ~is_named
    if len(roll) >= _LEAST_FOR_VIEWS:
        views = Views(roll)
        for source, proposed in proposals(roll):
            if is_confirmed(views, proposed, groups, unnamed, unnamed):
                keys = np.where(unnamed, proposed, -1 - every)
                groups = take(source, link_groups(groups.tolist(), keys.tolist()))
                is_named |= unnamed & (np.bincount(proposed)[proposed] > 1)
    pairs = near_copies(roll)
    pairs = pairs[~is_named[pairs].all(axis=1)]
    groups = take("near copies", link_groups(groups.tolist(), pairs=pairs.tolist()))
    if len(roll) >= _LEAST_FOR_VIEWS and not is_named.all():
        # Copies leak too, but say nothing of the looser clusters.
        is_first = np.isin(every, np.unique(groups, return_index=True)[1])
        if (clusters := views.leaking(-1 * is_named, ~is_named & is_first, is_first)) is None:
            # Without that proof, a validation split keeps its most typical images.
            clusters = views.tight(np.where(is_named, -1, 0 if splits is None else splits))
        groups = take("related views", link_groups(groups.tolist(), clusters.tolist()))
    return Grouping(groups, found)


class Leaks(NamedTuple):
    """For each new image, an old one that it copies and one that it is related to, or −1."""

    copy_of: Ints
    related_to: Ints


def leaks(old: Sequence[Subject], new: Sequence[Subject]) -> Leaks:
    roll = Roll([*old, *new])
    is_old = np.arange(len(roll)) < len(old)
    copies = copy_sets(roll)
    copy_of, related_to = _old_member(copies, is_old), np.full(len(new), -1)
    # The user's own groups say which images are related.
    asking = np.append(np.zeros(len(old), bool), copy_of < 0)
    asking &= np.array([subject.group is None for subject in roll.subjects])
    if len(roll) < _LEAST_FOR_VIEWS or not asking.any():
        return Leaks(copy_of, related_to)
    views = Views(roll)
    for _, proposed in proposals(roll):
        if is_confirmed(views, proposed, np.arange(len(roll)), asking, is_old):
            return Leaks(copy_of, _old_member(proposed, is_old))
    if (clusters := views.leaking(np.zeros(len(roll), np.intp), asking, is_old)) is not None:
        related_to = np.where(asking[len(old) :], _old_member(clusters, is_old), -1)
    return Leaks(copy_of, related_to)


def _old_member(groups: Ints, is_old: Bools) -> Ints:
    member = np.full(groups.max() + 1, -1)
    member[groups[is_old]] = np.flatnonzero(is_old)
    return member[groups[~is_old]]
