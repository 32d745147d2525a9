"""The search: spending a budget on the rungs of the ladder, with a best model at every moment."""

import math
import time

from tellapart.core.cache import cache_key
from tellapart.core.errors import TellapartError
from tellapart.core.memory import check_is_free
from tellapart.search import kept_networks
from tellapart.search.budget import (
    SIZES,
    OutOfTimeError,
    ending_seconds,
    fitting_seconds,
    seconds_to_predict,
)
from tellapart.search.contest import settled
from tellapart.search.entrant import Entrant, Outlook, Winner
from tellapart.search.entrants import Entrants
from tellapart.search.field import Field
from tellapart.search.frozen import Frozen
from tellapart.search.ladder import HALF, Rung, ladder
from tellapart.search.method import Method
from tellapart.search.race import loses_early

_SPARE = 0.02
"""Of the budget, for what no estimate covers."""
_ROOM_FOR_A_FIRST_LOOK = 2.0
"""The budget, in passes at full size, from which a pass at half the size comes first."""
_WORTH_A_RACE = 20.0
_LONGER = 1.5
"""A network that an earlier run has kept is trained again only with this many times its time."""
_MEMORY_FOR_A_NETWORK = 3e9
_CLEARLY_RIGHT = 0.02
"""A mean Brier score."""
_ROOM_TO_GAIN, _RUNGS_ADVISED = 0.02, 2
_USUAL_PASS = 0.05
"""Seconds for an image, where no backbone was timed."""


