"""A named method's features: fitting its steps to the training images, and reading them all."""

import time
from dataclasses import replace

import numpy as np

from tellapart.core.arrays import Array
from tellapart.core.cache import FeatureCache
from tellapart.core.errors import ImageError, TellapartError
from tellapart.core.memory import check_fits
from tellapart.core.threads import map_quick
from tellapart.data.conversion import MAX_SIZE, MIN_SIZE
from tellapart.data.source import Content
from tellapart.features.extractor import Extractor
from tellapart.features.pixels import PixelStep
from tellapart.features.tokens import TokenStep
from tellapart.numerics.axes import spread_sample
from tellapart.search.budget import reading_seconds
from tellapart.search.ledger import Entry, images_of
from tellapart.search.method import Method
from tellapart.search.recipes import Look, make_steps
from tellapart.search.workbench import Workbench

_IMAGES_TO_LOOK_AT = 100
_LARGEST_SIDE_OF_INTEREST = 320
_PIXELS_TO_LEARN_FROM = 50_000_000
_MOST_TO_LEARN_FROM = 60_000
_MOST_UNASKED = 500_000_000
_COPIES = 3
"""Of the features in memory: as read, as the solver wants them, and a fold's."""


def look_at(bench: Workbench, entries: list[Entry]) -> Look:
    def one(entry: Entry) -> Look | None:
        try:
            content = Content.of(entry.row.source, entry.row.name)
            picture = bench.conversion.picture(content, least_side=_LARGEST_SIDE_OF_INTEREST)
        except ImageError:
            return None
        pixels = np.atleast_3d(np.asarray(picture))
        return Look(max(picture.size), bool((pixels == pixels[:, :, :1]).all()))

    looks = list(filter(None, map_quick(one, _some(entries, _IMAGES_TO_LOOK_AT)))) or [
        Look(32, False)
    ]
    return Look(int(np.median([look.side for look in looks])), all(look.is_grey for look in looks))


def planned(method: Method, look: Look, bench: Workbench, count: int) -> Extractor:
    """Return the extractor with nothing learned yet, if ``count`` images' features will fit."""
    steps = make_steps(method.features, look, bench.options.size, bench.options.seed)
    parts = [getattr(step, "descriptor", step) for step in steps]
    for part in parts:
        if isinstance(part, TokenStep) and bench.weights:
            part.attach(bench.weights, bench.ledger.progress)
    if method.names("backbone"):
        extractor = bench.default_views(bench.sizes[0])
    else:
        size = min(max(MIN_SIZE, *(part.size or 0 for part in parts)), MAX_SIZE)
        extractor = Extractor(replace(bench.conversion, size=size), ())
    blank = np.zeros((extractor.conversion.size, extractor.conversion.size, 3), np.uint8)
    width = sum(step.length(blank) for step in steps) + (extractor.width if extractor.graphs else 0)
    what = f"{width:,} features of {count:,} images"
    if method.is_optional and count * width > _MOST_UNASKED:
        raise TellapartError(f"{what} would take long; ask for it by name.")
    check_fits(4 * _COPIES * count * width, what, "Choose fewer features, or a smaller size.")
    return replace(extractor, steps=steps)


def learn(extractor: Extractor, bench: Workbench, entries: list[Entry]) -> None:
    """Let the steps learn, without labels, from a sample of the training images."""
    if learning := [step for step in extractor.steps if step.learns]:
        count = min(_MOST_TO_LEARN_FROM, _PIXELS_TO_LEARN_FROM // extractor.conversion.size**2)
        images = _converted(extractor, _some(entries, count))
        for step in bench.ledger.progress.track(learning, len(learning), "Learning features"):
            step.learn(images.__getitem__, len(images))


def read_features(
    extractor: Extractor, bench: Workbench, entries: list[Entry], cache: FeatureCache
) -> tuple[list[Entry], Array]:
    """Return the readable entries and their vectors."""
    is_pixels = not extractor.graphs and all(
        isinstance(step, PixelStep) for step in extractor.steps
    )
    features = np.empty((len(entries), extractor.width), np.uint8 if is_pixels else np.float32)
    vectors = extractor.stream(images_of(entries).named(), cache)
    readable: list[Entry] = []
    for entry, vector in bench.ledger.keep_readable(entries, vectors, "Reading images"):
        features[len(readable)] = vector
        readable.append(entry)
    return readable, features[: len(readable)]


def shortfall(
    extractor: Extractor, bench: Workbench, entries: list[Entry], cache: FeatureCache
) -> float:
    """Return by how many seconds reading the images alone would overrun the budget."""
    if bench.options.budget is None:
        return 0.0
    needed = reading_seconds(extractor, entries, cache)
    return max(0.0, time.perf_counter() + needed - bench.deadline)


def _some(entries: list[Entry], count: int) -> list[Entry]:
    return [entries[row] for row in spread_sample(np.arange(len(entries)), count)]


def _converted(extractor: Extractor, entries: list[Entry]) -> list[Array]:
    def one(entry: Entry) -> Array | None:
        try:
            return extractor.conversion(Content.of(entry.row.source, entry.row.name))
        except ImageError:
            return None  # It is listed when all images are read.

    if not (images := [image for image in map_quick(one, entries) if image is not None]):
        raise TellapartError("There is no usable training image.")
    return images
