"""What reading images costs on this machine, and the image size that a budget allows."""

import struct
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import median_low

from tellapart.core.cache import FeatureCache
from tellapart.core.errors import TellapartError
from tellapart.core.settings import thread_count
from tellapart.features.extractor import Extractor
from tellapart.search.ledger import Entry, images_of
from tellapart.search.view_reader import MOST_FOR_DUAL

SIZES: tuple[int, ...] = (224, 112)
"""Both are multiples of the usual patch sizes, 14 and 16."""
OWN_SIZES = (224, 168, 112, 56)
"""For the default backbone. The last has one patch for each cell of the grid."""
MARGIN = 1.07
_PROBES_PER_THREAD, _MANY_PROBES = 5, 256
_SLOW_IMAGE, _QUICK_IMAGE = 1.0, 0.005
"""Seconds, beyond which fewer images are timed, or more."""


class OutOfTimeError(Exception):
    """The budget is at least ``short`` seconds too small for a method."""

    def __init__(self, short: float) -> None:
        self.short = short


def too_small(budget: float, short: float, count: int) -> TellapartError:
    return TellapartError(
        f"A budget of {budget:g} s is too small for {count:,} images on this machine. "
        f"Give at least {budget + 1.1 * short + 1:.0f} s, or no budget."
    )


def extractor_within(
    left: Callable[[], float],
    sizes: Sequence[int],
    prepare: Callable[[int], Extractor],
    entries: Sequence[Entry],
    cache: FeatureCache,
) -> Extractor:
    """Return the extractor of the first size that would finish in the seconds ``left``."""
    for size in sizes:
        extractor = prepare(size)
        needed = reading_seconds(extractor, entries, cache) + fitting_seconds(len(entries))
        if (short := MARGIN * needed + ending_seconds(len(entries)) - left()) <= 0:
            return extractor
    raise OutOfTimeError(short)


def reading_seconds(extractor: Extractor, entries: Sequence[Entry], cache: FeatureCache) -> float:
    """Predict the time for the images that the cache lacks, by reading a few of them into it."""
    if not (missing := uncached(extractor, entries, cache)):
        return 0.0
    seconds, read = _probe(extractor, missing, cache)
    if not extractor.runner:
        cache.put(_pace_key(extractor, entries), struct.pack("<d", seconds))
    return seconds * (len(missing) - read)


def seconds_to_predict(
    extractor: Extractor, entries: Sequence[Entry], cache: FeatureCache
) -> float:
    """Return the time for one image on the CPU. It is remembered, so a rerun chooses alike."""
    extractor = replace(extractor, runner=None)
    if stored := cache.get(key := _pace_key(extractor, entries)):
        return float(struct.unpack("<d", stored)[0])
    seconds = _probe(extractor, entries, None)[0]
    cache.put(key, struct.pack("<d", seconds))
    return seconds


def uncached(extractor: Extractor, entries: Sequence[Entry], cache: FeatureCache) -> list[Entry]:
    return [entry for entry in entries if extractor.key(entry.fingerprint) not in cache]


def fitting_seconds(count: int) -> float:
    """Return roughly what the ridge heads take on two cores; more cores do better."""
    dual = min(count, MOST_FOR_DUAL) / 1000
    return 0.3 + 0.8 * dual**2 + 0.2 * dual**3 + (6 + count / 700) * (count > MOST_FOR_DUAL)


def ending_seconds(count: int) -> float:
    """Return roughly what the estimate, the report and the files take."""
    return 1.5 + count / 4000


def _pace_key(extractor: Extractor, entries: Sequence[Entry]) -> str:
    """Decoding takes its share, so images of another order of size are timed anew."""
    area = median_low(entry.form.width * entry.form.height for entry in entries)
    return extractor.key(f"seconds on {thread_count()} threads, area 2^{area.bit_length()}")


def _probe(
    extractor: Extractor, entries: Sequence[Entry], cache: FeatureCache | None
) -> tuple[float, int]:
    """Return the seconds for an image, and how many were read to learn that."""

    def timed(some: Sequence[Entry], cache: FeatureCache | None) -> float:
        start = time.perf_counter()
        list(extractor.stream(images_of(some).named(), cache))
        return time.perf_counter() - start

    # The first image also pays for starting the runtime, so it only says how many to time.
    first = timed(entries[:1], None)
    count = thread_count() * (1 if first > _SLOW_IMAGE else _PROBES_PER_THREAD)
    count = max(count, _MANY_PROBES if extractor.runner or first < _QUICK_IMAGE else 0)
    probes = entries[:: max(1, len(entries) // count)][:count]
    return timed(probes, cache) / len(probes), len(probes)
