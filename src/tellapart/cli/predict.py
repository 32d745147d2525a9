"""The `predict` command."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from tellapart.cli.sorting import Sorting
from tellapart.core.errors import TellapartError
from tellapart.core.progress import Progress
from tellapart.data.dataset import group_expression
from tellapart.data.names import composed, counted
from tellapart.data.walk import find_images
from tellapart.evaluation.verdicts import check_way, group_probabilities
from tellapart.model.archive import load
from tellapart.model.model import Model, Prediction
from tellapart.report.predictions import Answer, csv_lines, json_lines


def run_predict(
    model_path: Path,
    paths: Sequence[str],
    sorting: Sorting,
    *,
    as_json: bool,
    groups: str | None,
    combine: str,
) -> None:
    model, files = load(model_path), image_files(paths)
    check_way(combine, positive := model.policy.aimed(model.calibration.priors).positive)
    if groups is None and combine != "mean":
        raise TellapartError("--combine needs --groups, to say which images belong together.")
    if combine != "mean" and model.task == "multi-label":
        raise TellapartError("With several labels per image, a group's verdict is the mean.")
    put_away = sorting.prepared(model, paths)
    names = None if groups is None else _group_names(group_expression(groups), files)
    # On a terminal the rows are the progress, and a bar would be drawn through them.
    progress = Progress(shown=not sys.stdout.isatty() or names is not None)
    failures = 0

    def counting(predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        nonlocal failures
        for prediction in predictions:
            failures += prediction.error is not None
            put_away(prediction)
            yield prediction

    predictions = counting(progress.track(model.classify(iter(files)), len(files), "Predicting"))
    answers: Iterable[Answer] = ((prediction, None) for prediction in predictions)
    if names is not None:
        answers = _with_verdicts(model, list(predictions), names, combine, positive)
    for line in (json_lines if as_json else csv_lines)(answers, model, grouped=names is not None):
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()
    if failures and not any(map(os.path.exists, paths)):
        raise TellapartError(f"There is no file or folder {paths[0]}.")
    if failures:
        print(f"Could not read {counted(failures, 'file')}; see the error column.", file=sys.stderr)


def image_files(paths: Sequence[str]) -> list[str]:
    files: list[str] = []
    for path in paths:
        files += map(str, find_images(Path(path))) if os.path.isdir(path) else [path]  # noqa: PTH112
    if not files:
        raise TellapartError(f"Found no images in {', '.join(paths)}.")
    return files


def _group_names(expression: re.Pattern[str], files: list[str]) -> list[str | None]:
    matches = (expression.search(composed(Path(file).as_posix())) for file in files)
    if not any(names := [(match[1] or None) if match else None for match in matches]):
        raise TellapartError(f"--groups {expression.pattern} matches no path, such as {files[0]}.")
    return names


def _with_verdicts(
    model: Model,
    predictions: list[Prediction],
    names: list[str | None],
    way: str,
    positive: int | None,
) -> list[Answer]:
    pairs = list(zip(predictions, names, strict=True))
    counted_in = [(one.probabilities, name) for one, name in pairs if name and one.error is None]
    verdicts: dict[str | None, Prediction] = {name: Prediction(name) for name in names if name}
    if counted_in:
        known, numbers = np.unique([name for _, name in counted_in], return_inverse=True)
        table = group_probabilities(
            np.array([row for row, _ in counted_in]), numbers, way, positive
        )
        verdicts |= {
            name: model.answer(name, row) for name, row in zip(known.tolist(), table, strict=True)
        }
    return [(one, verdicts.get(name)) for one, name in pairs]
