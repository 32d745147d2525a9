"""Stacking layers into the part of a network that makes features."""

import math
from dataclasses import dataclass, field

from torch import nn

from tellapart.nets.layers import FractionalMaxPool, Pad, ResidualBlock, Shape, convolution, dense
from tellapart.nets.transformer import SpatialTransformer

POOLINGS = ("max", "mean", "fractional", "none")


class TooSmallError(Exception):
    """The maps have shrunk below what the next layer needs."""


@dataclass
class Stack:
    """Layers in order, with the shape of the last one's output."""

    shape: Shape
    batch_norm: bool = True
    layers: list[nn.Module] = field(default_factory=list)

    def convolve(self, filters: int, kernel: int, stride: int, padding: str | float) -> None:
        """``padding`` is "none", a mode of `Pad`, or a constant."""
        channels, height, width = self.shape
        added, own = (kernel - 1) * (padding != "none"), 0
        if padding == "zeros" and kernel % 2:
            own = kernel // 2
        elif added:
            if padding in ("reflect", "circular"):
                self._need(kernel // 2 + (padding == "reflect"))
            is_mode = isinstance(padding, str)
            self.layers.append(
                Pad(kernel, str(padding)) if is_mode else Pad(kernel, "constant", float(padding))
            )
        self._need(kernel - added)
        self.layers.append(
            convolution(channels, filters, kernel, stride, own, bias=not self.batch_norm)
        )
        height, width = ((side + added - kernel) // stride + 1 for side in (height, width))
        self.shape = filters, height, width

    def pool(self, kind: str) -> None:
        channels, height, width = self.shape
        if kind == "fractional":
            self.layers.append(layer := FractionalMaxPool())
            self.shape = channels, layer.side_after(height), layer.side_after(width)
        elif kind != "none":
            # Rounding up keeps the last row and column of an odd side.
            pooling = nn.MaxPool2d if kind == "max" else nn.AvgPool2d
            self.layers.append(pooling((min(2, height), min(2, width)), ceil_mode=True))
            self.shape = channels, -(-height // 2), -(-width // 2)

    def activate(self) -> None:
        if self.batch_norm:
            self.layers.append(nn.BatchNorm2d(self.shape[0]))
        self.layers.append(nn.ReLU(inplace=True))

    def residual(self, filters: int, stride: int, survival: float) -> None:
        channels, height, width = self.shape
        self.layers.append(ResidualBlock(channels, filters, stride, survival))
        self.shape = filters, -(-height // stride), -(-width // stride)

    def transform(self, layer: SpatialTransformer) -> None:
        self.layers.append(layer)
        self.shape = layer.windows * self.shape[0], *layer.size

    def flatten(self, *, average: bool = False) -> None:
        if average:
            self.layers.append(nn.AdaptiveAvgPool2d(1))
        self.layers.append(nn.Flatten())
        self.shape = self.shape[0] if average else math.prod(self.shape), 1, 1

    def connect(self, widths: tuple[int, ...], dropout: float) -> None:
        """Add dense layers, and dropout after each or, if there is none, once."""
        for units in widths or [0]:
            if units:
                self.layers.append(dense(self.shape[0], units))
                self.layers += [nn.BatchNorm1d(units)] * self.batch_norm + [nn.ReLU(inplace=True)]
                self.shape = units, 1, 1
            if dropout:
                self.layers.append(nn.Dropout(dropout))

    def _need(self, side: int) -> None:
        if min(self.shape[1:]) < side:
            raise TooSmallError
