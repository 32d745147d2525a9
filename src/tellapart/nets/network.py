"""A whole network: from images as they are stored, through a body, to class scores."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from tellapart.core.arrays import Floats
from tellapart.nets.layers import dense
from tellapart.nets.warping import warp

_NUDGES = ((0, 0), (1, 1), (-1, -1), (1, -1), (-1, 1), (1, 0), (-1, 0), (0, 1), (0, -1))
MOST_VIEWS = len(_NUDGES)


class Intake(NamedTuple):
    """How images enter. ``shape`` is their height, width and channels, and ``size`` what they are
    resized to. ``mean`` and ``deviation`` have one entry for each channel that the body reads; one
    for three channels means that these are averaged.
    """

    shape: tuple[int, ...]
    size: tuple[int, int]
    mean: Floats
    deviation: Floats


class Network(nn.Module):
    """Maps (n, height, width, channels) images of any type to (n, classes) logits.

    In evaluation, the features of ``views`` slightly moved copies are averaged, and so the logits.
    """

    mean: Tensor
    deviation: Tensor
    views: Tensor
    rows: Tensor
    columns: Tensor

    def __init__(
        self, intake: Intake, body: nn.Module, width: int, classes: int, views: int
    ) -> None:
        super().__init__()
        self.shape, self.size = intake.shape, intake.size
        self.body, self.head = body, dense(width, classes)
        for name in ("mean", "deviation"):
            values = torch.tensor(getattr(intake, name), dtype=torch.float32)
            self.register_buffer(name, values.view(1, -1, 1, 1))
        if self.size != self.shape[:2]:
            self.register_buffer("rows", resizing_matrix(self.shape[0], self.size[0]))
            self.register_buffer(
                "columns", resizing_matrix(self.shape[1], self.size[1]).T.contiguous()
            )
        self.register_buffer("views", torch.zeros(views, 2, 3))
        self.place_views(mirror=False)

    def place_views(self, *, mirror: bool) -> None:
        """Move each view by about a 32nd of the side; with ``mirror``, flip every second one."""
        down, across = (2 * max(1, round(side / 32)) / side for side in self.size)
        for view in range(len(self.views)):
            x, y = _NUDGES[view // (1 + mirror)]
            flip = -1.0 if mirror and view % 2 else 1.0
            self.views[view] = torch.tensor([[flip, 0, x * across], [0, 1, y * down]])

    def planes(self, images: Tensor) -> Tensor:
        """Return (n, channels, height, width) floats at the size that the body reads."""
        planes = images.float().permute(0, 3, 1, 2)
        if self.mean.shape[1] < self.shape[2]:
            planes = planes.mean(dim=1, keepdim=True)
        return planes if self.size == self.shape[:2] else self.rows @ planes @ self.columns

    def standardised(self, images: Tensor, augment: Callable[[Tensor], Tensor] | None) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):
            planes = augment(self.planes(images)) if augment else self.planes(images)
            return (planes - self.mean) / self.deviation

    def features(self, images: Tensor, augment: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        planes = self.standardised(images, augment)
        if self.training or len(self.views) == 1:
            return self.body(planes)
        moved = [
            warp(planes, view.expand(len(planes), 2, 3), self.size, "border") for view in self.views
        ]
        return self.body(torch.cat(moved)).view(len(moved), len(planes), -1).mean(dim=0)

    def forward(self, images: Tensor, augment: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        return self.head(self.features(images, augment))


def resizing_matrix(before: int, after: int) -> Tensor:
    """Return (after, before) bicubic weights. As a product, a resize is the same in any runtime."""
    identity = torch.eye(before)[None, None]
    return functional.interpolate(identity, (after, before), mode="bicubic", antialias=True)[0, 0]
