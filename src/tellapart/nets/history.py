"""What a training leaves besides weights: its curves, and every checkpoint's held-out scores."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tellapart.core.arrays import Floats, Ints
from tellapart.evaluation.selection import squared_errors

_HANDICAP = 1.1
"""The last checkpoint is nearly always the best, so noise alone should not unseat it."""


@dataclass
class History:
    """The fields are plain values and tensors, so that a checkpoint file needs no pickled class."""

    step: int = 0
    progress: float = 0.0
    seconds: float = 0.0
    mirror: bool | None = None
    """None while held-out images have yet to decide."""
    curve: list[dict[str, Any]] = field(default_factory=list)
    scored_steps: list[int] = field(default_factory=list)
    scores: list[Tensor] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    head_rows: Any = None
    """Once fine-tuning is over: what the chosen checkpoint's ridge head was fitted to."""

    def losses(self, truth: Ints, *, is_over: bool = True) -> Floats:
        """Return (checkpoints, images) Brier scores, whose least sum chooses the checkpoint."""
        losses = np.concatenate(
            [
                squared_errors(torch.softmax(scores, 1).numpy()[None], truth)
                for scores in self.scores
            ]
        )
        if is_over:
            losses[:-1] *= _HANDICAP
        return losses

    def chosen(self, truth: Ints, *, is_over: bool = True) -> int:
        return int(self.losses(truth, is_over=is_over).sum(axis=1).argmin())
