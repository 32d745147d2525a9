"""The `predict` command."""

import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, redirect_stdout
from itertools import filterfalse, islice
from pathlib import Path

import numpy as np

from tellapart.cli.resuming import resumed
from tellapart.cli.sorting import Sorting
from tellapart.core.cache import cache_key
from tellapart.core.cluster import on_ray
from tellapart.core.errors import TellapartError
from tellapart.core.progress import Progress
from tellapart.data.dataset import group_expression
from tellapart.data.filing import check_is_outside
from tellapart.data.names import composed, counted
from tellapart.data.walk import find_images
from tellapart.evaluation.verdicts import check_way, group_probabilities
from tellapart.model.archive import load
from tellapart.model.model import Model, Prediction, model_path
from tellapart.report.predictions import Answer, csv_lines, json_lines


def run_predict(
    path: Path,
    paths: Sequence[str],
    sorting: Sorting,
    *,
    as_json: bool,
    groups: str | None,
    combine: str,
    output: Path | None,
    overwrite: bool,
    ray: str | None = None,
) -> None:
    model, total = load(path), sum(1 for _ in image_files(paths))
    check_way(combine, positive := model.policy.aimed(model.calibration.priors).positive)
    if groups is None and combine != "mean":
        raise TellapartError("--combine needs --groups, to say which images belong together.")
    if combine != "mean" and model.task == "multi-label":
        raise TellapartError("With several labels per image, a group's verdict is the mean.")
    if output and groups is not None:
        raise TellapartError("A group's verdict needs all its rows at once; use > in place of -o.")
    put_away, files, failures = sorting.prepared(model, paths), image_files(paths), 0
    names = (
        None if groups is None else _group_names(group_expression(groups), list(image_files(paths)))
    )
    # On a terminal the rows are the progress, and a bar would be drawn through them.
    progress = Progress(shown=not sys.stdout.isatty() or names is not None or output is not None)

    def counting(predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        nonlocal failures
        for prediction in predictions:
            failures += prediction.error is not None
            put_away(prediction)
            yield prediction

    with ExitStack() as stack:
        file, has_header = sys.stdout.buffer, False
        if output:
            check_is_outside(output, paths)
            job = _job(
                model_path(path),
                [*map(os.path.abspath, paths), *paths, as_json, *map(str, sorting)],
            )
            file, done = stack.enter_context(
                resumed(output, job, as_json=as_json, overwrite=overwrite)
            )
            if len(done):
                progress.note(f"Going on after {counted(len(done), 'row')}.")
            files, total, has_header = (
                filterfalse(done.take, files),
                total - len(done),
                done.has_header,
            )
        stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints its troubles there.
        stack.enter_context(on_ray(ray))
        predictions = counting(progress.track(model.classify(files), max(total, 0), "Predicting"))
        answers: Iterable[Answer] = ((prediction, None) for prediction in predictions)
        if names is not None:
            answers = _with_verdicts(model, list(predictions), names, combine, positive)
        lines = (json_lines if as_json else csv_lines)(answers, model, grouped=names is not None)
        for line in islice(lines, has_header, None):
            file.write(line)
            file.flush()
    if failures and not any(map(os.path.exists, paths)):
        raise TellapartError(f"There is no file or folder {paths[0]}.")
    if failures:
        print(f"Could not read {counted(failures, 'file')}; see the error column.", file=sys.stderr)


def image_files(paths: Sequence[str]) -> Iterator[str]:
    """Yield the files, and the images below the folders, as they are found."""
    is_empty = True
    for path in paths:
        for file in map(str, find_images(Path(path))) if os.path.isdir(path) else [path]:  # noqa: PTH112
            is_empty = False
            yield file
    if is_empty:
        raise TellapartError(f"Found no images in {', '.join(paths)}.")


def _job(model_file: Path, settings: list[object]) -> str:
    """Name what a file of rows is made from."""
    with model_file.open("rb") as file:
        return cache_key(hashlib.file_digest(file, "sha256").hexdigest(), settings)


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
