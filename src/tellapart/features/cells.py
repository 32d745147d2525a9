"""The first two stages of a convolutional backbone, pooled over cells of 16 pixels."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tellapart.core.errors import TellapartError
from tellapart.features.network import load_backbone
from tellapart.features.weights import Weights

_CELL, _STRIDES = 16, (4, 8)


class CellNetwork(nn.Module):
    """Maps (size, size, 3) pixels to (cells, width): each feature's maximum in each cell."""

    mean: Tensor
    std: Tensor

    def __init__(self, weights: Weights, size: int) -> None:
        super().__init__()
        self.backbone = load_backbone(weights, size)
        stages = self.backbone.feature_info
        strides = [stages[index]["reduction"] for index in range(len(stages))]
        if not set(_STRIDES) <= set(strides):
            raise TellapartError(
                f"Tiles need a convolutional backbone, such as resnet18; {weights.name} is not one."
            )
        self._stages = [strides.index(stride) for stride in _STRIDES]
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(weights.config[name]).view(1, 3, 1, 1))
        self.eval().requires_grad_(False)

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        planes = (pixels.permute(2, 0, 1)[None].float() - self.mean) / self.std
        maps = self.backbone.forward_intermediates(
            planes, indices=self._stages, stop_early=True, intermediates_only=True
        )
        pooled = [
            functional.max_pool2d(one, _CELL // stride)
            for one, stride in zip(maps, _STRIDES, strict=True)
        ]
        return {"cells": torch.cat(pooled, dim=1)[0].flatten(1).T}
