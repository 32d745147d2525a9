"""The entrants of a search so far, and the best model that they make."""

import math
from dataclasses import replace

from tellapart.core.arrays import Floats
from tellapart.search.averages import Choice, Chooser, Contender, Taste
from tellapart.search.budget import seconds_to_predict, uncached
from tellapart.search.built import Built
from tellapart.search.entrant import Entrant, Winner
from tellapart.search.entrants import Entrants
from tellapart.search.heads import Blend, Candidate
from tellapart.search.judge import Judge

_FOR_SPEED = Taste(errors=2, share=0.15)
_AS_FAST = 1.1


class Field:
    """After each `add`, `winner` is whole: an interruption loses only the entrant under way."""

    def __init__(self, entrants: Entrants, *, takes_all: bool = False) -> None:
        self._entrants, self._takes_all = entrants, takes_all
        self.entered: list[Entrant] = []
        self._contenders: list[Contender] = []
        self._rows: list[Candidate] = []
        self._unscored: list[Candidate] = []
        self.choice: Choice | None = None

    def add(self, entrant: Entrant, seconds: float | None = None) -> None:
        """``seconds`` is its time to predict one image, where that is known."""
        entrants, built = self._entrants, entrant.build()
        [member] = built.members
        if not entrant.method.is_default:  # It would keep all of the features in memory.
            built = built._replace(retrial=None)
        entrant = entrant._replace(build=lambda: built)
        seconds = seconds or seconds_to_predict(member.extractor, entrants.training, entrants.cache)
        marks = Judge(entrants.labelled._replace(plan=entrant.plan))(entrant.scores)
        right = marks.right if entrant.right is None else entrant.right
        contender = Contender.of(
            len(self.entered), entrant, right, seconds, is_exportable=member.has_onnx_form
        )
        entered, contenders = [*self.entered, entrant], [*self._contenders, contender]
        rows = [*self._rows, _row(entrant.name, entrant.seconds, contender, marks.brier)]
        choice = self._chooser(contenders)(entered, contenders)
        self.entered, self._contenders, self._rows, self.choice = entered, contenders, rows, choice

    def note(self, name: str, seconds: float, remark: str) -> None:
        """Record a candidate that has no score."""
        self._unscored.append(Candidate(name, None, seconds, None, 0.0, remark=remark))

    def seconds_to_test(self) -> float:
        """Predict the time that the choice so far needs for the test images."""
        testing, cache = self._entrants.testing, self._entrants.cache
        total = 0.0
        for number in self.choice.contender.shares if self.choice and testing else ():
            extractor = self.entered[number].build().members[0].extractor
            if not extractor.runner:
                total += len(uncached(extractor, testing, cache)) * self._contenders[number].seconds
        return total

    def winner(self) -> Winner:
        assert self.choice is not None
        chosen, judge, marks, compared = self.choice
        # The first member tells unfamiliar images, which a frozen backbone does best.
        numbers = sorted(
            chosen.shares, key=lambda n: (not self.entered[n].method.names("ridge"), n)
        )
        parts = [self.entered[number] for number in numbers]
        members = tuple(
            replace(member, weight=member.weight * chosen.factors[number])
            for number, part in zip(numbers, parts, strict=True)
            for member in part.build().members
        )
        rows = [row._replace(weight=chosen.shares.get(n, 0.0)) for n, row in enumerate(self._rows)]
        if len(parts) > 1:
            name = " & ".join(part.name for part in parts)
            rows.append(_row(name, sum(part.seconds for part in parts), chosen, marks.brier))
        rows += self._unscored
        tries = max(0, compared + sum(one.tries for one in self.entered) - len(rows))
        held_out = judge.held_out(chosen.scores)
        blend = Blend(
            rows, marks.calibration, judge.decision, held_out, chosen.right, chosen.optimism, tries
        )
        return Winner(judge.labelled, Built(members, parts[0].build().familiar), blend, parts)

    def _chooser(self, contenders: list[Contender]) -> Chooser:
        bench, testing = self._entrants.bench, len(self._entrants.testing)
        chooser = Chooser(self._entrants.labelled, bench.rng, takes_all=self._takes_all)
        if self._takes_all:
            return chooser
        slowest = math.inf
        if testing and self.choice and bench.device == "cpu":
            slowest = max(
                self.choice.contender.seconds, contenders[-1].seconds, bench.left() / testing
            )
        if bench.options.fast:
            return chooser._replace(
                taste=_FOR_SPEED, slowest=min(slowest, _AS_FAST * contenders[0].seconds)
            )
        return chooser._replace(slowest=slowest)


def _row(name: str, seconds: float, contender: Contender, brier: Floats) -> Candidate:
    score, loss = (float(x.mean()) if len(x) else None for x in (contender.right, brier))
    return Candidate(name, score, seconds, loss, 0.0, len(brier), 1 / contender.seconds)
