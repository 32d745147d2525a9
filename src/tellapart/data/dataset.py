"""Labelled images, as found in a folder, a table or an archive."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tellapart.core.errors import TellapartError
from tellapart.data.images import Images
from tellapart.data.names import composed, counted, match_class, natural_key, some
from tellapart.data.source import Source

SPLITS = {"train": "training", "val": "validation", "test": "test"}


class Skipped(NamedTuple):
    """A file or row that takes no part, and why."""

    path: str
    reason: str


class Row(NamedTuple):
    """One image. ``name`` is its path below the data set, with forward slashes.

    ``columns`` holds the heading and the cell of each column by which scores are wanted.
    """

    source: Source
    name: str
    labels: tuple[str, ...]
    split: str = "train"
    group: str | None = None
    columns: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Dataset:
    """Images with their labels, splits and groups.

    Attributes
    ----------
    rows : list of Row
    skipped : list of Skipped
    notes : list of str
        What the user should know about how the data was understood.
    wrapper : str
        The extra folders around everything, if any, with which every name then starts.
    pattern : str or None
        The regular expression that named the groups, if one did.
    multi_label : bool
        Whether an image may have any number of labels, none included.
    """

    rows: list[Row]
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    wrapper: str = ""
    pattern: str | None = None
    multi_label: bool = False

    @classmethod
    def of(
        cls, images: Images, labels: Sequence[tuple[str, ...]], groups: ArrayLike | None = None
    ) -> "Dataset":
        """Join a program's images with their labels. A group that is None or NaN is none."""
        units = [None] * len(images) if groups is None else np.ravel(groups).tolist()
        if not len(images) == len(labels) == len(units):
            given = (
                f"{len(labels)} labels" if len(labels) != len(images) else f"{len(units)} groups"
            )
            raise TellapartError(f"There are {len(images)} images and {given}; give one for each.")
        return cls(
            [
                Row(source, name, own, group=None if unit is None or unit != unit else str(unit))
                for (source, name), own, unit in zip(images.named(), labels, units, strict=True)
            ]
        )

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def images(self) -> Images:
        return Images([row.source for row in self.rows], [row.name for row in self.rows])

    @property
    def labels(self) -> list[str] | list[set[str]]:
        """The label of each image or, with ``multi_label``, its set of labels."""
        if self.multi_label:
            return [set(row.labels) for row in self.rows]
        return [row.labels[0] for row in self.rows]

    def check_one_label_each(self) -> None:
        if self.multi_label and self.rows:
            row = max(self.rows, key=lambda row: len(row.labels))
            raise TellapartError(
                f"{row.name} has several labels ({'|'.join(row.labels)}), and this model gives "
                "one per image. Keep one label, or train a model on this table."
            )

    @property
    def groups(self) -> list[str | None]:
        """The patient, video or part of each image; None where it has none."""
        return [row.group for row in self.rows]

    @property
    def counts(self) -> dict[str, int]:
        """The number of images in each class, in natural order."""
        counts = Counter(label for row in self.rows for label in row.labels)
        return {name: counts[name] for name in sorted(counts, key=natural_key)}

    def split(self, *names: str) -> "Dataset":
        """Return the images of some of the splits ``train``, ``val`` and ``test``."""
        return replace(self, rows=[row for row in self.rows if row.split in names])

    def noting(self, *notes: str) -> "Dataset":
        return replace(self, notes=[*self.notes, *notes])

    def spelled_like(self, classes: Iterable[str]) -> "Dataset":
        """Rename each label that is one of ``classes`` in another letter case."""
        known = set(classes)
        spelling = {name: match_class(name, known) for name in self.counts if name not in known}
        changes = [f"{old} as {new}" for old, new in spelling.items() if composed(new) != old]
        rows = [
            row._replace(labels=in_order(spelling.get(label, label) for label in row.labels))
            for row in self.rows
        ]
        notes = [f"Read the labels {some(changes)}."] if changes else []
        return replace(self, rows=rows).noting(*notes)

    def renamed(self, names: Mapping[str, str]) -> "Dataset":
        """Give each class the name that it maps to. The old one stays as a column to score by."""
        is_merged = len(set(names.values())) < len(names)
        rows = [
            row._replace(
                labels=(names[row.labels[0]],),
                columns=row.columns + (("labelled", row.labels[0]),) * is_merged,
            )
            for row in self.rows
        ]
        return replace(self, rows=rows)

    def grouped_by(self, pattern: str) -> "Dataset":
        """Name each image's group by the first capture group of a regular expression."""
        expression = group_expression(pattern)
        if any(self.groups):
            raise TellapartError("The data names its groups already; drop those or --groups.")

        def group(name: str) -> str | None:
            match = expression.search(name.removeprefix(self.wrapper)) or expression.search(name)
            return (match[1] or None) if match else None

        rows = [row._replace(group=group(composed(row.name))) for row in self.rows]
        unmatched = [row.name for row in rows if row.group is None]
        if len(unmatched) == len(rows):
            raise TellapartError(f"--groups {pattern} matches no path, such as {unmatched[0]}.")
        note = (
            f"--groups does not match {counted(len(unmatched), 'image')}; each stands alone: "
            f"{some(unmatched, 3)}."
        )
        return replace(self, rows=rows, pattern=pattern).noting(*[note] * bool(unmatched))


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    """Return each of an image's labels once, so that equal sets of labels are equal."""
    unique = set(labels)
    return tuple(sorted(unique, key=natural_key) if len(unique) > 1 else unique)


def group_expression(pattern: str) -> re.Pattern[str]:
    try:
        expression = re.compile(composed(pattern))
    except re.error as error:
        raise TellapartError(f"--groups {pattern} is not a regular expression: {error}.") from None
    if not expression.groups:
        raise TellapartError(
            f"--groups {pattern} captures nothing. Put brackets around the part that names "
            r"the group, as in '(patient\d+)'."
        )
    return expression
