"""A file of predictions that can be continued after an interruption."""

import csv
import hashlib
import json
import os
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tellapart.core.errors import TellapartError
from tellapart.core.files import sole_writer, write_atomically
from tellapart.data.spreadsheet import guard_path


class Finished:
    """The paths that have their rows, at eight bytes each. One that was given twice has two."""

    def __init__(self, file: BinaryIO, *, as_json: bool) -> None:
        """Read the file's whole rows, and cut off what follows them."""
        self._as_json, marks, end = as_json, array("Q"), 0
        for name, end in _whole_rows(file, as_json=as_json):  # noqa: B007
            marks.append(_mark(name))
        file.truncate(end)
        file.seek(end)
        self.has_header = not as_json and end > 0
        self._marks = np.sort(np.array(marks[self.has_header :], np.uint64))
        self._taken = np.zeros(len(self._marks), np.uint32)

    def __len__(self) -> int:
        return len(self._marks)

    def take(self, path: str) -> bool:
        """Say whether a row is left for this path."""
        if not len(self):
            return False
        mark = np.uint64(_mark(path if self._as_json else guard_path(path)))
        first, stop = self._marks.searchsorted(mark), self._marks.searchsorted(mark, "right")
        if is_left := first < stop and self._taken[first] < stop - first:
            self._taken[first] += 1
        return bool(is_left)


@contextmanager
def resumed(
    path: Path, job: str, *, as_json: bool, overwrite: bool
) -> Iterator[tuple[BinaryIO, Finished]]:
    """Open the file to go on with. A note beside it names the ``job`` until that is done."""
    note = path.with_name(f"{path.name}.unfinished")
    with sole_writer(path, "predict"):
        if path.exists() and not overwrite:
            if not note.exists():
                raise TellapartError(f"{path} exists. Choose another name, or add --overwrite.")
            if note.read_text(encoding="utf-8") != job:
                raise TellapartError(
                    f"{path} was begun with another model, other paths or other options. Repeat "
                    "that command to finish it, or add --overwrite."
                )
        with path.open("r+b" if path.exists() and not overwrite else "w+b") as file:
            write_atomically({note: job.encode()})
            yield file, Finished(file, as_json=as_json)
            file.flush()
            os.fsync(file.fileno())
        note.unlink()


def _whole_rows(file: BinaryIO, *, as_json: bool) -> Iterator[tuple[str, int]]:
    """Yield each row's path and where the row ends. A power cut may have left zeros at the end."""
    row, end = b"", 0
    for line in file:
        row += line
        if b"\0" in row or not row.endswith(b"\n"):
            return
        if as_json or not row.count(b'"') % 2:
            try:
                name = json.loads(row)["path"] if as_json else next(csv.reader([row.decode()]))[0]
            except (ValueError, LookupError, TypeError, csv.Error):
                return
            yield name, (end := end + len(row))
            row = b""


def _mark(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode(errors="backslashreplace")).digest()[:8])
