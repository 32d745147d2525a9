"""Reading a folder per class, or split folders of those."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

from tellapart.core.errors import TellapartError
from tellapart.data.dataset import SPLITS, Dataset, Row, Skipped
from tellapart.data.names import composed, counted, folded, some, split_role
from tellapart.data.walk import find_images, holds_images, is_image, list_folder, walk

WAYS_TO_LABEL = (
    "Sort the images into one folder per class (photos/cat, photos/dog), or give a CSV file with "
    "a path and a label column in place of the folder. `tellapart label` helps to make one; for "
    "good examples alone there is `train --normal-only`."
)


def read_folders(root: Path, classes: Collection[str] = (), loose: str | None = None) -> Dataset:
    """Read labels from folder names. Known ``classes`` tell a lone class from a wrapping folder.

    ``loose`` is the label for training images that lie in no class folders.
    """
    known = {folded(name) for name in classes}
    top = _unwrap(root, known)
    roles = _split_folders(top)
    rows: list[Row] = []
    notes = []
    for folder, role in sorted(roles.items(), key=lambda item: item[1] != "train") or [(top, "")]:
        found = [
            Row(path, path.relative_to(root).as_posix(), (composed(label.name),), role or "train")
            for label in _subfolders(_unwrap(folder, known))
            for path in walk(label)
        ]
        if loose and role != "test" and not found:
            names = ((path, path.relative_to(root).as_posix()) for path in walk(folder))
            found = [Row(path, name, (loose,), role or "train") for path, name in names]
        if role == "train" and not found:
            raise _labels_missing(folder)
        if role:
            use = f"the {SPLITS[role]} split" if found else "left out, as it has no class folders"
            notes.append(f"{folder.name}/ is {use}.")
        known |= {folded(row.labels[0]) for row in found}
        rows += found

    images = [row for row in rows if is_image(root / row.name)]
    if not images:
        raise _labels_missing(top)
    placed = {row.name for row in images}
    skipped = []
    others: Counter[str] = Counter()
    for path in walk(root):
        if (name := path.relative_to(root).as_posix()) in placed:
            continue
        if is_image(path):
            skipped.append(Skipped(name, "it lies in no class folder, so it has no label"))
        else:
            others[path.suffix or path.name] += 1
    if others:
        notes.append(f"Not images, so ignored: {counted(others.total(), 'file')} ({some(others)}).")
    parents = {top, *roles}
    empty = [
        folder.relative_to(root).as_posix()
        for parent in sorted(parents)
        for folder in list_folder(parent)[0]
        if not holds_images(folder)
    ]
    if empty:
        notes.append(f"Folders without images: {some(empty)}.")
    wrapper = "" if top == root else f"{top.relative_to(root).as_posix()}/"
    return Dataset(images, skipped, notes, wrapper)


def read_unlabelled(root: Path) -> Dataset:
    """Return every image below a folder, whatever its subfolders are called."""
    if not root.is_dir():
        raise TellapartError(f"There is no folder {root}.")
    if not (paths := list(find_images(root))):
        raise TellapartError(f"Found no images in {root}.")
    return Dataset([Row(path, path.relative_to(root).as_posix(), ()) for path in paths])


def _subfolders(folder: Path) -> list[Path]:
    here = folder.resolve()
    return [
        subfolder
        for subfolder in list_folder(folder)[0]
        if not here.is_relative_to(subfolder.resolve()) and holds_images(subfolder)
    ]


def _unwrap(folder: Path, classes: Collection[str]) -> Path:
    """Step through folders that hold nothing but one further folder of folders."""
    while len(inner := _subfolders(folder)) == 1:
        if folded(inner[0].name) in classes or not _subfolders(inner[0]):
            break
        folder = inner[0]
    return folder


def _split_folders(top: Path) -> dict[Path, str]:
    """Return each split folder's role, or nothing if the folders are classes.

    A class may well be called ``train``, so one such name among others does not make a split.
    """
    folders = _subfolders(top)
    roles = {folder: role for folder in folders if (role := split_role(folder.name))}
    inner = {folder: {path.name for path in _subfolders(folder)} for folder in roles}
    if len(set(roles.values())) > 1:
        return roles if len(roles) == len(folders) or any(inner.values()) else {}
    # Beside a folder such as `unlabelled`, a lone `train` is known by its own class folders.
    if len(folders) == 2 and any(len(names) > 1 for names in inner.values()) and len(roles) == 1:
        [split] = roles
        [other] = set(folders) - {split}
        raise TellapartError(
            f"Cannot tell whether {split} is a split or a class, since {other.name} beside it is "
            f"not named like a split. Give {split} itself, or rename one of the two."
        )
    return {}


def _labels_missing(folder: Path) -> TellapartError:
    tables = [path for path in list_folder(folder)[1] if path.suffix.lower() in (".csv", ".tsv")]
    hint = f" If {tables[0]} holds the labels, give that file." if tables else ""
    if not holds_images(folder):
        return TellapartError(f"Found no images in {folder}.{hint}")
    return TellapartError(
        f"Labels are missing: the images in {folder} lie in no class folders. {WAYS_TO_LABEL}{hint}"
    )
