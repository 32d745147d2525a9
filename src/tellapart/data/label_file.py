"""The CSV file that `tellapart label` keeps, and `train` reads. See docs/labelling.md."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tellapart.core.errors import TellapartError
from tellapart.core.files import write_atomically
from tellapart.data.csv_text import tidied
from tellapart.data.names import folded
from tellapart.data.spreadsheet import csv_line, guard, guard_path, unguard
from tellapart.data.table import Files, labels_in, read_records, split_in

_HEADINGS = ("path", "label", "split", "suggested", "confirmed")


class Answer(NamedTuple):
    """``confirmed`` is when the user gave it. With a time and no label, the image was passed over.

    ``others`` holds the cells of any columns that the user has added.
    """

    label: str = ""
    split: str = "train"
    suggested: str = ""
    confirmed: str = ""
    others: tuple[str, ...] = ()

    @property
    def is_given(self) -> bool:
        return bool(self.label or self.confirmed)


class LabelFile:
    """``answers`` has the rows that hold more than a suggestion, by their image's absolute path.

    A row whose file is not found stays in the table, under the text of its cell.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._files = path, Files(path.parent)
        self._cells: dict[Path | str, bytes] = {}
        self._stamp: tuple[int, int] | None = None
        self._others: list[str] = []
        self.answers: dict[Path | str, Answer] = {}
        self.refresh()

    def refresh(self) -> bool:
        """Read the file if someone else has changed it, and say whether they had."""
        if self._stamp == (stamp := self._stamp_now()) or stamp is None:
            return False
        answers: dict[Path | str, Answer] = {}
        records = list(read_records(self.path, with_others=True))
        if not records or "suggested" not in records[0][1]:
            raise TellapartError(
                f"{self.path} was not made by `tellapart label`, and is left as it is. Choose "
                "another file with -o; to start from its labels, give it as --examples."
            )
        for line, cells in records:
            place = f"{self.path}, line {line}"
            added = {role[3:]: cell for role, cell in cells.items() if role.startswith("by ")}
            added |= {role: cells[role] for role in ("group", "error") if role in cells}
            when = "".join(added.pop(name) for name in list(added) if folded(name) == "confirmed")
            if len(labels := labels_in(cells["label"])) > 1:
                raise TellapartError(f"{place}: this page gives an image only one label.")
            self._others = list(added)
            if labels or when or any(added.values()):
                split, suggested = split_in(cells.get("split"), place), unguard(cells["suggested"])
                answer = Answer("".join(labels), split, suggested, when, tuple(added.values()))
                written = unguard(cells["path"])
                key = self._files.find(written, place) or written
                if answers.setdefault(key, answer).label != answer.label:
                    raise TellapartError(f"{place}: {written} has another label further up.")
        self.answers, self._stamp = answers, stamp
        return True

    def can_name(self, image: Path) -> bool:
        """Say whether a cell can hold the path, so that it is found again."""
        cell = path_cell(image, self.path.parent)
        is_text = (
            "\n" not in cell and "\r" not in cell and cell == cell.encode(errors="replace").decode()
        )
        return is_text and self._files.find(unguard(tidied(cell)), str(image)) == image

    def save(
        self, answers: dict[Path | str, Answer], suggestions: Iterable[tuple[Path, str]]
    ) -> None:
        """Write every answer, and the suggestion for each other image. Only then are they held."""
        ends: dict[Answer | str, bytes] = {}

        def line(key: Path | str, rest: Answer | str) -> bytes:
            if (end := ends.get(rest)) is None:
                answer = Answer(suggested=rest) if isinstance(rest, str) else rest
                others = answer.others or ("",) * len(self._others)
                end = ends[rest] = csv_line("", *map(guard, (*answer[:-1], *others)))
            if (start := self._cells.get(key)) is None:
                cell = guard_path(key) if isinstance(key, str) else path_cell(key, self.path.parent)
                start = self._cells[key] = csv_line(cell)[:-1]
            return start + end

        lines, left = [csv_line(*_HEADINGS, *map(guard, self._others))], dict(answers)
        lines += [line(image, left.pop(image, suggested)) for image, suggested in suggestions]
        lines += [line(key, answer) for key, answer in left.items()]
        write_atomically({self.path: b"".join(lines)})
        self.answers, self._stamp = answers, self._stamp_now()

    def _stamp_now(self) -> tuple[int, int] | None:
        if not self.path.exists():
            return None
        status = self.path.stat()
        return status.st_mtime_ns, status.st_size


def path_cell(image: Path, folder: Path) -> str:
    """Return the cell by which a table in that folder names an image."""
    return guard_path(os.path.relpath(image, folder).replace(os.sep, "/"))
