"""The networks that learn from nothing but the user's images."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from torch import nn

from tellapart.core.checks import (
    check_choice,
    check_count,
    check_flag,
    check_number,
    check_positive,
)
from tellapart.core.errors import TellapartError
from tellapart.data.conversion import MAX_SIZE
from tellapart.nets.augmentation import Augmentation
from tellapart.nets.base import NetworkClassifier
from tellapart.nets.bodies import POOLINGS, Stack, TooSmallError
from tellapart.nets.intake import intake_for
from tellapart.nets.layers import Shape
from tellapart.nets.network import Network
from tellapart.nets.trainer import Job
from tellapart.nets.transformer import KINDS, LOCALISERS, SpatialTransformer

Sizes = int | Sequence[int]

_PADDINGS = ("none", "zeros", "mean", "replicate", "reflect", "circular")
_MOST_LAYERS = 1202
_LARGEST_BOARD = 25


def _listed(name: str, given: Sizes | None) -> tuple[int, ...]:
    values: tuple[Any, ...] = () if given is None else tuple(given) if np.ndim(given) else (given,)  # type: ignore[arg-type]
    check_count(f"The length of {name}", len(values), 0, _MOST_LAYERS)
    for value in values:
        check_count(name, value)
    return tuple(map(int, values))


class _FromScratch(NetworkClassifier):
    def build(self, job: Job) -> Network:
        intake = intake_for(job.training, self.size)
        channels, (height, width) = len(intake.mean), intake.size
        try:
            stack = self._stack((channels, height, width))
        except TooSmallError:
            least = next(
                (
                    side
                    for side in range(min(height, width), MAX_SIZE + 1)
                    if self._takes((channels, side, side))
                ),
                None,
            )
            raise TellapartError(
                f"Images of {height} x {width} pixels are too small for this network, which needs "
                f"{f'at least {least}' if least else f'more than {MAX_SIZE}'} a side. Set a larger "
                "size, or use padding, fewer stages or less pooling."
            ) from None
        return Network(
            intake, nn.Sequential(*stack.layers), stack.shape[0], job.class_count, self.views
        )

    def _takes(self, shape: Shape) -> bool:
        try:
            self._stack(shape)
        except TooSmallError:
            return False
        return True

    def _stack(self, shape: Shape) -> Stack:
        raise NotImplementedError


@dataclass(kw_only=True, eq=False, repr=False)
class MLPClassifier(_FromScratch):
    """Dense layers with ReLUs, on pixels or on any rows of numbers.

    Parameters
    ----------
    hidden : int or sequence of int, default=(256, 256)
        The width of each hidden layer; none for a linear classifier.
    batch_norm : bool, default=True
    dropout : float, default=0.1
        After each hidden layer.

    It also takes the training settings of docs/networks.md.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> MLPClassifier(hidden=32, steps=100).fit(X, y).predict(X)
    array([0, 1, 1, 0])
    """

    hidden: Sizes | None = (256, 256)
    batch_norm: bool = True
    dropout: float = 0.1
    optimizer: str = "adamw"

    def check_settings(self) -> None:
        super().check_settings()
        _listed("hidden", self.hidden)
        check_flag("batch_norm", self.batch_norm)
        check_number("dropout", self.dropout, 0, 0.95)

    def _stack(self, shape: Shape) -> Stack:
        stack = Stack(shape, self.batch_norm)
        stack.flatten()
        stack.connect(_listed("hidden", self.hidden), self.dropout)
        return stack


@dataclass(kw_only=True, eq=False, repr=False)
class CNNClassifier(MLPClassifier):
    """Stages of convolutions, then dense layers, on any number of channels.

    A stage is a convolution, pooling, batch norm and a ReLU, and then ``depth`` − 1 more
    convolutions with batch norm and a ReLU each. Pooling early makes all that follows cheaper.

    Parameters
    ----------
    channels : "auto", int or sequence of int, default="auto"
        The filters of each stage. "auto" starts at 32 and doubles, up to 256, until the maps are
        at most 4 pixels wide, or would be with pooling by 2.
    depth : int, default=2
    kernel, stride : int or sequence of int, default=3 and 1
        For each stage; the last value repeats. The stride is that of the first convolution.
    padding : {"zeros", "none", "mean", "replicate", "reflect", "circular"} or float
        A number pads with that constant.
    pooling : {"auto", "max", "mean", "fractional", "none"}
        "auto" is "max", but "none" for strided stages and for boards: grids of up to 25 places a
        side with neither one channel nor three, where the exact place counts.
    head : {"flatten", "mean"}, default="flatten"
        Keep each place of the last maps, or average them.
    hidden : int or sequence of int, optional
        Dense layers before the last.
    batch_norm : bool, default=True
    dropout : float, default=0.1
        Before the last layer, and after each of ``hidden``.

    It also takes the training settings of docs/networks.md.

    Examples
    --------
    >>> boards = np.random.default_rng(0).integers(2, size=(200, 5, 5, 6))
    >>> labels = boards[:, 2, 2, 4]
    >>> CNNClassifier(channels=8, steps=100).fit(boards, labels).score(boards, labels)
    1.0
    """

    channels: Sizes | str | None = "auto"
    depth: int = 2
    kernel: Sizes = 3
    stride: Sizes = 1
    padding: str | float | None = "zeros"
    pooling: str | None = "auto"
    head: str = "flatten"
    hidden: Sizes | None = None
    optimizer: str = "muon"

    _augmentation = Augmentation(shift=0.05)

    def check_settings(self) -> None:
        super().check_settings()
        self._filters((1, 1, 1))
        check_count("depth", self.depth, 1, _MOST_LAYERS)
        for name in ("kernel", "stride"):
            if not _listed(name, getattr(self, name)):
                raise TellapartError(f"{name} needs a value.")
        if isinstance(self.padding, Real):
            check_number("padding", self.padding, -1e6, 1e6)
        else:
            check_choice("padding", self.padding or "none", _PADDINGS)
        check_choice("pooling", self.pooling or "none", ("auto", *POOLINGS))
        check_choice("head", self.head, ("flatten", "mean"))

    def _filters(self, shape: Shape) -> tuple[int, ...]:
        if not isinstance(self.channels, str):
            return _listed("channels", self.channels)
        check_choice("channels", self.channels, ("auto",))
        stages = max(1, math.ceil(math.log2(min(shape[1:]) / 4)))
        if self._pooling(shape) == "none" and self.stride == 1:
            return (32, 32)
        return tuple(min(32 << stage, 256) for stage in range(stages))

    def _pooling(self, shape: Shape) -> str:
        if self.pooling != "auto":
            return self.pooling or "none"
        is_board = shape[0] not in (1, 3) and max(shape[1:]) <= _LARGEST_BOARD
        return "none" if is_board or min(shape[1:]) < 4 else "max"

    def _stack(self, shape: Shape) -> Stack:
        stack = Stack(shape, self.batch_norm)
        kernels, strides = _listed("kernel", self.kernel), _listed("stride", self.stride)
        padding = "none" if self.padding is None else self.padding
        for stage, filters in enumerate(self._filters(shape)):
            self._before_stage(stack, stage)
            kernel, stride = (values[min(stage, len(values) - 1)] for values in (kernels, strides))
            stack.convolve(filters, kernel, stride, padding)
            stack.pool("none" if stride > 1 and self.pooling == "auto" else self._pooling(shape))
            stack.activate()
            for _ in range(self.depth - 1):
                stack.convolve(filters, kernel, 1, padding)
                stack.activate()
        self._before_stage(stack, len(self._filters(shape)))
        stack.flatten(average=self.head == "mean")
        stack.connect(_listed("hidden", self.hidden), self.dropout)
        return stack

    def _before_stage(self, stack: Stack, stage: int) -> None:
        pass


@dataclass(kw_only=True, eq=False, repr=False)
class STNClassifier(CNNClassifier):
    """A `CNNClassifier` with spatial transformers; with no ``channels``, an MLP with them.

    Parameters
    ----------
    kind, localiser, windows, zoom
        As `SpatialTransformer` has them. In a sequence, ``windows`` and ``zoom`` are the last
        one's.
    at : int or sequence of int, default=0
        A transformer stands after each of these numbers of stages; 0 is the input. (0, 0) and
        (0, 1) are two in sequence.
    shrink : float, default=1
        The last transformer's output is this many times smaller a side.
    localiser_rate : float, default=0.1
        The localisers' share of the learning rate.

    It also takes the settings of `CNNClassifier`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> model = STNClassifier(kind="zoom", steps=60).fit(digits.images, digits.target)
    >>> model.predict(digits.images[:3])
    array([0, 1, 2])
    """

    kind: str = "affine"
    localiser: str = "convolutional"
    windows: int = 1
    zoom: float = 1.0
    at: Sizes = 0
    shrink: float = 1.0
    localiser_rate: float = 0.1

    def check_settings(self) -> None:
        super().check_settings()
        check_choice("kind", self.kind, KINDS)
        check_choice("localiser", self.localiser, LOCALISERS)
        check_count("windows", self.windows, 1, 64)
        check_positive("zoom", self.zoom)
        check_count("The length of at", len(self._places), 1, 64)
        for place in self._places:
            check_count("at", place, 0)
        check_number("shrink", self.shrink, 1)
        check_positive("localiser_rate", self.localiser_rate)

    @property
    def _places(self) -> list[int]:
        return np.ravel(self.at).tolist()

    def _stack(self, shape: Shape) -> Stack:
        if max(self._places) > (stages := len(self._filters(shape))):
            raise TellapartError(f"at is {max(self._places)}, and the network has {stages} stages.")
        return super()._stack(shape)

    def _before_stage(self, stack: Stack, stage: int) -> None:
        for later in reversed(range(self._places.count(stage))):
            last: dict[str, Any] = {}
            if stage == max(self._places) and not later:
                size = tuple(math.ceil(side / self.shrink) for side in stack.shape[1:])
                last = {"size": size, "windows": self.windows, "zoom": self.zoom}
            stack.transform(
                SpatialTransformer(stack.shape, self.kind, localiser=self.localiser, **last)
            )

    def _shares(self, network: Network) -> Mapping[str, float]:
        return {
            name: self.localiser_rate
            for name, _ in network.named_parameters()
            if ".localiser." in name or ".regressor." in name
        }


@dataclass(kw_only=True, eq=False, repr=False)
class ResNetClassifier(_FromScratch):
    """The ResNet for small images (He et al., CVPR 2016), with stochastic depth.

    Three stages of residual blocks, the later two with half the side and twice the filters, and a
    global average. The first convolution strides over images of 64 pixels or more.

    Parameters
    ----------
    layers : int, default=20
        6n + 2, for n blocks in each stage.
    width : int, default=16
        The filters of the first stage.
    stochastic_depth : float, default=0
        In training, block l of L is skipped with the chance ``stochastic_depth`` · l / L. Huang et
        al. (ECCV 2016) use 0.5.

    It also takes the training settings of docs/networks.md.

    Examples
    --------
    >>> model = ResNetClassifier(steps=1).fit(np.zeros((10, 32, 32, 3)) + [0, 1, 2], range(10))
    >>> sum(weights.numel() for weights in model.network_.parameters())
    269722
    """

    layers: int = 20
    width: int = 16
    stochastic_depth: float = 0.0

    _augmentation = Augmentation(shift=0.125)

    def check_settings(self) -> None:
        super().check_settings()
        check_count("layers", self.layers, 8, _MOST_LAYERS)
        if self.layers % 6 != 2:
            raise TellapartError(
                f"layers must be 6n + 2, such as 8, 20, 56 or 110, not {self.layers}."
            )
        check_count("width", self.width)
        check_number("stochastic_depth", self.stochastic_depth, 0, 0.95)

    def _stack(self, shape: Shape) -> Stack:
        stack, stride, blocks = Stack(shape), max(1, min(shape[1:]) // 32), (self.layers - 2) // 2
        stack.convolve(self.width, 2 * stride + 1, stride, "zeros")
        stack.activate()
        for block in range(blocks):
            stage, place = divmod(block, blocks // 3)
            survival = 1 - self.stochastic_depth * (block + 1) / blocks
            stack.residual(self.width << stage, 2 if stage and not place else 1, survival)
        stack.flatten(average=True)
        return stack
