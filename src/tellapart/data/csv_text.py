"""The rows of a CSV file as people save it."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from tellapart.core.errors import TellapartError
from tellapart.data.names import composed

SEPARATORS = ",;\t|"
TITLE_LINES = 50


def read_text(table: Path) -> str:
    try:
        return table.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise TellapartError(f"{table} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None


def lines(text: str, separator: str, table: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the tidied cells of each row that is not empty."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any(cells := [tidied(cell) for cell in cells]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise TellapartError(f"{table}, line {line}: {error}. Is a quote left open?") from None


def tidied(cell: str) -> str:
    return composed(cell.replace("\N{NO-BREAK SPACE}", " ").strip())
