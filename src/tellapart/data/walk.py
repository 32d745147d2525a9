"""Finding the image files below a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from tellapart.data.formats import HEAD_BYTES, has_picture_suffix, sniff
from tellapart.data.names import natural_key

_SYSTEM_NAMES = {
    *("__macosx", "__pycache__", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"),
    *("@eadir", "$recycle.bin", "system volume information", "lost+found"),
}


def list_folder(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the subfolders and the files in natural order, without hidden and system ones."""
    folders, files = _names_in(folder)
    return [folder / name for name in folders], [folder / name for name in files]


def _names_in(folder: Path) -> tuple[list[str], list[str]]:
    folders, files = list[str](), list[str]()
    with os.scandir(folder) as scan:
        for entry in scan:
            if not entry.name.startswith(".") and entry.name.casefold() not in _SYSTEM_NAMES:
                try:
                    (folders if entry.is_dir() else files).append(entry.name)
                except OSError:
                    files.append(entry.name)
    return sorted(folders, key=natural_key), sorted(files, key=natural_key)


def is_image(path: Path) -> bool:
    """Say whether a file is, or by its name claims to be, an image."""
    if has_picture_suffix(path.name):
        return True
    try:
        if not path.is_file():
            # A broken link or a locked folder is reported; a pipe is never opened.
            return path.is_symlink() or path.is_dir()
        with path.open("rb") as file:
            return sniff(file.read(HEAD_BYTES)) is not None
    except OSError:
        return True


def walk(folder: Path, above: frozenset[Path] | None = None) -> Iterator[Path]:
    """Yield every file below a folder, following links other than those that lead back up.

    A folder that cannot be listed is yielded itself, so that reading it reports the cause.
    """
    real = folder.resolve()
    if above is None:
        above = frozenset([*real.parents, *(parent.resolve() for parent in folder.parents)]) - {
            real
        }
    if real in above:
        return
    try:
        folders, files = _names_in(folder)
    except OSError:
        yield folder
        return
    yield from (folder / name for name in files)
    for name in folders:
        yield from walk(folder / name, above | {real})


def find_images(folder: Path) -> Iterator[Path]:
    return filter(is_image, walk(folder))


def holds_images(folder: Path) -> bool:
    return next(find_images(folder), None) is not None
