"""The on-disk cache: one checksummed file per entry, named by the hash of what made it.

An entry is renamed into place when whole, so concurrent runs need no lock to read or write, and a
damaged entry is a miss. A job holds a lock file while it runs. Reading or writing an entry stamps
it with the time, and eviction spares everything stamped since the oldest running job began.
"""

import hashlib
import os
import secrets
import zlib
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Self

from filelock import FileLock, Timeout

from tellapart.core.files import write_atomically
from tellapart.core.progress import SILENT, Progress
from tellapart.core.settings import cache_folder, cache_limit


def cache_key(*parts: object) -> str:
    """Return a name for the result of ``parts``, which must have a stable ``repr``."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def read_entry(path: Path) -> bytes | None:
    """Return what `write_entry` stored, or None if it is absent or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    return stored[4:] if stored[:4] == _checksum(path, stored[4:]) else None


def write_entry(path: Path, payload: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically({path: _checksum(path, payload) + payload}, durable=False)


def _checksum(path: Path, payload: bytes) -> bytes:
    # The name is part of the sum, so another entry's bytes under this name count as damage.
    return zlib.crc32(payload, zlib.crc32(path.name.encode())).to_bytes(4)


class FeatureCache:
    """Feature vectors by key. Inside ``with``, it is a running job and trims the cache at the end.

    Outside ``with`` it only reads.
    """

    def __init__(self, progress: Progress = SILENT) -> None:
        self.folder = cache_folder() / "features"
        self.limit = cache_limit()
        self._progress = progress
        self._jobs = self.folder / "jobs"
        self._lock: FileLock | None = None
        self._writable = False
        self._has_grown = False

    def __enter__(self) -> Self:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._jobs.mkdir(exist_ok=True)
            job = self._jobs / secrets.token_hex(8)
            self._lock = FileLock(job.with_suffix(".lock"))
            self._lock.acquire()
            # Probing a lock may touch its file, so the start time is kept on a second one.
            job.with_suffix(".started").touch()
            self._writable = True
        except OSError as error:
            self._stop_writing(error)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self._writable = False
        if self._lock is not None:
            self._lock.release()
            with suppress(OSError):
                _forget_job(Path(self._lock.lock_file))
                # An interrupted job keeps all of its work for the rerun.
                if kind is None and self._has_grown:
                    self._trim()

    def __getstate__(self) -> dict[str, object]:
        """A copy in another process only reads."""
        return vars(self) | {"_lock": None, "_writable": False}

    def __contains__(self, key: str) -> bool:
        return self._path(key).exists()

    def get(self, key: str) -> bytes | None:
        path = self._path(key)
        payload = read_entry(path)
        if payload is not None:
            with suppress(OSError):
                os.utime(path)
        return payload

    def put(self, key: str, payload: bytes) -> None:
        if self._writable:
            try:
                write_entry(self._path(key), payload)
                self._has_grown = True
            except OSError as error:
                self._stop_writing(error)

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / key

    def _stop_writing(self, error: OSError) -> None:
        self._writable = False
        self._progress.note(f"Going on without the feature cache in {self.folder}: {error}")

    def _oldest_running_start(self) -> float:
        oldest = float("inf")
        for started in self._jobs.glob("*.started"):
            lock = FileLock(started.with_suffix(".lock"))
            try:
                with lock.acquire(blocking=False):
                    pass
            except Timeout:
                with suppress(FileNotFoundError):
                    oldest = min(oldest, started.stat().st_mtime)
            else:
                _forget_job(started)
        return oldest

    def _trim(self) -> None:
        entries = []
        for shard in self.folder.glob("??"):
            for entry in os.scandir(shard):
                with suppress(FileNotFoundError):
                    status = entry.stat()
                    entries.append((status.st_mtime, status.st_size, entry.path))
        excess = sum(size for _, size, _ in entries) - self.limit
        spared_from = self._oldest_running_start()
        for used, size, path in sorted(entries):
            if excess <= 0 or used >= spared_from:
                break
            Path(path).unlink(missing_ok=True)
            excess -= size


def _forget_job(job: Path) -> None:
    for suffix in (".started", ".lock"):
        job.with_suffix(suffix).unlink(missing_ok=True)
