"""Finding other views of one scene or object from the images alone.

No one distance parts those from mere lookalikes, so there are two rules. A pair that stands far
apart from all its other neighbours is always related. Looser clusters count only where they
demonstrably leak: where an image's nearest neighbour has its label far more often than the nearest
outside its cluster. They must also stand somewhat apart, which the styles within a class
do not.

Clusters are formed without labels. Holding out only the neighbours of an image's own class would
push the estimate below the truth.
"""

import numpy as np

from tellapart.audit.likeness import looks
from tellapart.audit.roll import Roll
from tellapart.core.arrays import Bools, Floats, Ints
from tellapart.core.threads import map_blocks
from tellapart.evaluation.folds import link_groups
from tellapart.numerics.axes import spread_sample
from tellapart.numerics.close_pairs import most_similar

_NEIGHBOURS, _LINKS = 20, 6
_TIGHT, _CLOSE, _LOOSE = 0.25, 0.65, 0.75
_SLACK, _LIMITS = 0.35, (0.67, 0.78)
"""Distances, as shares of the usual one."""
_LEAK_FACTORS, _VERY_ALIKE = (5, 3), 0.38
"""Less proof is needed where most images have a very close neighbour."""
_ISOLATED = (0.55, 0.3)
"""On each scale, the distance to the nearest image as a share of that to the nearest outside."""
_MOST_OF_A_CLASS, _LONGEST_RUN = 0.6, 500
_SAMPLE, _PROBES = 1500, 1000
_PAIRS_AT_ONCE = 4_000_000


class Views:
    """Each image's nearest others, and the clusters that they form."""

    def __init__(self, roll: Roll) -> None:
        self.roll, self._rows = roll, looks(roll.thumbnails)
        products, self._others = most_similar(self._rows, _NEIGHBOURS)
        self._distances = np.maximum(1 - products, 0)

    def tight(self, kinds: Ints) -> Ints:
        """Number the tight clusters. Only images of one kind are joined, and none of kind −1."""
        return self._clusters(self._local_scales(0.5), _TIGHT, kinds)

    def leaking(self, kinds: Ints, asking: Bools, among: Bools) -> Ints | None:
        """Return loose clusters, if ``asking`` images get their labels from those ``among`` them.

        They are sought on two scales: of a few views each, and of a long run of frames.
        """
        truth, found = self.roll.truth, None
        probes = spread_sample(np.flatnonzero(asking), _PROBES)
        known: Ints = np.arange(len(truth))

        def clusters(scales: Floats, limit: float) -> Ints:
            return link_groups(known.tolist(), self._clusters(scales, limit, kinds).tolist())

        for scales, isolation in zip(
            (self._local_scales(0.8), self._wide_scales()), _ISOLATED, strict=True
        ):
            inside = self.nearest_outside(probes, known, among)
            gaps = self._gaps(probes, inside)
            ratios = gaps / self._between(scales, probes, inside)
            close = (inside >= 0) & (ratios < _CLOSE)
            rows = probes[close]
            factor = _LEAK_FACTORS[int(len(rows) > 0 and np.median(ratios) < _VERY_ALIKE)]
            least = factor * ((truth[inside[close]] != truth[rows]).sum() + 2)
            if least > len(rows):
                continue
            outside = self.nearest_outside(rows, clusters(scales, _LOOSE), among)
            is_apart = np.median(gaps[close] / self._gaps(rows, outside)) < isolation
            if is_apart and (truth[outside] != truth[rows]).sum() >= least:
                # Views that are very alike need less slack, which would only join subjects.
                found = known = clusters(scales, np.clip(np.median(ratios) + _SLACK, *_LIMITS))
        return found

    def nearest_outside(self, rows: Ints, groups: Ints, among: Bools) -> Ints:
        """Return each row's nearest image ``among`` those of other groups, or −1."""

        def block(at: slice) -> Ints:
            products = self._rows[rows[at]] @ self._rows.T
            products[(groups[rows[at], None] == groups) | ~among] = -np.inf
            return np.where(products.max(axis=1) > -np.inf, products.argmax(axis=1), -1)

        blocks = map_blocks(block, len(rows), max(1, _PAIRS_AT_ONCE // len(groups)))
        return np.concatenate([rows[:0], *blocks])

    def _gaps(self, first: Ints, second: Ints) -> Floats:
        return (1 - np.einsum("nd,nd->n", self._rows[first], self._rows[second])).clip(min=1e-6)

    def _local_scales(self, share: float) -> Floats:
        """Return each image's distance to its last neighbour within that share of its class."""
        ranks = (share * (self.roll.class_sizes - 1)).astype(np.intp).clip(1, _NEIGHBOURS - 1)
        return self._distances[np.arange(len(ranks)), ranks].clip(1e-3, 2)

    def _wide_scales(self) -> Floats:
        """Return each image's distance to a far neighbour that is still within its class."""
        sizes, sample = self.roll.class_sizes, spread_sample(self._rows, _SAMPLE)
        ranks = np.minimum(0.4 * sizes, _LONGEST_RUN) * len(sample) / len(sizes)
        places = len(sample) - 1 - ranks.astype(np.intp).clip(2, len(sample) - 1)

        def block(at: slice) -> Floats:
            ordered = np.sort(self._rows[at] @ sample.T)
            return 1 - ordered[np.arange(len(ordered)), places[at]]

        return np.concatenate(list(map_blocks(block, len(sizes), 1024))).clip(min=1e-3)

    @staticmethod
    def _between(scales: Floats, first: Ints, second: Ints) -> Floats:
        return np.sqrt(scales[first] * scales[second])

    def _clusters(self, scales: Floats, limit: float, kinds: Ints) -> Ints:
        """Join along the shortest links first, by the mean of single and average linkage.

        Single linkage alone would chain a whole class; average linkage alone would cut up a video.
        """
        count = len(scales)
        first, second = np.arange(count).repeat(_LINKS), self._others[:, :_LINKS].ravel()
        ratios = self._distances[:, :_LINKS].ravel() / self._between(scales, first, second)
        allowed = np.flatnonzero(
            (ratios < limit) & (kinds[first] == kinds[second]) & (kinds[first] >= 0)
        )
        pairs = np.minimum(first, second)[allowed] * count + np.maximum(first, second)[allowed]
        links = allowed[np.unique(pairs, return_index=True)[1]]
        links = links[ratios[links].argsort()]
        clusters, members = list(range(count)), [[row] for row in range(count)]
        sums, scale_sums = list(self._rows), scales.tolist()
        room = (_MOST_OF_A_CLASS * self.roll.class_sizes).clip(min=2).tolist()
        for a, b, ratio in zip(*(x[links].tolist() for x in (first, second, ratios)), strict=True):
            a, b = clusters[a], clusters[b]
            size, other = len(members[a]), len(members[b])
            if a == b or size + other > max(room[a], room[b]):
                continue
            distance = 1 - float(sums[a].dot(sums[b])) / (size * other)
            usual = (scale_sums[a] * scale_sums[b] / (size * other)) ** 0.5
            if ratio + distance / usual < 2 * limit:
                a, b = (a, b) if size >= other else (b, a)
                for row in members[b]:
                    clusters[row] = a
                members[a] += members[b]
                sums[a], scale_sums[a] = sums[a] + sums[b], scale_sums[a] + scale_sums[b]
        return np.array(clusters)
