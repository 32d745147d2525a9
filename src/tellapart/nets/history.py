"""What a training leaves besides weights: its curves, and every checkpoint's held-out scores."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tellapart.core.arrays import Floats, Ints
from tellapart.evaluation.selection import squared_errors

_SHARPNESSES = (0.25, 0.5, 0.7, 1, 1.4, 2, 4, 8)
_HANDICAP, _HEAD_START = 1.1, 2.0
"""The last checkpoint is nearly always the best, so noise alone should not unseat it: another
must have a tenth less loss, and one whole mistake less besides."""


@dataclass
class History:
    """The fields are plain values and tensors, so that a checkpoint file needs no pickled class."""

    step: int = 0
    progress: float = 0.0
    seconds: float = 0.0
    mirror: bool | None = None
    """None while held-out images have yet to decide."""
    curve: list[dict[str, Any]] = field(default_factory=list)
    scored_step: int = 0
    scores: list[Tensor] = field(default_factory=list)
    errors: list[Tensor] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    head_rows: Any = None
    """Once fine-tuning is over: what the chosen checkpoint's ridge head was fitted to."""

    def add_checkpoint(self, scores: Tensor, truth: Ints) -> bool:
        """Keep the held-out logits, and say whether they are the best so far."""
        # Each is judged at its own best temperature, since the model will be calibrated anyway.
        tempered = [
            squared_errors(torch.softmax(factor * scores, 1).numpy()[None], truth)[0]
            for factor in _SHARPNESSES
        ]
        self.errors.append(torch.from_numpy(min(tempered, key=np.sum)))
        self.scores.append(scores)
        self.scored_step = self.step
        return bool(self.errors[-1].sum() <= min(errors.sum().item() for errors in self.errors))

    @property
    def losses(self) -> Floats:
        """Each image's loss at each checkpoint. The least sum chooses."""
        losses = torch.stack(self.errors).numpy()
        losses[:-1] = _HANDICAP * losses[:-1] + _HEAD_START / losses.shape[1]
        return losses

    @property
    def chosen(self) -> int:
        return int(self.losses.sum(axis=1).argmin())
