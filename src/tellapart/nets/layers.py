"""The layers that PyTorch lacks, or has in a form that cannot be shipped."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from tellapart.core.checks import check_choice, check_count, check_number
from tellapart.core.memory import check_fits

Shape = tuple[int, int, int]
"""Channels, height and width."""

PAD_MODES = ("zeros", "constant", "mean", "replicate", "reflect", "circular")
_BYTES_PER_WEIGHT = 32
"""The weight, its gradient, the optimiser's two moments and the trainer's copies."""


def _check_weights(count: int) -> None:
    check_fits(_BYTES_PER_WEIGHT * count, f"A layer of {count:,} weights", "Make it smaller.")


def dense(inputs: int, outputs: int) -> nn.Linear:
    _check_weights(inputs * outputs)
    return nn.Linear(inputs, outputs)


def convolution(
    inputs: int, outputs: int, kernel: int, stride: int = 1, padding: int = 0, *, bias: bool = False
) -> nn.Conv2d:
    """Return a convolution with He's initialisation, of variance 2 / fan-in."""
    _check_weights(inputs * outputs * kernel**2)
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=bias)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return layer


class Pad(nn.Module):
    """Pad maps so that a convolution with that ``kernel`` keeps their size.

    Parameters
    ----------
    kernel : int
        An even one gets its odd row and column at the bottom and on the right.
    mode : {"zeros", "constant", "mean", "replicate", "reflect", "circular"}
        "mean" is that of each map. "reflect" leaves out the edge pixel, as NumPy does.
    value : float, default=0
        For "constant".

    Examples
    --------
    >>> Pad(3, "reflect")(torch.arange(6.0).view(1, 1, 2, 3))[0, 0, 1].tolist()
    [1.0, 0.0, 1.0, 2.0, 1.0]
    """

    def __init__(self, kernel: int, mode: str, value: float = 0.0) -> None:
        super().__init__()
        check_count("kernel", kernel)
        check_choice("mode", mode, PAD_MODES)
        self.edges, self.mode, self.value = ((kernel - 1) // 2, kernel // 2) * 2, mode, value

    def forward(self, maps: Tensor) -> Tensor:
        if self.mode == "mean":
            mean = maps.mean(dim=(2, 3), keepdim=True)
            return functional.pad(maps - mean, self.edges) + mean
        if self.mode in ("zeros", "constant"):
            return functional.pad(maps, self.edges, value=self.value * (self.mode == "constant"))
        return functional.pad(maps, self.edges, self.mode)


class FractionalMaxPool(nn.Module):
    """Max pooling that shrinks each side by a ``ratio`` from 1 to 2 (Graham 2014).

    With α = n_in / n_out, region i starts at ⌈α(i + u)⌉ − ⌈αu⌉, so the regions are one or two wide
    and tile the input. In training u is drawn from (0, 1) for each batch and axis. In evaluation it
    is ½, so that answers repeat; `torch.nn.FractionalMaxPool2d` stays random.

    Examples
    --------
    >>> FractionalMaxPool(1.5).eval()(torch.arange(6.0).view(1, 1, 1, 6)).flatten().tolist()
    [1.0, 2.0, 4.0, 5.0]
    """

    def __init__(self, ratio: float = math.sqrt(2)) -> None:
        super().__init__()
        check_number("ratio", ratio, 1, 2)
        self.ratio = ratio

    def side_after(self, side: int) -> int:
        return max(round(side / self.ratio), -(-side // 2))

    def forward(self, maps: Tensor) -> Tensor:
        for axis in (2, 3):
            side = maps.shape[axis]
            count = self.side_after(side)
            # In whole numbers, since rounding could move an edge: ⌈αu⌉ only depends on ⌈n_in·u⌉.
            offset = int(torch.randint(side, ())) + 1 if self.training else -(-side // 2)
            edges = [-(-(side * region + offset) // count) for region in range(count + 1)]
            starts = torch.tensor([edge - edges[0] for edge in edges], device=maps.device)
            maps = torch.maximum(
                maps.index_select(axis, starts[:-1]), maps.index_select(axis, starts[1:] - 1)
            )
        return maps


class ResidualBlock(nn.Module):
    """ReLU(x + F(x)), with F two 3 × 3 convolutions, each with batch norm (He et al. 2016).

    Where the shape changes, the shortcut subsamples and pads with zeros.

    Parameters
    ----------
    inputs, outputs : int
        Channels; there are at least as many outputs.
    stride : int, default=1
    survival : float, default=1
        Stochastic depth (Huang et al. 2016): in training, F is computed for a batch with this
        chance and divided by it.

    Examples
    --------
    >>> tuple(ResidualBlock(4, 8, stride=2)(torch.ones(2, 4, 7, 7)).shape)
    (2, 8, 4, 4)
    """

    def __init__(self, inputs: int, outputs: int, stride: int = 1, survival: float = 1.0) -> None:
        super().__init__()
        check_count("outputs", outputs, inputs)
        check_number("survival", survival, 0.01, 1)
        self.stride, self.added, self.survival = stride, outputs - inputs, survival
        self.branch = nn.Sequential(
            convolution(inputs, outputs, 3, stride, 1),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
            convolution(outputs, outputs, 3, 1, 1),
            nn.BatchNorm2d(outputs),
        )

    def forward(self, maps: Tensor) -> Tensor:
        shortcut = maps[:, :, :: self.stride, :: self.stride] if self.stride > 1 else maps
        if self.added:
            shortcut = functional.pad(shortcut, (0, 0, 0, 0, 0, self.added))
        if not self.training or self.survival == 1:
            return (self.branch(maps) + shortcut).relu_()
        if torch.rand(()) >= self.survival:
            return shortcut.relu()
        return (self.branch(maps) / self.survival + shortcut).relu_()
