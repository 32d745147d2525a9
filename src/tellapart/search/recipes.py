"""Making the steps that a method's words name, with settings that suit the training images."""

from collections.abc import Collection, Sequence
from dataclasses import fields
from pkgutil import resolve_name
from typing import Any, NamedTuple

from tellapart.core.checks import check_count
from tellapart.core.errors import TellapartError
from tellapart.features.step import MOST_SIZE, Step
from tellapart.search.grammar import Word, parse
from tellapart.search.menu import CODERS, Item


class Look(NamedTuple):
    """What the training images are like: their usual longer side, and whether they are grey."""

    side: int
    is_grey: bool


def class_of(item: Item) -> Any:
    return resolve_name(f"tellapart.{item.home}")


def make_steps(words: Sequence[Word], look: Look, size: int | None, seed: int) -> tuple[Step, ...]:
    """Return the steps, unfitted. A coder takes the word before it, if that gives descriptors."""
    steps: list[Step] = []
    pending = list(words)
    while pending:
        word = pending.pop()
        if word.name in CODERS:
            has_own = pending and pending[-1].item.coded_sides
            descriptor = pending.pop() if has_own else parse(word.item.usual)[0]
            steps.append(
                _coded(word, descriptor, _feature(descriptor, look, size, is_coded=True), seed)
            )
        elif word.name != "backbone":
            steps.append(_feature(word, look, size, is_coded=False))
    return tuple(steps[::-1])


def settings_of(word: Word, lists: Collection[str] = ("pyramid",)) -> dict[str, Any]:
    for name, values in word.options.items():
        if len(values) > 1 and name not in lists:
            raise TellapartError(
                f"{word.name} takes one {name}. To compare several, repeat --method."
            )
    return {
        name: tuple(all_) if name in lists and all_ not in ([None], ["auto"]) else all_[0]
        for name, all_ in word.options.items()
    }


def _feature(word: Word, look: Look, size: int | None, *, is_coded: bool) -> Step:
    given = settings_of(word)
    least, most = (word.item.coded_sides if is_coded else None) or word.item.sides
    side = given.get("size", size or min(max(look.side, least), most))
    check_count("size", side, 1, MOST_SIZE)
    suited: dict[str, Any] = {"grey": look.is_grey}
    if word.name == "hog":
        suited["cell"] = max(4, side // 32) if is_coded else max(2, side // 8)
    elif word.name == "patches" and is_coded:
        suited["step"] = max(1, round(side / 40))
    elif word.name in ("sift", "rootsift"):
        suited["patch"] = min(16, 4 * (side // 20 or 1)) if is_coded else 4 * (side // 12 or 1)
        check_count("patch", patch := given.get("patch", suited["patch"]), 4)
        suited["step"] = max(1, round(side / 42)) if is_coded else patch // 2
    suited = {name: value for name, value in suited.items() if name in word.item.options}
    step: Step = class_of(word.item)(**{"size": side, **suited, **word.item.preset, **given})
    step.check()
    return step


def _coded(word: Word, descriptor: Word, describer: Step, seed: int) -> Step:
    from tellapart.coding.step import CodedStep

    kind, settings = class_of(word.item), {"random_state": seed % 2**32, **word.item.preset}
    if descriptor.name == "pixels":  # One descriptor for the image leaves nothing to pool.
        settings |= {"pyramid": 1, "normalisation": "none"}
        settings |= {} if kind.pooling == "own" else {"pooling": "mean"}
    settings |= settings_of(word)
    if settings.get("normalisation", "") is None:  # The grammar reads the word none as None.
        settings["normalisation"] = "none"
    own = {field.name: settings.pop(field.name) for field in fields(kind) if field.name in settings}
    step = CodedStep(descriptor=describer, coder=kind(**own), **settings)
    step.check()
    return step