class Search:
    """Without a budget, it fits the default classifier and says what a budget could add."""

    def __init__(self, entrants: Entrants) -> None:
        self._entrants, self._bench = entrants, entrants.bench
        self._field, self._ledger = Field(entrants), entrants.bench.ledger
        self._untried: list[Rung] = []
        self._began = self._clock()

    def __call__(self) -> Winner:
        try:
            self._begin()
            self._climb()
        except KeyboardInterrupt:
            if self._field.choice is None:
                raise
            self._ledger.is_interrupted = True
            self._ledger.note("The search was interrupted, and keeps the best model so far.")
        winner = self._field.winner()
        if len(winner.blend.candidates) == 1 and (mixes := winner.parts[0].blend):
            winner = winner._replace(blend=mixes)
        if not all(member.has_onnx_form for member in winner.built.members):
            self._ledger.note(
                "The best model has no ONNX form, so `export` will refuse it; `serve` takes it. To "
                "admit only those that have one, add --exportable."
            )
        tried, untried = ([one.name for one in x] for x in (self._field.entered, self._untried))
        outlook = Outlook(tried, untried, self._advice(winner), self._ledger.is_interrupted)
        return winner._replace(outlook=outlook)

    def _begin(self) -> None:
        entrants, bench = self._entrants, self._bench
        images = entrants.training, entrants.testing, entrants.cache
        extractor = bench.default_within(entrants.training + entrants.testing, entrants.cache)
        self._default = Frozen.default(bench, extractor)
        needed = self._default.seconds(*images)
        is_full = bench.weights and bench.sizes[0] == extractor.conversion.size == SIZES[0]
        has_room = _WORTH_A_RACE < needed < bench.left() / _ROOM_FOR_A_FIRST_LOOK < math.inf
        if is_full and has_room and bench.options.size is None:
            # An interruption then finds a model after a quarter of the time.
            self._enter(Frozen.of(Method.of(HALF.name), bench))
            entrants.cache.put(self._mark(HALF), b"tried")
        self._enter(self._default)

    def _enter(self, frozen: Frozen) -> None:
        self._add(self._entrants.frozen(frozen))

    def _add(self, entrant: Entrant, seconds_to_predict: float | None = None) -> None:
        self._field.add(entrant._replace(seconds=self._clock() - self._began), seconds_to_predict)
        self._began = self._clock()

    def _clock(self) -> float:
        return time.perf_counter() - self._ledger.progress.waited

    def _climb(self) -> None:
        entrants, options, default = self._entrants, self._bench.options, self._field.entered[-1]
        if not entrants.labelled.plan.judged.any():
            return
        assert default.blend is not None
        tried = {one.name for one in self._field.entered}
        rungs = ladder(self._bench, entrants.labelled, default.blend, entrants.side)
        self._untried = [rung for rung in rungs if rung.name not in tried]
        if not (options.budget or options.fast):
            return
        # What an earlier run has read is nearly free, and must not be crowded out.
        for rung in sorted(self._untried, key=lambda rung: self._mark(rung) not in entrants.cache):
            if self._is_solved and not rung.is_quicker:
                continue
            if self._attempt(rung):
                self._untried.remove(rung)
        if options.budget and self._untried and self._is_solved:
            self._ledger.note("The search ended early: every held-out image is clearly right.")

    @property
    def _is_solved(self) -> bool:
        """Whether the held-out images could show no other candidate to be more accurate."""
        assert self._field.choice is not None
        marks = self._field.choice.marks
        return bool(marks.right.all() and marks.brier.mean() <= _CLEARLY_RIGHT)

    def _attempt(self, rung: Rung) -> bool:
        """Try a rung if there is time, and say whether there was. Its failure is only reported."""
        bench, self._began = self._bench, self._clock()
        reserve = ending_seconds(len(self._entrants.training)) + self._field.seconds_to_test()
        try:
            with bench.keeping(reserve + _SPARE * (bench.options.budget or 0)):
                remark = self._try(rung)
        except OutOfTimeError:
            return False
        except Exception as error:  # PyTorch, ONNX Runtime and NumPy each have their own.
            remark = f"failed: {_cause(error)}"
            self._ledger.note(f"{rung.name} {remark}. The search goes on without it.")
        if remark:
            self._field.note(rung.name, self._clock() - self._began, remark)
        elif not rung.is_network:
            self._entrants.cache.put(self._mark(rung), b"tried")
        return True

    def _mark(self, rung: Rung) -> str:
        """Return the cache key that says that a rung was tried on these images."""
        options = self._bench.options
        return cache_key(rung.name, options.backbone, options.size, self._entrants.digest)

    def _try(self, rung: Rung) -> str | None:
        """Return a remark if it ends without a score."""
        entrants, bench = self._entrants, self._bench
        if rung.is_network:
            self._train(rung)
            return None
        # Nothing is downloaded or exported for a rung that cannot fit, unless its views are there.
        if not (rung.is_whole and entrants.cache.get(self._mark(rung))):
            self._need(self._roughly(rung))
        if (method := Method.of(rung.name)).features:
            self._ledger.progress.note(f"Trying {rung.name}.")
            self._add(settled(entrants.classical(method, entrants.planned(method)), entrants))
            return None
        images = entrants.training, entrants.testing, entrants.cache
        if method.names("tiles"):
            tiles = entrants.tiles(method, rung.share)
            self._need(tiles.seconds(*images))
            self._ledger.progress.note(f"Trying {tiles.name}.")
            self._add(entrants.frozen(tiles), tiles.seconds_to_predict())
            return None
        frozen = Frozen.of(method, bench)
        self._need(needed := frozen.seconds(*images))
        self._ledger.progress.note(f"Trying {frozen.name}.")
        is_raced = needed > _WORTH_A_RACE and "copies" not in method.settings
        if is_raced and not bench.options.fast and loses_early(frozen, self._default, entrants):
            return "was dropped, being behind on a part of the images"
        self._enter(frozen)
        return None

    def _train(self, rung: Rung) -> None:
        entrants, given = self._entrants, rung.share * self._bench.left()
        if kept := kept_networks.recall(rung.name, entrants):
            self._field.add(kept)
            if given < max(_LONGER * kept.seconds, self._roughly(rung)):
                return
        self._need(self._roughly(rung) / rung.share)
        check_is_free(_MEMORY_FOR_A_NETWORK, "training a network")
        self._ledger.progress.note(f"Trying {rung.name}.")
        entrant = entrants.network(Method.of(rung.name), share=rung.share)
        built = entrant.build()
        self._add(entrant._replace(build=lambda: built))
        kept_networks.keep(rung.name, self._field.entered[-1], entrants)

    def _need(self, seconds: float) -> None:
        if seconds > self._bench.left():
            raise OutOfTimeError(seconds - self._bench.left())

    def _roughly(self, rung: Rung) -> float:
        entrants, extractor = self._entrants, self._default.extractor
        each = _USUAL_PASS
        if self._bench.weights:
            each = seconds_to_predict(extractor, entrants.training, entrants.cache)
            each *= (SIZES[0] / extractor.conversion.size) ** 2
        if extractor.runner and (rung.is_whole or rung.is_network):
            each /= 50
        count = len(entrants.training) + len(entrants.testing)
        return rung.passes * count * each + rung.seconds + fitting_seconds(len(entrants.training))

    def _advice(self, winner: Winner) -> int | None:
        """Return a budget for a run from scratch that reaches the next rungs, if they may help."""
        rungs = [rung for rung in self._untried if not rung.is_quicker][:_RUNGS_ADVISED]
        has_room = len(winner.blend.corrected) and 1 - winner.blend.right.mean() >= _ROOM_TO_GAIN
        if not (has_room and rungs) or self._bench.options.fast:
            return None
        needed = self._roughly(Rung("ridge", 1.3)) + sum(map(self._advised, rungs))
        needed = max(1.1 * needed, 2 * (self._bench.options.budget or 0), 30)
        unit = 10 ** math.floor(math.log10(needed / 3))
        return int(math.ceil(needed / unit) * unit)

    def _advised(self, rung: Rung) -> float:
        """Tiles and networks shrink to the time that they get, so they are allowed more."""
        if rung.name == "tiles":
            return self._roughly(rung._replace(passes=0.3 * (self._entrants.side / SIZES[0]) ** 2))
        return self._roughly(rung) * (_LONGER if rung.is_network else 1)


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    text = str(error) if isinstance(error, TellapartError) else f"{type(error).__name__}: {error}"
    return text.partition("\n")[0].partition(". ")[0].rstrip(".")[:300]
