"""Comparing and ordering the names of files and classes."""

import re
import unicodedata
from collections.abc import Iterable

from tellapart.core.errors import TellapartError

_LONGEST_CLASS = 200
_ROLES = {
    "train": "train|training",
    "val": "val|valid|validate|validation|dev",
    "test": "test|testing",
}


def composed(name: str) -> str:
    """Return the usual form of a name that macOS may have stored decomposed."""
    return unicodedata.normalize("NFC", name)


def folded(name: str) -> str:
    """Return the form in which two spellings that differ only by case or width are equal."""
    return unicodedata.normalize("NFKC", name).casefold()


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sort key that puts ``2`` before ``10`` and ignores letter case."""
    parts = re.split(r"(\d{1,100})", folded(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def split_role(name: str) -> str | None:
    """Return ``train``, ``val`` or ``test`` for names such as Training, val_set or seg_test."""
    for role, words in _ROLES.items():
        if re.fullmatch(rf"(.+[-_ ])?({words})([-_ ]?(set|data|images|split))?", folded(name)):
            return role
    return None


def match_class(name: str, classes: Iterable[str]) -> str:
    """Return the class that ``name`` spells, allowing another letter case where that is unique.

    Names of one or two characters must match exactly: ``a`` and ``A`` are often two classes.
    """
    alike = [known for known in classes if folded(known) == folded(name)]
    return alike[0] if len(alike) == 1 and (len(name) > 2 or composed(alike[0]) == name) else name


def class_names(typed: Iterable[str]) -> list[str]:
    """Return names as a table would give them back, or raise if one is unusable or stands twice."""
    names: list[str] = []
    for name in (composed(" ".join(str(one).split())) for one in typed):
        is_text = not re.search(r"[|\x00-\x1f\ud800-\udfff]", name)
        if not (is_text and 0 < len(name) <= _LONGEST_CLASS):
            raise TellapartError(
                f"A class name has 1 to {_LONGEST_CLASS} characters and no |, unlike {name[:40]!r}."
            )
        if match_class(name, names) in names:
            raise TellapartError(f"The class {name} is named twice.")
        names.append(name)
    return names


def some(names: Iterable[object], limit: int = 5) -> str:
    """Return the first few names as a list in words, with a count of the rest."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest


def counted(number: int, noun: str) -> str:
    """Return ``1 image`` or ``2 images``."""
    ending = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{ending}"
