"""A table of float16 rows on disk, for more of them than memory holds."""

import tempfile
import threading
import weakref
from contextlib import suppress

import numpy as np

from tellapart.core.arrays import Floats, Ints
from tellapart.core.settings import cache_folder

_IN_MEMORY = 200_000_000


class RowFile:
    """Rows are appended, and read by a slice or by their numbers. The file goes when this does.

    It is read, not mapped: mapped pages would count as the process's memory.
    """

    def __init__(self, width: int) -> None:
        self._width, self._count, self._busy = width, 0, threading.Lock()
        folder = None
        with suppress(OSError):  # The system's temporary folder may itself be in memory.
            cache_folder().mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=cache_folder()).close()
            folder = str(cache_folder())
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._count

    @property
    def shape(self) -> tuple[int, int]:
        return self._count, self._width

    def append(self, rows: Floats) -> None:
        table = np.ascontiguousarray(rows, "<f2").reshape(-1, self._width)
        with self._busy:
            self._file.seek(2 * self._width * self._count)
            self._file.write(table.tobytes())
            self._count += len(table)

    def __getitem__(self, key: slice | Ints) -> Floats:
        rows = np.arange(*key.indices(self._count)) if isinstance(key, slice) else key
        table = np.empty((len(rows), self._width), "<f2")
        starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1).tolist()
        with self._busy:
            for start, stop in zip(starts, [*starts[1:], len(rows)], strict=False):
                self._file.seek(2 * self._width * int(rows[start]))
                self._file.readinto(table[start:stop].data.cast("B"))
        return table


Table = Floats | RowFile
