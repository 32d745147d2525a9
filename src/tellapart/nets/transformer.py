"""The spatial transformer (Jaderberg et al., NeurIPS 2015).

A localiser looks at the input and gives θ = (a, b, e; c, d, f). The output at (x, y), in
coordinates from −1 to 1, is the input at (ax + by + e, cx + dy + f), sampled bilinearly and zero
outside. The map runs from output to input, so a = d = ½ zooms in. Labels alone train it.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from tellapart.core.checks import check_choice, check_count, check_positive
from tellapart.nets.layers import Shape, convolution, dense
from tellapart.nets.warping import warp

KINDS = {
    "affine": ((0,), (1,), (2,), (3,), (4,), (5,)),
    "attention": ((0,), (4,), (2,), (5,)),
    "zoom": ((0, 4), (2,), (5,)),
    "shift": ((2,), (5,)),
}
"""For each number that the localiser gives, the entries of θ that it moves."""
LOCALISERS = ("convolutional", "dense")
_FINEST, _COARSEST = 32, 6


class SpatialTransformer(nn.Module):
    """Learn where to look in images or feature maps, and resample that part.

    Put several into a `torch.nn.Sequential` to have them in sequence.

    Parameters
    ----------
    shape : (channels, height, width)
        Of the input.
    kind : {"affine", "attention", "zoom", "shift"}, default="affine"
        All six numbers; a crop with no rotation or shear; a crop in the input's proportions; or a
        window of fixed size.
    size : (height, width), optional
        Of the output; the input's by default. Where that would skip pixels, samples are averaged.
    windows : int, default=1
        How many look side by side. Their outputs are stacked as channels.
    zoom : float, default=1
        A window's side at the start, as a share of the input's. Several start spread on a circle.
    localiser : {"convolutional", "dense"} or torch.nn.Module, default="convolutional"
        A module of your own maps the input to (n, features).

    Examples
    --------
    >>> images = torch.rand(5, 3, 20, 20)
    >>> torch.allclose(SpatialTransformer((3, 20, 20))(images), images, atol=1e-5)
    True
    >>> parts = SpatialTransformer((3, 20, 20), "shift", size=(10, 10), windows=2, zoom=0.5)
    >>> tuple(parts(images).shape), tuple(parts.theta(images).shape)
    ((5, 6, 10, 10), (5, 2, 2, 3))
    """

    start: Tensor
    moves: Tensor

    def __init__(
        self,
        shape: Shape,
        kind: str = "affine",
        *,
        size: tuple[int, int] | None = None,
        windows: int = 1,
        zoom: float = 1.0,
        localiser: str | nn.Module = "convolutional",
    ) -> None:
        super().__init__()
        check_choice("kind", kind, KINDS)
        check_count("windows", windows)
        check_positive("zoom", zoom)
        self.size, self.windows = size or shape[1:], windows
        self.samples = max(1, round(zoom * min(shape[1] / self.size[0], shape[2] / self.size[1])))
        self.localiser = _localiser(shape, localiser) if isinstance(localiser, str) else localiser
        was_training = self.localiser.training
        with torch.no_grad():
            width = self.localiser.eval()(torch.zeros(1, *shape)).shape[1]
        self.localiser.train(was_training)
        self.regressor = nn.Linear(width, windows * len(KINDS[kind]))
        nn.init.zeros_(self.regressor.weight)
        nn.init.zeros_(self.regressor.bias)
        reach = max(0.0, 1 - zoom) * (windows > 1)
        angles = [2 * math.pi * window / windows for window in range(windows)]
        start = [[zoom, 0, reach * math.cos(at), 0, zoom, reach * math.sin(at)] for at in angles]
        moves = [[entry in moved for entry in range(6)] for moved in KINDS[kind]]
        self.register_buffer("start", torch.tensor(start, dtype=torch.float32))
        self.register_buffer("moves", torch.tensor(moves, dtype=torch.float32))

    def theta(self, maps: Tensor) -> Tensor:
        """Return (n, windows, 2, 3): for each window, the map from its places to the input's."""
        found = self.localiser(maps)
        with torch.autocast(maps.device.type, enabled=False):
            numbers = self.regressor(found.to(self.start.dtype)).view(
                -1, self.windows, len(self.moves)
            )
            return (self.start + numbers @ self.moves).view(-1, self.windows, 2, 3)

    def forward(self, maps: Tensor) -> Tensor:
        fine = self.samples * self.size[0], self.samples * self.size[1]
        seen = torch.cat([warp(maps, theta, fine) for theta in self.theta(maps).unbind(1)], dim=1)
        return functional.avg_pool2d(seen, self.samples) if self.samples > 1 else seen


def _localiser(shape: Shape, kind: str) -> nn.Sequential:
    check_choice("localiser", kind, LOCALISERS)
    channels, height, width = shape
    layers: list[nn.Module] = []
    if (factor := min(-(-max(height, width) // _FINEST), height, width)) > 1:
        layers.append(nn.AvgPool2d(factor))
        height, width = height // factor, width // factor
    filters, kernel = 16, 5
    while kind == "convolutional" and max(height, width) > _COARSEST:
        layers += [convolution(channels, filters, kernel, 2, kernel // 2)]
        layers += [nn.BatchNorm2d(filters), nn.ReLU(inplace=True)]
        channels, height, width = filters, -(-height // 2), -(-width // 2)
        filters, kernel = 32, 3
    layers.append(nn.Flatten())
    inputs = channels * height * width
    for _ in range(2 if kind == "dense" else 1):
        layers += [dense(inputs, inputs := 64), nn.BatchNorm1d(inputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)
