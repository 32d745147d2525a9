"""Writing files so that a reader finds the old ones or the new ones, never a part."""

import json
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from tellapart.core.errors import TellapartError


def json_bytes(value: object, *, indent: int | None = 2) -> bytes:
    """Return JSON in UTF-8. A file name that is not valid text keeps its bytes as escapes."""
    text = json.dumps(value, ensure_ascii=False, indent=indent, allow_nan=False)
    return f"{text}\n".encode(errors="backslashreplace")


def write_atomically(files: Mapping[Path, bytes], *, durable: bool = True) -> None:
    """Write all of ``files`` under other names, and only then move them into place, in order.

    ``durable`` waits for the disk, so that they also survive a power cut.
    """
    partials = {path: path.with_name(f".{secrets.token_hex(8)}.partial") for path in files}
    try:
        for path, partial in partials.items():
            try:
                with partial.open("xb") as file:
                    file.write(files[path])
                    if durable:
                        file.flush()
                        os.fsync(file.fileno())
            except OSError as error:
                error.filename = str(path)
                raise
        for path, partial in partials.items():
            partial.replace(path)
    finally:
        for partial in partials.values():
            partial.unlink(missing_ok=True)


@contextmanager
def sole_writer(path: Path, command: str) -> Iterator[None]:
    """Keep other runs of a command from a file. A killed process gives its claim up."""
    from filelock import FileLock, Timeout

    lock = FileLock(claim := path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise TellapartError(f"Another `tellapart {command}` is writing {path}.") from None
    try:
        yield
    finally:
        with suppress(OSError):
            claim.unlink()
        lock.release()
