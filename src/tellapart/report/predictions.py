"""Predictions as lines of CSV or JSON."""

import csv
import io
from collections.abc import Iterable, Iterator

from tellapart.core.files import json_bytes
from tellapart.data.spreadsheet import guard, guard_path
from tellapart.model.model import Model, Prediction


def csv_lines(predictions: Iterable[Prediction]) -> Iterator[bytes]:
    yield _csv_line("path", "label", "confidence", "error")
    for name, label, confidence, _, error in predictions:
        if error is None:
            yield _csv_line(guard_path(name), guard(str(label)), f"{confidence:.4f}", "")
        else:
            yield _csv_line(guard_path(name), "", "", guard(error))


def _csv_line(*cells: str) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(cells)  # With its own line ending, it quotes both CR and LF.
    return line.getvalue().removesuffix("\r\n").encode(errors="backslashreplace") + b"\n"


def json_lines(predictions: Iterable[Prediction], model: Model) -> Iterator[bytes]:
    names = [str(label) for label in model.classes]
    for name, label, confidence, probabilities, error in predictions:
        shares = (
            None if probabilities is None else dict(zip(names, probabilities.tolist(), strict=True))
        )
        row = {"path": name, "label": label, "confidence": confidence, "error": error}
        yield json_bytes(row | {"probabilities": shares}, indent=None)
