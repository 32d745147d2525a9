"""Labelled images, as found in a folder, a table or an archive."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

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
    """

    rows: list[Row]
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    wrapper: str = ""
    pattern: str | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def images(self) -> Images:
        return Images([row.source for row in self.rows], [row.name for row in self.rows])

    @property
    def labels(self) -> list[str]:
        """The one label of each image."""
        for row in self.rows:
            if len(row.labels) > 1:
                raise TellapartError(
                    f"{row.name} has several labels ({'|'.join(row.labels)}), and the classifier "
                    "gives one per image. Keep one label, or train one model for each."
                )
        return [row.labels[0] for row in self.rows]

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
            row._replace(labels=tuple(spelling.get(label, label) for label in row.labels))
            for row in self.rows
        ]
        notes = [f"Read the labels {some(changes)}."] if changes else []
        return replace(self, rows=rows).noting(*notes)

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
