"""Reading a method's name, such as ``hog:cell=4+colour+knn:k=1,3,metric=l1``."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, NamedTuple

from tellapart.core.errors import TellapartError
from tellapart.search.menu import ALIASES, CODERS, FEATURES, HEADS, POOLING, WHOLES, Item
from tellapart.search.network_menu import NETWORKS, TRAINING

SECTIONS = {
    "Features": FEATURES,
    "Coders": CODERS,
    "Classifiers": HEADS,
    "Networks": NETWORKS,
    "Whole methods": WHOLES,
}
WORDS = {name: item for section in SECTIONS.values() for name, item in section.items()}
_SPELLINGS = {
    "color": "colour",
    "gray": "grey",
    "standardise": "standardize",
    "normalization": "normalisation",
    "optimiser": "optimizer",
    "localizer": "localiser",
    "lr": "learning_rate",
    "neighbors": "neighbours",
}
_CONSTANTS = {"true": True, "yes": True, "false": False, "no": False, "none": None}


class Word(NamedTuple):
    """A word of the menu, with the values given for each of its options."""

    name: str
    options: Mapping[str, Sequence[Any]]

    @property
    def item(self) -> Item:
        return WORDS[self.name]

    def __str__(self) -> str:
        names = {long: short for short, long in ALIASES.items()}
        options = ",".join(
            f"{names.get(name, name)}={','.join(str(value).lower() for value in values)}"
            for name, values in self.options.items()
        )
        return f"{self.name}:{options}" if options else self.name


def options_of(name: str) -> Mapping[str, str]:
    """Return a word's own options, and those that its whole section has."""
    return {
        **WORDS[name].options,
        **(POOLING if name in CODERS else TRAINING if name in NETWORKS else {}),
    }


def parse(text: str) -> list[Word]:
    # A plus before a digit belongs to a number, as in 1e+3.
    return [_word(part) for part in re.split(r"\+(?!\d)", "".join(text.split()))]


def known(given: str, names: Collection[str], what: str) -> str:
    """Return the one of ``names`` that is meant, whatever its letter case, dashes or spelling."""

    def plain(name: str) -> str:
        return re.sub("[-_]", "", _SPELLINGS.get(name.lower(), name.lower()))

    for name in names:
        if plain(name) == plain(given):
            return name
    close = get_close_matches(given.lower(), names, 1)
    hint = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(names) or 'none'}."
    raise TellapartError(f"{given!r} is not {what}. {hint} `tellapart methods` describes them.")


def _word(text: str) -> Word:
    given, _, listed = text.partition(":")
    name = known(given, WORDS, "a method")
    allowed = list(options_of(name))
    allowed += ["size"] * any(WORDS[name].sides)
    allowed += [ALIASES[short] for short in ALIASES if short in allowed]
    options: dict[str, list[Any]] = {}
    values = None
    for part in filter(None, re.split("[,:]", listed)):
        option, is_new, value = part.rpartition("=")
        if is_new:
            option = known(option, allowed, f"an option of {name}")
            values = options.setdefault(ALIASES.get(option, option), [])
        if values is None or not value:
            raise TellapartError(f"In {text!r}, write each option as NAME=VALUE, as in knn:k=3.")
        values.append(_value(value.lower()))
    return Word(name, options)


def _value(text: str) -> Any:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return _CONSTANTS.get(text, text.replace("-", "_"))
