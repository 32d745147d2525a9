"""Choosing the image size so that a run keeps to its time."""

import time
from collections.abc import Callable, Sequence

from tellapart.core.cache import FeatureCache
from tellapart.core.errors import TellapartError
from tellapart.core.settings import thread_count
from tellapart.features.extractor import Extractor
from tellapart.search.ledger import Entry, Ledger, images_of
from tellapart.search.view_reader import MOST_FOR_DUAL

SIZES = (224, 112)
"""Both are multiples of the usual patch sizes, 14 and 16."""
_PROBES_PER_THREAD = 5
_MARGIN = 1.1


class OutOfTimeError(Exception):
    """The budget is at least ``short`` seconds too small for a method."""

    def __init__(self, short: float) -> None:
        self.short = short


def extractor_within(
    budget: float,
    deadline: float,
    sizes: Sequence[int],
    prepare: Callable[[int], Extractor],
    entries: Sequence[Entry],
    cache: FeatureCache,
    ledger: Ledger,
) -> Extractor:
    """Return the extractor of the first size that would finish by ``deadline``, by a short probe.

    The time that ``prepare`` takes, a one-off export, does not count.
    """
    for size in sizes:
        start = time.perf_counter()
        extractor = prepare(size)
        deadline += time.perf_counter() - start
        needed = _MARGIN * (
            reading_seconds(extractor, entries, cache) + _fitting_seconds(len(entries))
        )
        short = time.perf_counter() + needed - deadline
        if short <= 0:
            if size != sizes[0]:
                ledger.note(
                    f"To keep to the budget, images are read at {size} pixels, not {sizes[0]}."
                )
            return extractor
    raise too_small(budget, short, len(entries))


def too_small(budget: float, short: float, count: int) -> TellapartError:
    return TellapartError(
        f"A budget of {budget:g} s is too small for {count:,} images on this machine. "
        f"Give at least {budget + short + 1:.0f} s, or no budget."
    )


def reading_seconds(extractor: Extractor, entries: Sequence[Entry], cache: FeatureCache) -> float:
    missing = [entry for entry in entries if extractor.key(entry.fingerprint) not in cache]
    count = _PROBES_PER_THREAD * thread_count()
    probes = missing[:: max(1, len(missing) // count)][:count]
    if not probes:
        return 0.0
    # The first image also pays for starting the runtime, so it is not timed.
    list(extractor.stream(images_of(probes[:1]).named()))
    start = time.perf_counter()
    list(extractor.stream(images_of(probes).named(), cache))
    return (time.perf_counter() - start) * (len(missing) / len(probes) - 1)


def _fitting_seconds(count: int) -> float:
    """Return roughly what the heads and the report take on two cores; more cores do better."""
    dual = min(count, MOST_FOR_DUAL) / 1000
    return 1.5 + 0.8 * dual**2 + 0.2 * dual**3 + (6 + count / 700) * (count > MOST_FOR_DUAL)
