"""The results of a model with several labels per image, for the terminal and as a page."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tellapart.evaluation.label_measures import LabelMeasures
from tellapart.model.model import Model
from tellapart.report import pictures
from tellapart.report.page import fill
from tellapart.report.text import basis, interval, percent, rate_text
from tellapart.search.ledger import Entry
from tellapart.search.multi_label import Tagged, targets_of
from tellapart.search.summary import Summary

_LABELS_SHOWN, _MISTAKES = 12, 24
_ROW = "  {:>6}  {:>17}  {:>23}  {:>23}  {}".format


class LabelsResults(NamedTuple):
    """What the report is made from. It shows the last of ``scores`` in detail."""

    name: str
    model: Model
    summary: Summary
    scores: Sequence[Tagged]


class _Mistake(NamedTuple):
    entry: Entry
    missed: list[str]
    extra: list[str]


def describe_labels(scores: Sequence[Tagged]) -> str:
    blocks = []
    for _, _, score in scores:
        value, figure = score.mean_average_precision, "not measured"
        if value and score.chance:
            figure = (
                f"{percent(value.value)} (95% interval {interval(value)}); guessing scores "
                f"{percent(score.chance)}"
            )
        blocks.append(
            f"{_title(score)}: {figure}\n  from {basis(score)}\n"
            f"  every label is right on {rate_text(score.accuracy)}"
        )
    labels = scores[-1].measures.labels
    shown = sorted(labels, key=lambda one: one.average_precision or 2)[:_LABELS_SHOWN]
    table = [_ROW("images", "average precision", "recall", "precision", "label")]
    for one in (one for one in labels if one in shown):
        ranked = "not measured" if one.average_precision is None else percent(one.average_precision)
        table.append(
            _ROW(one.images, ranked, rate_text(one.recall), rate_text(one.precision), one.name)
        )
    if len(labels) > len(shown):
        table.append(f"  These are the {len(shown)} weakest labels, of {len(labels):,}.")
    return "\n\n".join([*blocks, "\n".join(table)])


def labels_page(results: LabelsResults, seconds: float) -> bytes:
    name, model, summary, scores = results
    mistakes, conversion = _worst(model, scores[-1]), model.members[0].extractor.conversion
    wanted = [(one.entry, pictures.LARGE) for one in mistakes]
    return fill(
        "labels.html",
        name=name,
        summary=summary,
        scores=scores,
        title=_title,
        mistakes=mistakes,
        thumbnails=pictures.thumbnails(wanted, conversion, seconds),
    )


def _title(score: LabelMeasures) -> str:
    return f"{'Test' if score.origin == 'test' else 'Estimated'} mean average precision"


def _worst(model: Model, tagged: Tagged) -> list[_Mistake]:
    targets, names = targets_of(tagged.entries, model.names), np.array(model.names, object)
    wrong = np.asarray(model.decision.sets(model.calibration(tagged.scores))) != targets
    surety = np.where(wrong, np.where(targets, -tagged.scores, tagged.scores), -np.inf).max(axis=1)
    return [
        _Mistake(
            tagged.entries[row],
            names[wrong[row] & targets[row]].tolist(),
            names[wrong[row] & ~targets[row]].tolist(),
        )
        for row in np.argsort(-surety)[:_MISTAKES]
        if wrong[row].any()
    ]
