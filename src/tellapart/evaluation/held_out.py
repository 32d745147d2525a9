"""Scores of images that the scoring model has not seen."""

from dataclasses import dataclass
from typing import Literal

from tellapart.core.arrays import Floats, Ints

Origin = Literal["out-of-fold", "held-out", "validation", "test"]


@dataclass(frozen=True)
class HeldOut:
    """Scores (n, classes) with each row's class and group.

    Calibration and measures take nothing else, and there is no origin for in-sample scores. A
    class number beyond the last column is a class that the model was never trained on.
    """

    origin: Origin
    scores: Floats
    truth: Ints
    groups: Ints
