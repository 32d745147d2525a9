"""Putting copies of files, or links to them, into folders. Nothing is moved or overwritten."""

import filecmp
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import BinaryIO

from tellapart.core.errors import TellapartError
from tellapart.data.names import folded

_UNSAFE = re.compile(
    r'[\x00-\x1f<>:"/\\|?*%\ud800-\udfff]|^[._ ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).',
    re.IGNORECASE,
)
_LONGEST = 60


def check_is_outside(folder: Path, inputs: Iterable[str]) -> None:
    for path in map(Path, inputs):
        if path.is_dir() and folder.resolve().is_relative_to(path.resolve()):
            raise TellapartError(
                f"{folder} lies inside the images, where nothing is written. Choose another folder."
            )


def folder_names(classes: Iterable[str]) -> dict[str, str]:
    """Give each class a folder of its own on any file system. None starts with an underscore."""
    names, taken = {}, set()
    for label in classes:
        name = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", label)
        if not 0 < len(name) <= _LONGEST or folded(name) in taken:
            name = f"{name[: _LONGEST - 9]}%-{_mark(label.encode(errors='backslashreplace'))}"
        names[label] = name
        taken.add(folded(name))
    return names


def place(source: Path, folder: Path, *, as_link: bool) -> None:
    """Put a file into the folder under its own name, or another if a different file has that."""

    def copy(target: Path) -> None:
        with source.open("rb") as original:
            _write_new(target, lambda file: shutil.copyfileobj(original, file))

    _under_free_name(
        folder / source.name,
        source,
        (lambda target: target.symlink_to(source.resolve())) if as_link else copy,
        lambda target: filecmp.cmp(source, target, shallow=False),
    )


def place_bytes(content: bytes, wanted: Path, source: Path) -> None:
    """Like `place`, for something that was made from the ``source``."""
    _under_free_name(
        wanted,
        source,
        lambda target: _write_new(target, lambda file: file.write(content)),
        lambda target: target.read_bytes() == content,
    )


def _under_free_name(
    wanted: Path, source: Path, make: Callable[[Path], None], is_same: Callable[[Path], bool]
) -> None:
    wanted.parent.mkdir(parents=True, exist_ok=True)
    for target in _names(wanted, source):
        try:
            make(target)
            return
        except FileExistsError:
            if target.is_file() and is_same(target):
                return


def _names(wanted: Path, source: Path) -> Iterator[Path]:
    """The second choice depends on the source's path, so thousands of namesakes need no search."""
    yield wanted
    stem = f"{wanted.stem[:_LONGEST]}-{_mark(os.fsencode(source.absolute()))}"
    yield wanted.with_stem(stem)
    yield from (wanted.with_stem(f"{stem}-{number}") for number in count(2))


def _write_new(target: Path, write: Callable[[BinaryIO], object]) -> None:
    file = target.open("xb")
    try:
        with file:
            write(file)
    except BaseException:
        target.unlink()
        raise


def _mark(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:8]
