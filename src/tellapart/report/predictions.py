"""Predictions as lines of CSV or JSON."""

from collections.abc import Iterable, Iterator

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
    names = [str(label) for label in model.classes]
    for own, group in answers:
        row = {
            "path": own.name,
            "label": own.label,
            "confidence": own.confidence,
            "error": own.error,
        }
        shares = None if own.probabilities is None else own.probabilities.tolist()
        more: dict[str, object] = {
            "probabilities": shares and dict(zip(names, shares, strict=True)),
            "unfamiliar": own.unfamiliar,
        }
        if model.decision.set_floors is not None:
            more["labels"] = own.labels
        if grouped:
            verdict = (group.name, group.label, group.confidence) if group else (None,) * 3
            more |= zip(("group", "group_label", "group_confidence"), verdict, strict=True)
        yield json_bytes(row | more, indent=None)
