"""Keeping text as text in a CSV file that a spreadsheet will open."""

import csv
import io
import re

# Where the list separator is a semicolon or a tab, a spreadsheet starts a new cell after one.
_CELL_START = r"(^|[;\t\r\n])"
_FORMULA = r"""(?=[\s"']*[=+\-@])"""
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def guard(text: str) -> str:
    """Put an apostrophe before anything that a spreadsheet would run as a formula."""
    return text if _NUMBER.fullmatch(text) else re.sub(_CELL_START + _FORMULA, r"\1'", text)


def guard_path(path: str) -> str:
    """As `guard`, but by a leading ``./`` where possible, which leaves the path usable."""
    return guard(f"./{path}" if re.match(_FORMULA, path) else path)


def unguard(text: str) -> str:
    """Undo `guard`, so that predictions can be read back as labels."""
    return re.sub(_CELL_START + "'" + _FORMULA, r"\1", text)


def csv_line(*cells: str) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(cells)  # With its own line ending, it quotes both CR and LF.
    return line.getvalue().removesuffix("\r\n").encode(errors="backslashreplace") + b"\n"
