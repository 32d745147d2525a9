"""Choosing the images that a report shows."""

from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np

from tellapart.core.progress import SILENT
from tellapart.evaluation.measures import Mistake
from tellapart.evaluation.novelty import nearest, unit_rows
from tellapart.model.model import Model
from tellapart.report.pictures import LARGE, SMALL
from tellapart.search.familiar import Library
from tellapart.search.ledger import Entry
from tellapart.search.probing import sketches_of
from tellapart.search.scored import Scored

MOST_IN_MATRIX = 50
_MISTAKES, _NEIGHBOURS = 24, 3
_IN_A_CELL, _IN_ALL_CELLS = 12, 700


class Shown(NamedTuple):
    mistake: Mistake
    entry: Entry
    nearest: list[Entry]


class Cell(NamedTuple):
    """A cell of the confusion matrix, and its first images with their confidence."""

    number: int
    images: int
    examples: list[tuple[Entry, float]]


def worst_mistakes(model: Model, scored: Scored, library: Library | None) -> list[Shown]:
    """Return the most confident mistakes, with the nearest training images outside their group."""
    mistakes, alike = scored.measures.mistakes[:_MISTAKES], {}
    if mistakes and library:
        sketches = sketches_of(model, scored, np.array([one.row for one in mistakes]), SILENT)
        units, known = (
            np.array([entry.unit for entry in library.entries]),
            unit_rows(library.sketches),
        )
        for row, sketch in sketches.items():
            own = np.array([-1 if scored.measures.origin == "test" else scored.entries[row].unit])
            distances, places = nearest(unit_rows([sketch]), known, _NEIGHBOURS, (own, units))
            alike[row] = [library.entries[place] for place in places[np.isfinite(distances)]]
    return [Shown(one, scored.entries[one.row], alike.get(one.row, [])) for one in mistakes]


def cells_of(scored: Scored) -> dict[tuple[str, str], Cell]:
    """Return the cells that the page shows, the commonest confusions first."""
    measures, names = scored.measures, scored.outcomes.names
    pairs = sorted(
        measures.confusion, key=lambda pair: (pair[0] == pair[1], -measures.confusion[pair])
    )
    if len(names) > MOST_IN_MATRIX:
        pairs = [pair for pair in pairs if pair[0] != pair[1]][:MOST_IN_MATRIX]
    cells = {pair: Cell(number, measures.confusion[pair], []) for number, pair in enumerate(pairs)}
    confidence = measures.probabilities[np.arange(measures.images), measures.predicted]
    for row in np.argsort(-confidence, kind="stable").tolist():
        cell = cells.get(((entry := scored.entries[row]).label, names[measures.predicted[row]]))
        if cell and len(cell.examples) < _IN_A_CELL:
            cell.examples.append((entry, float(confidence[row])))
    return cells


def in_order_of_worth(shown: Sequence[Shown], cells: Sequence[Cell]) -> Iterator[tuple[Entry, int]]:
    """Yield the images to make small, with their sides. Each cell gets one before any gets two."""
    yield from ((one.entry, LARGE) for one in shown)
    yield from ((entry, SMALL) for one in shown for entry in one.nearest)
    turns = zip_longest(*(cell.examples for cell in cells))
    yield from islice(((one[0], SMALL) for turn in turns for one in turn if one), _IN_ALL_CELLS)
