"""Opening a sitting: from words, from a model, from example images, or from nothing."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tellapart.core.arrays import Floats
from tellapart.core.cache import FeatureCache
from tellapart.core.errors import TellapartError
from tellapart.data.dataset import Dataset, Row
from tellapart.data.folders import read_unlabelled
from tellapart.data.label_file import Answer, LabelFile
from tellapart.data.layouts import read_dataset
from tellapart.data.names import class_names, counted, match_class, some
from tellapart.model.model import Model
from tellapart.search.asking import extend
from tellapart.search.labelling import Sitting
from tellapart.search.ledger import Ledger, images_of
from tellapart.search.options import Options
from tellapart.search.pool import Pool, read_pool
from tellapart.search.words import with_other, zero_shot

_READ_BY_WORDS = 400
"""SigLIP is slower than the backbone, so its opinion of a sample is extended to the others."""


def open_sitting(
    folder: Path,
    table: Path,
    options: Options,
    ledger: Ledger,
    *,
    classes: Sequence[str] = (),
    examples: Path | None = None,
    model: Model | None = None,
    use_words: bool = True,
) -> Sitting:
    """Read the images, and go on from the label file if there is one."""
    folder, file, names = _absolute(folder), LabelFile(table), class_names(classes)
    rows = []
    for row in read_unlabelled(folder).rows:
        if file.can_name(Path(str(row.source))):
            rows.append(row)
        else:
            ledger.skip(row.name, "a CSV file cannot hold its name; rename it")
    if model and model.task == "multi-label":
        raise TellapartError("This page gives an image one label, and that model gives several.")
    hinted = [match_class(name, names) for name in model.names] if model else []
    shown = _add_examples(file, examples, names + hinted) if examples else []
    is_new = not any(answer.label for answer in file.answers.values())
    most = None
    if names and use_words and is_new and not model:
        try:
            model, most = zero_shot(names, verbose=ledger.progress.shown), _READ_BY_WORDS
            hinted = model.names
        except TellapartError as error:
            ledger.note(f"Starting from clusters, not from words. {error}")
    names = list(dict.fromkeys(names + hinted + shown))
    inside = {row.source for row in rows}
    outside = [key for key, one in file.answers.items() if one.label and key not in inside]
    rows += [Row(key, key.name, ()) for key in outside if isinstance(key, Path)]
    if lost := [key for key in outside if isinstance(key, str)]:
        ledger.note(f"Not found, though {counted(len(lost), 'row')} stay: {some(lost, 3)}.")
    pool = read_pool(Dataset(rows), options, ledger)
    hints = dict(zip(hinted, _hints(model, pool, most, ledger).T, strict=True)) if model else {}
    return Sitting(pool, folder, file, with_other(names) if names else [], hints)


def _add_examples(file: LabelFile, examples: Path, classes: list[str]) -> list[str]:
    loose = classes[0] if len(classes) == 1 else None
    dataset = read_dataset(examples, classes=classes, loose=loose).split("train", "val")
    dataset.check_one_label_each()
    for row in dataset.rows:
        if not isinstance(row.source, Path) or not file.can_name(path := _absolute(row.source)):
            raise TellapartError(
                f"Examples must be files that a table can name; {row.name} is not."
            )
        if not (answer := file.answers.get(path, Answer())).is_given:
            file.answers[path] = answer._replace(label=row.labels[0])
    return class_names(dataset.counts)


def _hints(model: Model, pool: Pool, most: int | None, ledger: Ledger) -> Floats:
    drawn = sorted(range(len(pool.entries)), key=lambda row: pool.entries[row].fingerprint)
    entries = [pool.entries[row] for row in drawn[::-1][:most]]
    with FeatureCache(ledger.progress) as cache:
        readings = model.read(images_of(entries).named(), cache, flags=False)
        pairs = list(ledger.keep_readable(entries, readings, "Making first guesses"))
    if not pairs:
        raise TellapartError(f"The model can read none of the images.{ledger.first_skip}")
    places = {entry.position: row for row, entry in enumerate(pool.entries)}
    rows = np.array([places[entry.position] for entry, _ in pairs])
    scores = np.array([reading.scores for _, reading in pairs])
    extended = scores.mean(axis=0) + extend(pool.vectors, rows, scores - scores.mean(axis=0))
    extended[rows] = scores
    return model.calibration(extended)


def _absolute(path: Path) -> Path:
    """Without following links, as the paths of a table are read."""
    return Path(os.path.normpath(path.absolute()))
