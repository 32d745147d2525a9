"""Held-out images, and every figure that a model's decisions give on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tellapart.core.arrays import Floats, Ints
from tellapart.core.errors import TellapartError
from tellapart.data.names import natural_key
from tellapart.evaluation.decision import Decision
from tellapart.evaluation.folds import link_groups
from tellapart.evaluation.held_out import HeldOut
from tellapart.evaluation.intervals import Rate, rate
from tellapart.evaluation.measures import Measures, inflation_of, measure
from tellapart.evaluation.metric import Metric
from tellapart.evaluation.policy import class_number
from tellapart.evaluation.verdicts import check_way, group_probabilities, group_truth
from tellapart.model.model import Model
from tellapart.search.ledger import Entry


@dataclass(frozen=True)
class Outcomes:
    """Scores before any decision. ``names`` lists the model's classes, then any that it lacks.

    ``corrected`` and ``optimism`` undo selection, as `measure` takes them. ``with_leaks`` is the
    accuracy before related images were left out.
    """

    entries: list[Entry]
    held_out: HeldOut
    names: list[str]
    corrected: Floats | None = None
    optimism: float = 0.0
    sketches: Floats | None = None
    with_leaks: float | None = None

    def part(self, rows: Ints) -> "Outcomes":
        return replace(
            self,
            entries=[self.entries[row] for row in rows],
            held_out=self.held_out.part(rows),
            sketches=None if self.sketches is None else self.sketches[rows],
        )


class Slice(NamedTuple):
    """The images that share a cell in some column."""

    value: str
    images: int
    accuracy: Rate
    balanced_accuracy: Rate


class Verdicts(NamedTuple):
    """One answer per named group; ``mixed`` groups have no one class, and are left out."""

    way: str
    measures: Measures
    mixed: int


@dataclass(frozen=True)
class Scored:
    """``unfamiliar`` is the share of the images that the model flags."""

    outcomes: Outcomes
    measures: Measures
    slices: dict[str, list[Slice]]
    verdicts: Verdicts | None
    unfamiliar: float | None

    @classmethod
    def of(cls, model: Model, outcomes: Outcomes, combine: str = "mean") -> "Scored":
        held_out, novelty, corrected = outcomes.held_out, model.novelty, outcomes.corrected
        probabilities = model.calibration(held_out.scores)
        right = model.decision(probabilities) == held_out.truth
        if corrected is not None and model.baseline:
            # The correction was found for the first rule. Another loses the same share.
            first = model.calibration.for_priors(model.baseline.priors)(held_out.scores)
            was_right = Decision(model.baseline.gains)(first) == held_out.truth
            if (right != was_right).any():
                corrected = right * min(1, corrected.sum() / max(was_right.sum(), 1))
        measures = measure(
            held_out,
            probabilities,
            model.decision,
            outcomes.names,
            aimed(model).metric,
            corrected=corrected,
            optimism=outcomes.optimism,
        )
        unfamiliar = None
        if outcomes.sketches is not None and novelty and novelty.threshold is not None:
            unfamiliar = float(novelty.flags(outcomes.sketches).mean())
        slices = _slices(outcomes, 1.0 * right if corrected is None else corrected)
        return cls(
            outcomes, measures, slices, _verdicts(model, outcomes, measures, combine), unfamiliar
        )

    @property
    def entries(self) -> list[Entry]:
        return self.outcomes.entries


def check_combine(way: str, positive: int | None, entries: Sequence[Entry]) -> None:
    check_way(way, positive)
    if way != "mean" and not any(entry.group for entry in entries):
        raise TellapartError("--combine needs named groups: a group column, or --groups.")


def aimed(model: Model, metric: str | None = None, positive: object = None) -> Model:
    """Return the model with the metric that heads its scores, which changes none of its answers."""
    own = model.metric if metric is None else Metric.of(metric)
    number = model.metric.positive if positive is None else class_number(positive, model.names)
    priors = (model.baseline or model.calibration).priors
    return replace(model, metric=own.aimed(priors, number).settled(priors))


def _slices(outcomes: Outcomes, right: Floats) -> dict[str, list[Slice]]:
    held_out, rows_of = outcomes.held_out, dict[str, dict[str, list[int]]]()
    for row, entry in enumerate(outcomes.entries):
        for column, cell in entry.row.columns:
            rows_of.setdefault(column, {}).setdefault(cell, []).append(row)

    def one(value: str, rows: list[int]) -> Slice:
        truth, inflation = held_out.truth[rows], inflation_of(held_out.origin)
        plain, balanced = (
            rate(right[rows], held_out.groups[rows], weights, inflation=inflation)
            for weights in (None, 1 / np.bincount(truth)[truth])
        )
        assert plain is not None
        assert balanced is not None
        return Slice(value, len(rows), plain, balanced)

    return {
        column: [one(value, cells[value]) for value in sorted(cells, key=natural_key)]
        for column, cells in rows_of.items()
    }


def _verdicts(model: Model, outcomes: Outcomes, measures: Measures, way: str) -> Verdicts | None:
    held_out, positive = outcomes.held_out, measures.metric.positive
    groups = link_groups([entry.group for entry in outcomes.entries])
    if groups.max() + 1 == len(groups):
        return None
    probabilities = group_probabilities(measures.probabilities, groups, way, positive)
    truth, units = (
        group_truth(held_out.truth, groups, way, positive),
        np.empty(groups.max() + 1, np.intp),
    )
    units[groups] = held_out.groups
    if not (clear := truth >= 0).any():
        return None
    part = HeldOut(held_out.origin, probabilities, truth, units).part(clear)
    figures = measure(part, part.scores, model.decision, outcomes.names, measures.metric)
    return Verdicts(way, figures, int((~clear).sum()))
