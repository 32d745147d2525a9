"""Reading a table of paths and labels."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePosixPath

from tellapart.core.errors import TellapartError
from tellapart.data.csv_text import SEPARATORS, TITLE_LINES, lines, read_text
from tellapart.data.dataset import Dataset, Row, Skipped, in_order
from tellapart.data.formats import has_picture_suffix
from tellapart.data.names import counted, folded, natural_key, some, split_role
from tellapart.data.spreadsheet import unguard
from tellapart.data.walk import find_images, is_image, list_folder

# Headings without case, spaces and punctuation. The first found in each list is used.
_HEADINGS = {
    "path": "path filepath imagepath imgpath filename file imagefile imagename image img "
    "imageid id",
    "label": "label labels class classname category target",
    "split": "split",
    "group": "group groups",
    "suggested": "suggested",
    "error": "error",
}

Cells = dict[str, str]
_Index = dict[tuple[str, ...], set[Path]]


def read_table(table: Path, by: Sequence[str] = (), *, multi_label: bool = False) -> Dataset:
    """Read a table whose paths start from its own folder, and join it to the files by path."""
    files, records = Files(table.parent), list(read_records(table, by))
    multi_label |= any(len(labels_in(cells["label"])) > 1 for _, cells in records)
    rows: dict[Row, Row] = {}
    skipped, listed, waiting = [], set(), 0
    for line, cells in records:
        labels, place = labels_in(cells["label"]), f"{table}, line {line}"
        path = files.find(unguard(cells["path"]), place) if cells["path"] else None
        if path is None:
            reason = f"line {line} of {table.name} names no file that exists"
            skipped.append(Skipped(cells["path"], reason))
            continue
        listed.add(path)
        if not labels and "suggested" in cells:
            waiting += 1
        elif not labels and (not multi_label or cells.get("error")):
            skipped.append(Skipped(files.name(path), f"line {line} of {table.name} has no label"))
        else:
            split = split_in(cells.get("split"), place)
            row = Row(path, files.name(path), labels, split, cells.get("group") or None)
            # A row typed twice is still one image.
            key = row._replace(labels=()) if multi_label else row
            rows[key] = row._replace(
                labels=in_order(labels + rows.get(key, row).labels),
                columns=tuple((name, cells[f"by {name}"]) for name in by),
            )
    if not rows and waiting:
        raise TellapartError(f"No label in {table} is confirmed yet; suggestions are not used.")
    if not rows:
        example = f" For example, {skipped[0].reason}: {skipped[0].path}." if skipped else ""
        raise TellapartError(
            f"No row of {table} has both a label and an image; paths start from the table's own "
            f"folder.{example}"
        )
    skipped += [
        Skipped(files.name(path), f"{table.name} has no row for it")
        for path in files.beside(listed)
        if path not in listed
    ]
    ordered = _one_spelling_per_group(sorted(rows.values(), key=lambda row: natural_key(row.name)))
    counts = Counter(label for row in ordered for label in row.labels)
    commonest = {
        folded(name) if len(name) > 2 else name: name for name, _ in reversed(counts.most_common())
    }
    notes = [f"Left out, with no confirmed label: {counted(waiting, 'image')}."] * bool(waiting)
    if "suggested" in records[0][1]:
        notes.append(
            "The labelling page asks about hard images, so an estimate from its training images "
            "is too low. Its random checks are the test."
        )
    if bare := sum(not row.labels for row in ordered):
        notes.append(
            f"An empty cell is read as showing none of the labels: {counted(bare, 'image')}. "
            "Delete the rows of images that are merely unlabelled."
        )
    dataset = Dataset(ordered, skipped, notes, multi_label=multi_label)
    return dataset.spelled_like(commonest.values())


def labels_in(cell: str) -> tuple[str, ...]:
    return in_order(filter(None, (unguard(part.strip()) for part in cell.split("|"))))


def _one_spelling_per_group(rows: list[Row]) -> list[Row]:
    first: dict[str, str] = {}
    return [
        row._replace(group=row.group and first.setdefault(folded(row.group), row.group))
        for row in rows
    ]


def split_in(cell: str | None, place: str) -> str:
    role = "train" if cell is None else split_role(cell)
    if role is None:
        raise TellapartError(f"{place}: the split is {cell!r}; it must be train, val or test.")
    return role


def read_records(
    table: Path, by: Sequence[str] = (), *, with_others: bool = False
) -> Iterator[tuple[int, Cells]]:
    """Yield the line number and the known cells of each row below the header.

    ``with_others`` adds every further cell, under "by " and its heading as written.
    """
    text = read_text(table)
    separator, header_line, written = _find_header(text, table)
    columns = _columns(header := [_heading(cell) for cell in written])
    if with_others:
        by = [name for at, name in enumerate(written) if name and at not in columns.values()]
    for name in by:
        if _heading(name) not in header:
            raise TellapartError(
                f"{table} has no column {name}; it has {some(filter(None, header), 20)}."
            )
        columns[f"by {name}"] = header.index(_heading(name))
    for role, column in columns.items():
        if header.count(header[column]) > 1:
            raise TellapartError(f"{table} has two {role} columns. Remove or rename one.")
    for line, cells in lines(text, separator, table):
        if line <= header_line or [_heading(cell) for cell in cells] == header:
            continue
        if any(cells[len(header) :]):
            raise TellapartError(
                f"{table}, line {line}: more cells than the header has columns. Put a name that "
                f"contains {separator!r} in double quotes."
            )
        cells += [""] * (len(header) - len(cells))
        record = {role: cells[column] for role, column in columns.items()}
        if any("\n" in cell for role, cell in record.items() if role != "error"):
            raise TellapartError(f"{table}, line {line}: a quote is left open.")
        yield line, record


def _heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", folded(cell))


def _columns(header: list[str]) -> dict[str, int]:
    return {
        role: header.index(found[0])
        for role, names in _HEADINGS.items()
        if (found := [name for name in names.split() if name in header])
    }


def _find_header(text: str, table: Path) -> tuple[str, int, list[str]]:
    """Return the separator, the header's line and its headings."""
    for separator in SEPARATORS:
        for line, cells in islice(lines(text, separator, table), TITLE_LINES):
            if {"path", "label"} <= _columns([_heading(cell) for cell in cells]).keys():
                return separator, line, cells
    for separator in SEPARATORS:
        _, cells = next(lines(text, separator, table), (0, [""]))
        if len(cells) == 2 and has_picture_suffix(cells[0]):
            return separator, 0, ["path", "label"]
    raise TellapartError(
        f"{table} has no header with a path and a label column; it starts with "
        f"{text.strip().partition(chr(10))[0][:80]!r}. Name the two columns 'path' and 'label'."
    )


