"""Teaching a model which images are familiar, from the views of its training images."""

from typing import NamedTuple

import numpy as np

from tellapart.core.arrays import Array, Bools, Floats, Ints
from tellapart.evaluation.novelty import Novelty, unit_rows
from tellapart.features.extractor import Views
from tellapart.features.sketch import Sketch, span_to_sketch
from tellapart.numerics.axes import spread_sample
from tellapart.search.ledger import Entry
from tellapart.search.scales import feature_scales

_MOST_REFERENCES, _LEAST_REFERENCES, _MOST_VALUES = 3000, 300, 30_000_000
_POOLED = 3


class Library(NamedTuple):
    """Training images with their sketches, in which to look up what another image resembles."""

    entries: list[Entry]
    sketches: Floats


class Familiar(NamedTuple):
    """``rows`` are the training images behind it. Their own ``sketches`` stay out of the model."""

    sketch: Sketch
    novelty: Novelty
    rows: Ints
    sketches: Floats


def familiar_from(
    features: Array,
    views: Views,
    groups: Ints,
    *,
    scale: Floats | None = None,
    judged: Bools | None = None,
) -> Familiar:
    """The features have been multiplied by ``scale``. Only ``judged`` rows set the threshold."""
    span = span_to_sketch(views)
    most = np.clip(_MOST_VALUES // (span.stop - span.start), _LEAST_REFERENCES, _MOST_REFERENCES)
    rows = spread_sample(np.arange(len(features)), int(most))
    part = features[rows, span].astype(np.float32)
    inside = {
        name: slice(view.start - span.start, view.stop - span.start)
        for name, view in views.items()
        if span.start <= view.start < span.stop
    }
    # The features are not centred: measured from the middle, a far image could point any way.
    scales = feature_scales(part.var(axis=0), inside)
    sketches, is_judged = Sketch.of(0, scales)(part), None if judged is None else judged[rows]
    novelty = Novelty.fit(sketches, groups[rows], pooled=_POOLED, judged=is_judged)
    sketch = Sketch.of(span.start, scales if scale is None else scales * scale[span])
    return Familiar(sketch, novelty, rows, unit_rows(sketches).astype(np.float16))
