"""Trying named methods on the same folds, and keeping the best.

The one with the fewest mistakes wins, weighted as the decision weighs classes, or the one that
ranks best where the metric is about that. The Brier score breaks ties.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from tellapart.core.errors import TellapartError
from tellapart.search.budget import OutOfTimeError, ending_seconds, too_small
from tellapart.search.entrant import Entrant, Winner
from tellapart.search.entrants import SECONDS_TO_LEARN, Entrants
from tellapart.search.frozen import Frozen
from tellapart.search.heads import Blend, Candidate
from tellapart.search.judge import Judge
from tellapart.search.method import Method

if TYPE_CHECKING:
    from tellapart.search.tiles import Tiles

_TIE_BREAK = 1e-6
_FINAL_FIT = 0.1


def best_of(tried: Iterable[Entrant], entrants: Entrants) -> Winner:
    """Only the leader's scores and features are kept in memory."""
    candidates, marks, rights, losses, least, tries = [], [], [], [], np.inf, 0
    for entrant in tried:
        judge = Judge(entrants.labelled)
        marks.append(own := judge(entrant.scores))
        rights.append(right := own.right if entrant.right is None else entrant.right)
        losses.append(
            (1 - right + _TIE_BREAK * own.brier) * judge.gains
            if own.ranked is None
            else own.ranked + _TIE_BREAK * own.brier
        )
        score, brier = (float(x.mean()) if len(x) else None for x in (right, own.brier))
        candidates.append(Candidate(entrant.name, score, entrant.seconds, brier, 0.0))
        tries += entrant.tries * bool(entrant.trained)
        if losses[-1].sum() < least:
            winner, place, least = entrant, len(candidates) - 1, losses[-1].sum()
    candidates[place] = candidates[place]._replace(weight=1.0)
    rng = entrants.bench.rng
    blend = Blend(
        candidates,
        marks[place].calibration,
        judge.decision,
        judge.held_out(winner.scores),
        judge.fair(rights, losses, rng),
        winner.optimism + judge.optimism(marks, losses, place, rng),
        tries,
    )
    return Winner(entrants.labelled, winner.build(), blend, [winner])


def settled(trials: Iterable[Entrant], entrants: Entrants) -> Entrant:
    """Return the best of one method's settings, with the optimism of that choice known."""
    _, built, blend, [best], _ = best_of(trials, entrants)
    tries = len(blend.candidates) - 1
    return best._replace(
        build=lambda: built, right=blend.corrected, optimism=blend.optimism, tries=tries
    )


def each_of(methods: Sequence[Method], entrants: Entrants) -> Iterator[Entrant]:
    """Try the methods within the budget. If it is too small for the first, the run is refused."""
    bench, began, plans = entrants.bench, time.perf_counter(), []
    for method in (method for method in methods if method.features):
        with _unless_optional(method, entrants):
            plans.append((method, entrants.planned(method)))
    for method in (method for method in methods if method.is_whole):
        with _within_budget(method, entrants):
            entrant = entrants.frozen(_prepared(method, entrants))
            yield entrant._replace(name="ridge") if _is_plain_ridge(method) else entrant
    for method, extractor in plans:
        with _unless_optional(method, entrants), _within_budget(method, entrants):
            bench.ledger.progress.note(f"Trying {method.name({})}.")
            yield from entrants.classical(method, extractor)
    # Networks take all the time they are given, so they come last. If one of the others wins,
    # its final fit and its test images need a share of what it took.
    networks = [method for method in methods if method.is_network]
    tested = len(entrants.testing) / len(entrants.training)
    reserve = (time.perf_counter() - began) * (_FINAL_FIT + tested)
    for turn, method in enumerate(networks):
        with _within_budget(method, entrants, sharers := len(networks) - turn):
            yield entrants.network(method, share=1 / sharers, reserve=reserve)


def _is_plain_ridge(method: Method) -> bool:
    return method.names("ridge") and not method.settings


def _prepared(method: Method, entrants: Entrants) -> "Frozen | Tiles":
    """Prepare ridge heads or tiles that were asked for by name, if the budget allows them."""
    bench, entries = entrants.bench, entrants.training + entrants.testing
    if _is_plain_ridge(method):
        return Frozen.default(bench, bench.default_within(entries, entrants.cache))
    is_tiled = method.names("tiles")
    frozen = entrants.tiles(method) if is_tiled else Frozen.of(method, bench)
    if bench.options.budget:
        needed = frozen.seconds(entrants.training, entrants.testing, entrants.cache)
        needed += ending_seconds(len(entries))
        if needed > bench.left():
            raise OutOfTimeError(needed - bench.left())
    return frozen


@contextmanager
def _within_budget(method: Method, entrants: Entrants, networks: int = 0) -> Iterator[None]:
    bench, is_first = entrants.bench, not entrants.has_begun
    try:
        yield
    except OutOfTimeError as error:
        if is_first:
            short = networks * error.short + SECONDS_TO_LEARN if networks else error.short
            count = len(entrants.training) + len(entrants.testing)
            raise too_small(bench.options.budget or 0, short, count) from None
        bench.ledger.note(f"To keep to the budget, {method.name({})} was not tried.")


@contextmanager
def _unless_optional(method: Method, entrants: Entrants) -> Iterator[None]:
    try:
        yield
    except TellapartError as error:
        if not method.is_optional:
            raise
        entrants.bench.ledger.note(f"{method.name({})} was not tried. {error}")
