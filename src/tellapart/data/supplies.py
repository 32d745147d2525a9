"""Where a run's images came from, so that they can be read again and added to."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tellapart.core.errors import TellapartError
from tellapart.data.dataset import Dataset, Row, Skipped
from tellapart.data.folders import read_unlabelled
from tellapart.data.layouts import read_dataset


class Supply(NamedTuple):
    """The arguments of `read_dataset`. ``label``, if given, is that of every image in a folder.

    ``prefix`` keeps the names of added images apart from the others.
    """

    path: str
    pattern: str | None = None
    by: Sequence[str] = ()
    multi_label: bool = False
    loose: str | None = None
    label: str | None = None
    prefix: str = ""

    def read(self, classes: Collection[str] = ()) -> Dataset:
        if self.label:
            rows = read_unlabelled(Path(self.path)).rows
            dataset = Dataset([row._replace(labels=(self.label,)) for row in rows])
            dataset = dataset.spelled_like(classes)
            dataset = dataset.grouped_by(self.pattern) if self.pattern else dataset
        else:
            dataset = read_dataset(
                self.path,
                groups=self.pattern,
                classes=classes,
                by=self.by,
                multi_label=self.multi_label,
                loose=self.loose,
            )
        if not self.prefix:
            return dataset
        return replace(
            dataset,
            wrapper=self.prefix + dataset.wrapper,
            rows=[row._replace(name=self.prefix + row.name) for row in dataset.rows],
            skipped=[Skipped(self.prefix + path, why) for path, why in dataset.skipped],
        )


def read_together(supplies: Sequence[Supply]) -> Dataset:
    """Join the supplies. Where a later one lists a file again, its label counts."""
    whole = supplies[0].read()
    for supply in supplies[1:]:
        more = supply.read(whole.counts)
        if whole.pattern and not any(more.groups):
            with suppress(TellapartError):  # These files need not be named like the first ones.
                more = more.grouped_by(whole.pattern)
        if not whole.multi_label:
            more.check_one_label_each()
        again, rows = {_place(row): row for row in more.rows}, []
        for row in whole.rows:
            later = again.pop(_place(row), None)
            rows.append(row._replace(labels=later.labels) if later else row)
        whole = replace(
            whole,
            rows=[*rows, *again.values()],
            skipped=whole.skipped + more.skipped,
            notes=whole.notes + more.notes,
        )
    return whole


def _place(row: Row) -> object:
    return os.path.realpath(row.source) if isinstance(row.source, Path) else id(row)
