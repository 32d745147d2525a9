"""Choosing among entrants and their weighted averages: the fastest within noise of the best.

Entrants that every fold has scored are settled first. That choice then meets those that have only
one fold, such as networks, on the images of that fold.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from tellapart.core.arrays import Floats
from tellapart.search.entrant import Entrant
from tellapart.search.judge import Judge, Marks
from tellapart.search.labelled import Labelled

_AVERAGED, _MOST_IN_ONE = 5, 3
_LOGITS_PER_SCORE = 3
"""Calibration starts from this sharpness."""
_SMOOTHING = 0.1
_NEGLIGIBLE = 0.002
"""A Brier score, which is about a tenth of a point of accuracy."""


class Taste(NamedTuple):
    """Noise is this many standard errors of a paired difference, up to a ``share`` of the loss.

    Without that limit, a few dozen images could never show the fastest to be worse.
    """

    errors: float = 1.0
    share: float = 0.04


class Contender(NamedTuple):
    """An entrant, or an average. ``factors`` multiply the scores of entrants, by their numbers.

    ``right`` is each row's chance of being right without the optimism of the choices so far.
    ``seconds`` is the time to predict one image.
    """

    factors: dict[int, float]
    shares: dict[int, float]
    scores: Floats
    right: Floats
    optimism: float
    seconds: float
    is_exportable: bool

    @classmethod
    def of(
        cls, number: int, entrant: Entrant, right: Floats, seconds: float, *, is_exportable: bool
    ) -> "Contender":
        alone = {number: 1.0}
        return cls(alone, alone, entrant.scores, right, entrant.optimism, seconds, is_exportable)


class Choice(NamedTuple):
    """The contender that is kept, on the rows of its ``judge``, and how many were compared."""

    contender: Contender
    judge: Judge
    marks: Marks
    compared: int


class Chooser(NamedTuple):
    """No average may take over ``slowest`` seconds an image. ``takes_all`` averages every one."""

    labelled: Labelled
    rng: np.random.Generator
    taste: Taste = Taste()
    slowest: float = math.inf
    takes_all: bool = False

    def __call__(self, entrants: Sequence[Entrant], contenders: Sequence[Contender]) -> Choice:
        whole, rows = Judge(self.labelled), self.labelled.plan.judged
        is_whole = [np.array_equal(one.plan.judged, rows) for one in entrants]
        first = self._among(
            [one for one, it in zip(contenders, is_whole, strict=True) if it], whole
        )
        if all(is_whole):
            return first
        judge = Judge(self.labelled._replace(plan=entrants[is_whole.index(False)].plan))
        settled = first.contender
        shared = settled._replace(
            scores=judge.own(settled.scores, rows), right=judge.own(settled.right, rows)
        )
        others = [one for one, it in zip(contenders, is_whole, strict=True) if not it]
        second = self._among([shared, *others], judge)
        compared = first.compared + second.compared - 1
        if second.contender.shares != settled.shares:
            return second._replace(compared=compared)
        right = settled.right.copy()
        right[judge.rows[rows]] = second.contender.right
        return first._replace(contender=settled._replace(right=right), compared=compared)

    def _among(self, singles: list[Contender], judge: Judge) -> Choice:
        marks = [judge(one.scores) for one in singles]
        finalists = [] if self.takes_all else list(zip(singles, marks, strict=True))
        for shares in self._shares([_losses(own, judge).sum() for own in marks]):
            if sum(singles[number].seconds for number in shares) <= self.slowest:
                finalists.append(_average(shares, singles, marks, judge))
        finalists = [pair for pair in finalists if pair[0].seconds <= self.slowest] or [
            min(zip(singles, marks, strict=True), key=lambda pair: pair[0].seconds)
        ]
        contenders, marks = (list(part) for part in zip(*finalists, strict=True))
        losses = [_losses(own, judge) for own in marks]
        place = self._fastest_good(contenders, losses, judge) if len(judge.truth) else 0
        chosen, own = contenders[place], marks[place]
        if len(finalists) > 1 and own.right.any():
            fair = judge.fair([one.right for one in marks], losses, self.rng)
            chosen = chosen._replace(
                right=chosen.right * min(1, fair.sum() / own.right.sum()),
                optimism=chosen.optimism + judge.optimism(marks, losses, place, self.rng),
            )
        return Choice(chosen, judge, own, len(finalists))

    def _shares(self, losses: list[float]) -> Iterator[dict[int, float]]:
        """Yield each average as shares by position. A few coarse ones leave little to overfit."""
        if self.takes_all:
            yield dict.fromkeys(range(len(losses)), 1 / len(losses))
        best = sorted(np.argsort(losses, kind="stable")[:_AVERAGED].tolist())
        if not self.takes_all:
            for count in range(2, _MOST_IN_ONE + 1):
                yield from (dict.fromkeys(some, 1 / count) for some in combinations(best, count))
        if not self.takes_all or len(losses) == 2:
            yield from ({more: 2 / 3, less: 1 / 3} for more, less in permutations(best, 2))

    def _fastest_good(self, contenders: list[Contender], losses: list[Floats], judge: Judge) -> int:
        means, places = np.mean(losses, axis=1), list(range(len(contenders)))
        best = int(means.argmin())

        def noise(place: int) -> float:
            gaps = losses[place] - losses[best]
            return float(np.linalg.norm(np.bincount(judge.groups, gaps - gaps.mean())) / len(gaps))

        # A model that cannot be exported must be ahead beyond doubt.
        exportable = [place for place in places if contenders[place].is_exportable]
        if exportable:
            rival = min(exportable, key=means.__getitem__)
            if means[rival] - means[best] <= 2 * noise(rival) + _NEGLIGIBLE:
                places, best = exportable, rival
        errors, share = self.taste
        good = [
            place
            for place in places
            if means[place] - means[best]
            <= min(errors * noise(place), share * means[best]) + _NEGLIGIBLE
        ]
        return min(good, key=lambda place: (round(contenders[place].seconds, 9), means[place]))


def _losses(marks: Marks, judge: Judge) -> Floats:
    smooth = marks.brier * judge.gains
    return smooth if marks.ranked is None else marks.ranked + _SMOOTHING * smooth


def _average(
    shares: dict[int, float], singles: list[Contender], marks: list[Marks], judge: Judge
) -> tuple[Contender, Marks]:
    """Average the logits, since scores come on all sorts of scales."""
    parts = [(share, singles[number], marks[number]) for number, share in shares.items()]
    scaled = [
        (share * own.calibration.sharpness / _LOGITS_PER_SCORE, one) for share, one, own in parts
    ]
    scores = np.array([factor * one.scores for factor, one in scaled], np.float32).sum(axis=0)
    # What luck its parts had in their own choices, the average is taken to have too.
    sound = sum(
        share * min(1, one.right.sum() / max(own.right.sum(), 1)) for share, one, own in parts
    )
    together = judge(scores)
    return Contender(
        {key: factor * own for factor, one in scaled for key, own in one.factors.items()},
        {key: share * own for share, one, _ in parts for key, own in one.shares.items()},
        scores,
        together.right * sound,
        sum(share * one.optimism for share, one, _ in parts),
        sum(one.seconds for _, one, _ in parts),
        all(one.is_exportable for _, one, _ in parts),
    ), together
