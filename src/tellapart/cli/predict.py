"""The `predict` command."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tellapart.core.errors import TellapartError
from tellapart.core.progress import Progress
from tellapart.data.names import counted
from tellapart.data.walk import find_images
from tellapart.model.archive import load
from tellapart.model.model import Prediction
from tellapart.report.predictions import csv_lines, json_lines


def run_predict(model_path: Path, paths: Sequence[str], *, as_json: bool) -> None:
    model = load(model_path)
    files = list(_files(paths))
    if not files:
        raise TellapartError(f"Found no images in {', '.join(paths)}.")
    # On a terminal the rows are the progress, and a bar would be drawn through them.
    progress = Progress(shown=not sys.stdout.isatty())
    failures = 0

    def counting(predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        nonlocal failures
        for prediction in predictions:
            failures += prediction.error is not None
            yield prediction

    predictions = counting(progress.track(model.classify(iter(files)), len(files), "Predicting"))
    for line in json_lines(predictions, model) if as_json else csv_lines(predictions):
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()
    if failures and not any(map(os.path.exists, paths)):
        raise TellapartError(f"There is no file or folder {paths[0]}.")
    if failures:
        print(f"Could not read {counted(failures, 'file')}; see the error column.", file=sys.stderr)


def _files(paths: Sequence[str]) -> Iterator[str]:
    for path in paths:
        yield from map(str, find_images(Path(path))) if os.path.isdir(path) else [path]  # noqa: PTH112
