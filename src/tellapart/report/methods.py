"""The text of `tellapart methods`."""

from collections.abc import Mapping, Sequence

from tellapart.search.grammar import SECTIONS, WORDS, Word, known, options_of
from tellapart.search.menu import CODERS, POOLING, Item
from tellapart.search.network_menu import NETWORKS, TRAINING

_INTRODUCTION = """\
A method is any features and one classifier, joined by +. Options follow a colon.

  --method knn                      on pixels, unless features are named
  --method hog+colour+svm           svm, unless a classifier is named
  --method hog:cell=4+knn:k=1,3     a classifier chooses from a list
  --method scspm                    a coder alone is a whole pipeline
  --method hog+vlad:atoms=32+knn    a coder takes the feature before it
  --method cnn:channels=32,64       a network stands alone
  --method default --method lbp     the best of several is kept
  --method "ridge & cnn"            or their average

After an option's semicolon stands its default; "chosen" means by 5-fold validation.
Every feature also takes size: it reads images at their own size, within the bounds shown."""


def describe_methods(names: Sequence[str]) -> str:
    """Describe the named words or, without any, all of them."""
    if names:
        found = [known(name, WORDS, "a method") for name in names]
        return "\n".join(
            line
            for name in found
            for line in _heading(name, WORDS[name]) + _options(options_of(name))
        )
    lines = [_INTRODUCTION]
    for title, section in SECTIONS.items():
        lines += ["", title]
        if section is CODERS:
            lines += [
                "  Each takes one of "
                + ", ".join(name for name, item in WORDS.items() if item.coded_sides)
                + ", and has these options:",
                *_options(POOLING),
            ]
        if section is NETWORKS:
            lines += ["  Each stands alone, and has these options:", *_options(TRAINING)]
        for name, item in section.items():
            first = next(other for other in section if section[other].options == item.options)
            is_repeat = first != name and len(item.options) > 1
            lines += _heading(name, item)
            lines += [f"      the options of {first}"] if is_repeat else _options(item.options)
    return "\n".join(lines)


def _heading(name: str, item: Item) -> list[str]:
    sides = " to ".join(map(str, dict.fromkeys(item.sides)))
    lines = [f"  {name:13}{item.summary}" + f" ({sides} pixels)" * any(item.sides)]
    if item.usual:
        feature, head = item.usual.split("+")
        preset = {
            key: value if isinstance(value, tuple) else [value]
            for key, value in item.preset.items()
        }
        lines.append(f"      = {feature}+{Word(name, preset)}+{head}")
    return lines


def _options(options: Mapping[str, str]) -> list[str]:
    return [f"      {option:17}{text}" for option, text in options.items()]
