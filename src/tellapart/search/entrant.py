"""A method that has been tried, and the one that a run ends with."""

from collections.abc import Callable
from typing import Any, NamedTuple

from PIL.Image import Image

from tellapart.core.arrays import Floats
from tellapart.evaluation.folds import FoldPlan
from tellapart.search.built import Built
from tellapart.search.heads import Blend
from tellapart.search.labelled import Labelled
from tellapart.search.method import Method


class Trained(NamedTuple):
    """What a network leaves for the report. ``is_finished``: it also saw the held-out images."""

    curve: list[dict[str, Any]]
    pictures: dict[str, Image]
    is_finished: bool


class Entrant(NamedTuple):
    """``name`` trains it again. ``scores`` are those of the rows that its ``plan`` judges.

    Where it has chosen among ``tries`` of its own, ``right`` is each row's chance without the
    optimism of that. Ridge heads bring their ``blend``.
    """

    name: str
    method: Method
    seconds: float
    plan: FoldPlan
    scores: Floats
    build: Callable[[], Built]
    right: Floats | None = None
    optimism: float = 0.0
    tries: int = 0
    blend: Blend | None = None
    trained: Trained | None = None
    backbone: str | None = None


class Outlook(NamedTuple):
    """What a search ``tried`` and left ``untried``, and a ``budget`` that may do better."""

    tried: list[str]
    untried: list[str]
    budget: int | None
    interrupted: bool


class Winner(NamedTuple):
    """``parts`` are averaged. ``labelled`` has the plan on which all of them were scored."""

    labelled: Labelled
    built: Built
    blend: Blend
    parts: list[Entrant]
    outlook: Outlook | None = None

    @property
    def name(self) -> str | None:
        """What trains it again, unless it is the default classifier."""
        if len(self.parts) == 1 and self.parts[0].method.is_default:
            return None
        return " & ".join(part.name for part in self.parts)

    @property
    def trained(self) -> Trained | None:
        return next((part.trained for part in self.parts if part.trained), None)

    @property
    def backbone(self) -> str | None:
        return ", ".join(dict.fromkeys(one.backbone for one in self.parts if one.backbone)) or None
