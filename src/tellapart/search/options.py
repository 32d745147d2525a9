"""What the user can choose about training."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from tellapart.core.errors import TellapartError
from tellapart.core.settings import DEFAULT_BACKBONE, backbone_name


@dataclass(frozen=True)
class Options:
    """The settings that `ImageClassifier` describes. ``backbone`` is None for no backbone."""

    backbone: str | None = DEFAULT_BACKBONE
    size: int | None = None
    bands: tuple[int, ...] | None = None
    device: str = "auto"
    budget: float | None = None
    seed: int = 0
    methods: tuple[Any, ...] = ()
    """Names or pipelines; none stands for the default classifier."""
    metric: str | None = None
    positive: object = None
    folds: int | Sequence[tuple[Any, Any]] | None = None
    """A count, or the positions to train on and to hold out in each split."""
    find_groups: bool = True
    combine: str = "mean"
    normal: tuple[str, ...] | None = None
    """To train on normal images alone: patterns for their classes, or none if those are plain."""
    false_alarms: float | None = None
    fast: bool = False
    exportable: bool = False

    @classmethod
    def of(
        cls,
        backbone: str | os.PathLike[str] | None,
        size: int | None,
        bands: Sequence[int] | None,
        device: str,
        budget: float | None,
        seed: int,
        method: Any = None,
        **others: Any,
    ) -> "Options":
        """Accept the settings as users give them: paths, lists, NumPy numbers and "none"."""
        backbone = None if backbone is None else backbone_name(backbone)
        return cls(
            None if backbone is None or backbone.lower() == "none" else backbone,
            _plain(size),
            None if bands is None else tuple(map(_plain, bands)),
            device,
            budget,
            seed,
            tuple(method)
            if isinstance(method, list | tuple)
            else ()
            if method is None
            else (method,),
            **others,
        )

    def refuse(self, job: str, *names: str) -> None:
        """Raise if one of these settings is given, which the job could not honour."""
        for name in names:
            if getattr(self, name) != getattr(Options, name):
                option = "method" if name == "methods" else name
                raise TellapartError(f"{job} cannot be combined with --{option}.")

    def __post_init__(self) -> None:
        if self.budget is not None and not (
            isinstance(self.budget, Real) and 0 < self.budget < math.inf
        ):
            raise TellapartError(
                f"The budget must be a number of seconds above 0, not {self.budget!r}."
            )
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise TellapartError(f"The seed must be a whole number from 0 up, not {self.seed!r}.")
        if isinstance(self.folds, int) and self.folds < 2:
            raise TellapartError(f"There must be two or more folds, not {self.folds}.")


def _plain(number: Any) -> Any:
    return int(number) if isinstance(number, Integral) else number
