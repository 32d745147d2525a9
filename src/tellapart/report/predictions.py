"""Predictions as lines of CSV or JSON."""

from collections.abc import Iterable, Iterator
from typing import Any

from tellapart.core.files import json_bytes
from tellapart.data.spreadsheet import csv_line, guard, guard_path
from tellapart.model.model import Model, Prediction

Answer = tuple[Prediction, Prediction | None]
"""An image's answer, and its group's if it has one."""


def csv_lines(answers: Iterable[Answer], model: Model, *, grouped: bool) -> Iterator[bytes]:
    has_sets = model.policy.coverage is not None
    headings = ["path", "label", "confidence", "error", "unfamiliar"] + ["labels"] * has_sets
    yield csv_line(*headings, *["group", "group_label", "group_confidence"] * grouped)
    for own, group in answers:
        flag = {True: "yes", False: "no", None: ""}[own.unfamiliar]
        cells = [guard_path(own.name), *_label(own), guard(own.error or ""), flag]
        cells += [guard("|".join(map(str, own.labels or ())))] * has_sets
        yield csv_line(
            *cells, *([guard(group.name), *_label(group)] if group else [""] * 3 * grouped)
        )


def _label(answer: Prediction) -> tuple[str, str]:
    label = "" if answer.label is None else guard(str(answer.label))
    return label, "" if answer.confidence is None else f"{answer.confidence:.4f}"


def json_lines(answers: Iterable[Answer], model: Model, *, grouped: bool) -> Iterator[bytes]:
    for own, group in answers:
        row = {"path": own.name} | as_json(own, model)
        if grouped:
            verdict = (group.name, group.label, group.confidence) if group else (None,) * 3
            row |= zip(("group", "group_label", "group_confidence"), verdict, strict=True)
        yield json_bytes(row, indent=None)


def as_json(answer: Prediction, model: Model) -> dict[str, Any]:
    shares = None if answer.probabilities is None else answer.probabilities.tolist()
    return {
        "label": answer.label,
        "confidence": answer.confidence,
        "error": answer.error,
        "probabilities": shares and dict(zip(map(str, model.classes), shares, strict=True)),
        "unfamiliar": answer.unfamiliar,
    } | ({} if model.decision.set_floors is None else {"labels": answer.labels})