class Files:
    """Finds the file that a cell means, as people write paths."""

    def __init__(self, folder: Path) -> None:
        self._folder = Path(os.path.normpath(folder.absolute()))

    def name(self, path: Path) -> str:
        inside = path.is_relative_to(self._folder)
        return (path.relative_to(self._folder) if inside else path).as_posix()

    def find(self, cell: str, place: str) -> Path | None:
        """Try the path as written, then as a path's end, in any case and without a suffix."""
        written = cell.replace("\\", "/")
        path = Path(os.path.normpath(self._folder / written))
        if os.path.isfile(path):  # noqa: PTH113 (`Path.is_file` raises on an overlong name)
            return path
        wanted = PurePosixPath(folded(written)).parts
        whole, endings = self._index
        matches = whole.get(wanted) or endings.get(wanted, set())
        if not matches and re.match(r"([A-Za-z]:)?/", written):  # From another computer.
            tails = (wanted[start:] for start in range(len(wanted)))
            matches = next((whole[tail] for tail in tails if tail in whole), set())
        if len(matches) > 1:
            raise TellapartError(
                f"{place}: {cell} could be {some(sorted(map(self.name, matches)), 3)}. "
                "Write the whole path."
            )
        return next(iter(matches), None)

    def beside(self, listed: set[Path]) -> list[Path]:
        """Return the images in the folders that the table draws on."""
        parents = {path.parent for path in listed}
        inside = [parent for parent in parents if parent.is_relative_to(self._folder)]
        found = list(find_images(Path(os.path.commonpath(inside)))) if inside else []
        for parent in sorted(parents.difference(inside)):
            found += filter(is_image, list_folder(parent)[1])
        return found

    @cached_property
    def _index(self) -> tuple[_Index, _Index]:
        """The images by their whole path below the folder, and by each shorter ending of it."""
        whole: _Index = defaultdict(set)
        endings: _Index = defaultdict(set)
        for file in find_images(self._folder):
            name = PurePosixPath(folded(self.name(file)))
            for parts in (name.parts, name.with_suffix("").parts):
                whole[parts].add(file)
                for start in range(1, len(parts)):
                    endings[parts[start:]].add(file)
        return whole, endings
