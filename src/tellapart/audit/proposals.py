"""Groups that folders, file names and capture times propose, and that the images must confirm."""

import re
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from tellapart.audit.roll import Roll, Subject
from tellapart.audit.views import Views
from tellapart.core.arrays import Bools, Ints
from tellapart.data.names import folded, split_role
from tellapart.evaluation.folds import link_groups
from tellapart.numerics.axes import spread_sample

_MOST_WORDS, _BURST_SECONDS = 5, 10
_MOST_OF_A_CLASS = 0.4
"""A larger part of a class is taken for a source or a kind, and not for one subject."""
_PROBES, _LEAST_AGREEMENT, _LEAST_DEVIATIONS = 1000, 0.25, 4
_WORD = re.compile(r"\d+|[^\W\d_]+")

Keys = Sequence[Hashable | None]


def proposals(roll: Roll) -> list[tuple[str, Ints]]:
    """Return what each proposal goes by, and its groups. The finest comes first."""
    found = []
    for source, keys in _keys(roll.subjects):
        if len(set(keys)) in (1, len(keys)):
            continue
        groups = link_groups(keys)
        cells = np.unique(groups * len(roll) + roll.truth, return_inverse=True, return_counts=True)
        is_large = (cells[2][cells[1]] > _MOST_OF_A_CLASS * roll.class_sizes) & (
            cells[2][cells[1]] > 1
        )
        alone = len(roll) + np.arange(len(roll))
        groups = np.where(np.isin(groups, groups[is_large]), alone, groups)
        if (count := len(np.unique(groups))) < len(roll):
            found.append((count, source, groups))
    return [(source, groups) for _, source, groups in sorted(found, key=lambda item: -item[0])]


def is_confirmed(views: Views, proposed: Ints, known: Ints, asking: Bools, among: Bools) -> bool:
    """Say whether images find their nearest neighbour in their proposed group more than by chance.

    The neighbour is taken from ``among`` the other ``known`` groups, and chance is reckoned within
    its class, so that neither those groups nor the classes can confirm anything.
    """
    truth = views.roll.truth
    rows = spread_sample(np.flatnonzero(asking & (np.bincount(proposed)[proposed] > 1)), _PROBES)
    nearest = views.nearest_outside(rows, known, among)
    rows, nearest = rows[nearest >= 0], nearest[nearest >= 0]

    def sharing(keys: Ints) -> Ints:
        """Count, in each neighbour's class, the images that share the row's key."""
        cells = np.sort((keys * len(truth) + truth)[among])
        wanted = keys[rows] * len(truth) + truth[nearest]
        return np.searchsorted(cells, wanted, "right") - np.searchsorted(cells, wanted)

    both = np.unique(proposed * len(truth) + known, return_inverse=True)[1]
    chances = (sharing(proposed) - sharing(both)) / (sharing(0 * truth) - sharing(known))
    excess = (proposed[rows] == proposed[nearest]).sum() - chances.sum()
    # Neighbours are often mutual, which doubles the variance.
    deviation = np.sqrt(2 * (chances * (1 - chances)).sum() + 1)
    room = (1 - chances)[chances > 0].sum()
    return bool(excess >= max(_LEAST_AGREEMENT * room, _LEAST_DEVIATIONS * deviation))


def _keys(subjects: Sequence[Subject]) -> Iterator[tuple[str, Keys]]:
    places, stems = [], []
    for subject in subjects:
        *folders, file = folded(subject.name).replace("\\", "/").split("/")
        # What lies above the class folder differs between splits, and names no subject.
        label = folded(subject.label)
        below = folders[folders.index(label) + 1 :] if label in folders else folders
        places.append(tuple(folder for folder in below if not split_role(folder)))
        stems.append(tuple(_WORD.findall(file.rpartition(".")[0] or file)))
    starts: list[tuple[str, Keys]] = [
        ("folder", [place[:depth] if len(place) >= depth else None for place in places])
        for depth in range(1, 1 + min(3, max(map(len, places))))
    ]
    for length in range(1, min(_MOST_WORDS + 1, max(map(len, stems)))):
        pairs = zip(places, stems, strict=True)
        starts.append(
            ("file name", [(a, b[:length]) if len(b) >= length else None for a, b in pairs])
        )
    for source, keys in starts:
        yield source, [key and (one.label, key) for one, key in zip(subjects, keys, strict=True)]
        yield source, keys
    bursts: list[int | None] = [None] * len(subjects)
    burst, last = 0, -np.inf
    for taken, row in sorted((s.form.taken, row) for row, s in enumerate(subjects) if s.form.taken):
        burst, last = burst + (taken - last > _BURST_SECONDS), taken
        bursts[row] = burst
    yield "capture time", bursts
