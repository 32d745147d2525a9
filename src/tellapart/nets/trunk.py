"""A timm backbone, cut off at one depth and pooled, as the body of a network."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from timm.models import group_parameters
from torch import Tensor, nn

from tellapart.core.errors import TellapartError
from tellapart.features.extractor import DEPTHS
from tellapart.features.network import grid_side, load_backbone, reading_options
from tellapart.features.pooling import mean_pooling_matrix
from tellapart.features.weights import Weights

POOLS = ("mean", "grid")


class Reading(NamedTuple):
    """Where features are taken: at one of `DEPTHS`, by one of `POOLS`."""

    depth: str
    pool: str


class Trunk(nn.Module):
    """Maps standardised (n, 3, size, size) planes to the ``readings``, joined.

    A reading is the class token, if there is one, and the mean of the patch tokens over the image
    or over each cell of a grid. ``parts`` says where those lie. Deeper blocks are dropped.
    """

    def __init__(self, weights: Weights, size: int, readings: list[Reading]) -> None:
        super().__init__()
        self.backbone, self.readings = load_backbone(weights, size), readings
        self._options = reading_options(self.backbone)
        self._depths = [depth for depth in DEPTHS if any(depth == own.depth for own in readings)]
        self._options["indices"] = [
            self._options["indices"][DEPTHS.index(depth)] for depth in self._depths
        ]
        if DEPTHS[-1] not in self._depths:
            self.backbone.prune_intermediate_layers(self._options["indices"], prune_head=False)
        self.eval()
        try:
            with torch.no_grad():
                trial = self._read(torch.zeros(1, 3, size, size))
        except (RuntimeError, AssertionError, ValueError) as error:
            raise TellapartError(
                f"{weights.name} cannot read {size}-pixel images ({error}). Choose another size or "
                "backbone."
            ) from error
        self.parts: dict[Reading, list[slice]] = {}
        self.width = 0
        for number, reading in enumerate(readings):
            maps, prefix = trial[reading.depth]
            _, channels, rows, columns = maps.shape
            side = min(grid_side(maps), rows) if reading.pool == "grid" else 1
            matrix = torch.from_numpy(mean_pooling_matrix((rows, columns), side))
            self.register_buffer(f"cells_{number}", matrix)
            lengths = [channels] * (prefix is not None) + [channels * side**2]
            ends = (self.width + np.cumsum([0, *lengths])).tolist()
            self.parts[reading], self.width = list(map(slice, ends, ends[1:])), ends[-1]

    def forward(self, planes: Tensor) -> Tensor:
        found, parts = self._read(planes), []
        for number, reading in enumerate(self.readings):
            maps, prefix = found[reading.depth]
            if prefix is not None:
                parts.append(prefix[:, 0])
            parts.append((self.get_buffer(f"cells_{number}") @ maps.flatten(2).mT).flatten(1))
        return torch.cat([part.float() for part in parts], dim=1)

    @cached_property
    def layers(self) -> list[list[str]]:
        """The parameters' names: those of the stem, and then of each block."""
        groups = group_parameters(self.backbone, self.backbone.group_matcher(coarse=False))
        layers: list[list[str]] = []
        for number in sorted(groups):
            # A last norm, which timm may list apart, trains with the block before it.
            if not layers or any(
                self.backbone.get_parameter(name).ndim > 1 for name in groups[number]
            ):
                layers.append([])
            layers[-1] += [f"backbone.{name}" for name in groups[number]]
        return layers

    def _read(self, planes: Tensor) -> dict[str, tuple[Tensor, Tensor | None]]:
        found = self.backbone.forward_intermediates(planes, **self._options)
        pairs = [item if isinstance(item, tuple) else (item, None) for item in found]
        return dict(zip(self._depths, pairs, strict=True))


class Standardise(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.deviation
