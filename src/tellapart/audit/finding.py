"""The audit for Python callers, on paths, PIL images or arrays."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from tellapart.audit import grouping
from tellapart.audit.roll import Record, Roll
from tellapart.audit.shortcuts import Shortcut, shortcuts
from tellapart.core.arrays import Bools, Ints
from tellapart.core.errors import ImageError, TellapartError
from tellapart.core.progress import SILENT
from tellapart.data.conversion import ANY_BANDS
from tellapart.data.images import Images
from tellapart.data.source import Source
from tellapart.data.survey import survey
from tellapart.evaluation.folds import members_of
from tellapart.evaluation.intervals import group_numbers

Given = Images | Iterable[Source]


def find_duplicates(images: Given) -> list[list[int]]:
    """Return the positions of each set of images that are one picture, resized or saved again."""
    return [rows.tolist() for rows in members_of(grouping.copy_sets(Roll(_records(images))))]


def find_groups(images: Given, labels: ArrayLike, groups: ArrayLike | None = None) -> Ints:
    """Number the images so that copies and views of one subject are equal, for any splitter.

    ``groups`` are those already known, with None for the other images.
    """
    return grouping.group(Roll(_records(images, labels, groups))).groups


def find_leaks(
    train_images: Given, train_labels: ArrayLike, test_images: Given, test_labels: ArrayLike
) -> Bools:
    """Return whether each test image is a copy of a training image, or another view of one."""
    found = grouping.leaks(_records(train_images, train_labels), _records(test_images, test_labels))
    return (found.copy_of >= 0) | (found.related_to >= 0)


def find_shortcuts(
    images: Given, labels: ArrayLike, groups: ArrayLike | None = None
) -> list[Shortcut]:
    """Return each of size, format and borders that alone tells the classes apart."""
    roll = Roll(_records(images, labels))
    return shortcuts(roll, group_numbers(groups, len(roll)))


def _records(
    given: Given, labels: ArrayLike | None = None, groups: ArrayLike | None = None
) -> list[Record]:
    images = Images.of(given)
    names = np.full(len(images), "") if labels is None else np.asarray(labels)
    if not len(images) or names.shape != (len(images),):
        raise TellapartError(f"There are {len(images)} images and {names.size} labels.")
    numbers = group_numbers(groups, len(images))
    named = [None] * len(images) if groups is None else np.asarray(groups).tolist()
    is_named = [key is not None and key == key for key in named]  # NaN is not equal to itself.
    records = []
    for row, facts in enumerate(survey(images, ANY_BANDS, SILENT)):
        if isinstance(facts, ImageError):
            raise facts
        group = str(numbers[row]) if is_named[row] else None
        records.append(
            Record(
                images.names[row],
                str(names[row]),
                group,
                facts.fingerprint,
                facts.form,
                facts.thumbnail,
            )
        )
    return records
