"""The checks of a model that take further passes over its images."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tellapart.audit.fragility import Cluster, recall_by_cluster, reliance, robustness
from tellapart.core.arrays import Floats, Ints, Pixels
from tellapart.core.cache import FeatureCache
from tellapart.core.errors import ImageError, TellapartError
from tellapart.core.progress import Progress
from tellapart.core.threads import parallel_map
from tellapart.data.bands import BandGrid
from tellapart.data.conversion import Conversion
from tellapart.data.source import Content
from tellapart.data.tiling import Tiling
from tellapart.evaluation.intervals import Rate
from tellapart.model.model import Model, Reading
from tellapart.numerics.axes import spread_sample
from tellapart.search.ledger import Entry, images_of
from tellapart.search.scored import Scored

_STRESSED, _CLUSTERED, _LOOKED_AT = 60, 3000, 8


class Looked(NamedTuple):
    """A scored row, as the model sees it, with its `reliance` on each part."""

    row: int
    pixels: Pixels
    heat: Floats


class Probes(NamedTuple):
    """``robustness`` is from ``stressed`` images. Rows count among the scored images."""

    robustness: dict[str, list[Rate]]
    stressed: int
    clusters: list[Cluster]
    looked: list[Looked]


def probe(model: Model, scored: Scored, progress: Progress) -> Probes:
    held_out, measures = scored.outcomes.held_out, scored.measures
    every = np.arange(measures.images)
    rows = np.array(_still_there(scored, spread_sample(every, _CLUSTERED)))
    if not len(rows):
        raise TellapartError(
            "None of the run's images can be read. Say where they are with --data."
        )
    found = []
    if model.sketch and (sketches := sketches_of(model, scored, rows, progress)):
        rows = np.array(list(sketches))
        found = recall_by_cluster(
            list(sketches.values()),
            held_out.truth[rows],
            measures.predicted[rows],
            held_out.groups[rows],
        )
    clusters = [
        one._replace(
            label=scored.outcomes.names[held_out.truth[rows[one.rows[0]]]], rows=rows[one.rows]
        )
        for one in found
    ]
    conversions = [member.extractor.conversion for member in model.members]
    if any(isinstance(one, BandGrid | Tiling) for one in conversions):
        return Probes({}, 0, clusters, [])

    conversion = max(conversions, key=lambda one: one.size)
    # The images are changed as the model sees them, so their depth and bands are settled already.
    members = (
        replace(
            one,
            extractor=replace(one.extractor, conversion=Conversion(one.extractor.conversion.size)),
        )
        for one in model.members
    )
    plain = replace(model, members=tuple(members))

    def scores(images: list[Pixels]) -> Floats:
        readings = plain.read(((image, "") for image in images), flags=False)
        return np.array([one.scores for one in readings if isinstance(one, Reading)])

    def pixels(some: Ints) -> list[Pixels]:
        return list(parallel_map(lambda row: conversion(content_of(scored.entries[row])), some))

    stressed = spread_sample(rows, _STRESSED)
    curves = robustness(
        lambda images: model.decision(model.calibration(scores(images))),
        pixels(stressed),
        held_out.truth[stressed],
        held_out.groups[stressed],
        progress=progress,
    )
    wrong = [one.row for one in measures.mistakes if one.row in rows][: _LOOKED_AT // 2]
    right = rows[measures.predicted[rows] == held_out.truth[rows]]
    shown = np.array([*spread_sample(right, _LOOKED_AT - len(wrong)), *wrong], np.intp)
    shown = shown[[not scored.entries[row].form.is_private for row in shown]]
    pairs = progress.track(zip(shown, pixels(shown), strict=True), len(shown), "Hiding parts")
    looked = [
        Looked(row, one, reliance(scores, one, measures.predicted[row])) for row, one in pairs
    ]
    return Probes(curves, len(stressed), clusters, looked)


def sketches_of(model: Model, scored: Scored, rows: Ints, progress: Progress) -> dict[int, Floats]:
    """Return the sketch of each of those rows whose image is still as it was."""

    kept = _still_there(scored, rows)
    if (known := scored.outcomes.sketches) is not None:
        return {row: known[row] for row in kept}
    readings = model.read(images_of([scored.entries[row] for row in kept]).named(), FeatureCache())
    return {
        row: one.sketch
        for row, one in zip(
            kept, progress.track(readings, len(kept), "Reading images"), strict=True
        )
        if isinstance(one, Reading) and one.sketch is not None
    }


def _still_there(scored: Scored, rows: Ints) -> list[int]:
    def is_there(row: int) -> bool:
        try:
            content_of(scored.entries[row])
        except ImageError:
            return False
        return True

    return [
        row for row, there in zip(rows.tolist(), parallel_map(is_there, rows), strict=True) if there
    ]


def content_of(entry: Entry) -> Content:
    content = Content.of(entry.row.source, entry.name)
    if content.fingerprint() != entry.fingerprint:
        raise ImageError(entry.name, "it has changed since the run")
    return content
