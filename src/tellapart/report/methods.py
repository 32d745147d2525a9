"""The text of `tellapart methods`."""

from collections.abc import Sequence

from tellapart.search.grammar import WORDS, known
from tellapart.search.menu import SECTIONS, Item

_INTRODUCTION = """\
A method is any features and one classifier, joined by +. Options follow a colon.

  tellapart train DATA --method knn                     pixels, unless features are named
  tellapart train DATA --method hog+colour+svm          svm, unless a classifier is named
  tellapart train DATA --method hog:cell=4+knn:k=1,3    a list is chosen from
  tellapart train DATA --method default --method lbp    the best of several is kept

After each option's semicolon stands its default; "chosen" means by 5-fold validation.
Every feature also takes size, the side in pixels at which it reads the images."""


def describe_methods(names: Sequence[str]) -> str:
    """Describe the named words or, without any, all of them."""
    if names:
        found = [known(name, WORDS, "a method") for name in names]
        return "\n".join(line for name in found for line in _lines(name, WORDS[name], None))
    lines = [_INTRODUCTION]
    for title, section in SECTIONS.items():
        lines += ["", title]
        for name, item in section.items():
            first = next(other for other in section if section[other].options == item.options)
            lines += _lines(name, item, None if first == name else first)
    return "\n".join(lines)


def _lines(name: str, item: Item, options_as: str | None) -> list[str]:
    sides = " ({} to {} pixels)".format(*item.sides) if any(item.sides) else ""
    options = [f"      {option:16}{text}" for option, text in item.options.items()]
    if options_as and len(options) > 1:
        options = [f"      the options of {options_as}"]
    return [f"  {name:13}{item.summary}{sides}", *options]
