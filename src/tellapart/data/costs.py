"""Reading a table of costs: a row for each true class, and a column for each answer."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from tellapart.core.arrays import Floats
from tellapart.core.errors import TellapartError
from tellapart.data.csv_text import SEPARATORS, TITLE_LINES, lines, read_text
from tellapart.data.names import match_class, some
from tellapart.data.spreadsheet import unguard

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?")
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def read_costs(table: Path, classes: Sequence[str]) -> Floats:
    """Return (true class, answer) costs in the order of ``classes``. The diagonal may be blank."""
    text, places = read_text(table), {name: place for place, name in enumerate(classes)}

    def place_of(cell: str) -> int | None:
        name = unguard(cell)
        return places.get(name if name in places else match_class(name, places))

    # The header is the line that names the most classes.
    _, _, separator, header_line, header = max(
        (
            (len({*map(place_of, cells)} - {None}), -line, separator, line, cells)
            for separator in SEPARATORS
            for line, cells in islice(lines(text, separator, table), TITLE_LINES)
        ),
        default=(0, 0, ",", 0, list[str]()),
    )
    columns = {place: at for at, cell in enumerate(header) if (place := place_of(cell)) is not None}
    if missing := [name for name in classes if places[name] not in columns]:
        raise TellapartError(
            f"{table} has no column for {some(missing)}. It needs a header of the answers "
            f"({some(classes)}), and below it a row for each true class, with its name first."
        )
    others = [at for at, cell in enumerate(header) if place_of(cell) is None]
    if not others or len(header) - len(others) > len(classes):
        raise TellapartError(
            f"{table}, line {header_line}: the header must name each answer once, and have one "
            "more column for the true classes."
        )
    body = [
        (line, cells + [""] * (len(header) - len(cells)))
        for line, cells in lines(text, separator, table)
        if line > header_line and cells != header
    ]
    names = max(others, key=lambda at: sum(place_of(cells[at]) is not None for _, cells in body))
    costs = np.full((len(classes),) * 2, np.nan)
    for line, cells in body:
        where = f"{table}, line {line}"
        if (row := place_of(cells[names])) is None:
            raise TellapartError(f"{where}: the model has no class {cells[names]!r}.")
        if not np.isnan(costs[row, row]):
            raise TellapartError(f"{where}: {classes[row]} has a row already.")
        if any(cells[len(header) :]):
            raise TellapartError(f"{where}: more cells than the header has columns.")
        for column, at in columns.items():
            costs[row, column] = _cost(cells[at] or "0" * (row == column), separator, where)
    if missing := [name for name in classes if np.isnan(costs[places[name], 0])]:
        raise TellapartError(f"{table} has no row for the true class {some(missing)}.")
    return costs


def _cost(cell: str, separator: str, where: str) -> float:
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(cell):
        raise TellapartError(
            f"{where}: the cost {cell!r} is not a plain number, such as 10 or 0.5."
        )
    if _MAY_BE_THOUSANDS.fullmatch(cell) and ("," in cell or separator != ","):
        raise TellapartError(
            f"{where}: the mark in {cell} could part thousands or decimals. Leave it out, or add "
            "a 0."
        )
    return float(cell.replace(",", "."))
