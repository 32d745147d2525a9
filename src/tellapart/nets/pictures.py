"""Pictures of what a network has learned."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor, nn

from tellapart.classifiers.templates import as_pictures, sheet
from tellapart.core.arrays import Pixels
from tellapart.core.checks import check_count
from tellapart.core.errors import TellapartError
from tellapart.nets.base import NetworkClassifier
from tellapart.nets.network import Network
from tellapart.nets.transformer import SpatialTransformer
from tellapart.nets.warping import warp

_TILE = 96
_CORNERS = np.array([[-1, -1, 1], [1, -1, 1], [1, 1, 1], [-1, 1, 1]], float)
_COLOURS = ("#ff8a1f", "#2fb4ff", "#5fe05f", "#ff5fd2")


def filters_picture(model: NetworkClassifier, *, most: int = 64) -> Image.Image:
    """Return a sheet of the first layer's filters, or of an MLP's first weights, with zero as grey.

    Filters over other than three channels are drawn as their mean.

    Examples
    --------
    >>> from tellapart.nets import CNNClassifier
    >>> model = CNNClassifier(channels=4, steps=1).fit(np.eye(8).reshape(2, 4, 8), [0, 1])
    >>> filters_picture(model).size
    (54, 54)
    """
    return draw_filters(model.fitted_network(), most)


def draw_filters(network: Network, most: int) -> Image.Image:
    layers = _layers(network, (nn.Conv2d, nn.Linear))
    weights = layers[0].get_parameter("weight")[:most].detach()
    if weights.ndim == 2:  # Dense weights lie as their inputs did.
        first = _layers(network, (SpatialTransformer,))[-1:]
        weights = weights.view(len(weights), -1, *(first[0].size if first else network.size))
    tiles = _visible(weights)
    return sheet(as_pictures(tiles.reshape(len(tiles), -1), tiles.shape[1:]))


def feature_maps_picture(
    model: NetworkClassifier, images: Any, layer: int = 0, *, most: int = 16
) -> Image.Image:
    """Return a row for each image: itself, and the positive responses of one convolution.

    ``layer`` counts the convolutions from 0. Each map is scaled to its own peak.
    """
    network = model.fitted_network()
    if not (convolutions := _layers(network, (nn.Conv2d,))):
        raise TellapartError("This network has no convolutions, and so no feature maps.")
    check_count("layer", layer, 0, len(convolutions) - 1)
    pixels = _first(model, images)
    [maps] = _passing(
        network, pixels, convolutions[layer : layer + 1], lambda _, __, out: out.clone()
    )
    columns = [
        _tiles(network.planes(pixels)),
        *(_tiles(one) for one in maps[:, :most, None].relu().unbind(1)),
    ]
    return sheet(np.stack(columns, axis=1).reshape(-1, _TILE, _TILE, 3), len(columns))


def attention_picture(model: NetworkClassifier, images: Any) -> Image.Image:
    """Return each image with its transformers' windows and, below it, what the last one sees.

    A thick line marks a window's top edge. A window on feature maps is drawn at the matching share
    of the image.
    """
    return draw_attention(model.fitted_network(), _first(model, images))


def draw_attention(network: Network, pixels: Tensor) -> Image.Image:
    if not (transformers := _layers(network, (SpatialTransformer,))):
        raise TellapartError("This network has no spatial transformer.")
    found = _passing(network, pixels, transformers, lambda layer, maps, _: layer.theta(maps))
    planes = network.planes(pixels)
    tiles = [Image.fromarray(tile) for tile in _tiles(planes)]
    # Only the last transformer has several windows, and each looks through those before it.
    through, drawn = np.eye(3), 0
    for theta in found:
        last_row = np.broadcast_to([0, 0, 1], (*theta.shape[:2], 1, 3))
        through = through @ np.concatenate([theta.numpy(), last_row], axis=2)
        for window in range(theta.shape[1]):
            colour, drawn = _COLOURS[drawn % len(_COLOURS)], drawn + 1
            for tile, matrix in zip(tiles, through[:, window], strict=True):
                corners = [
                    tuple(point) for point in (_CORNERS @ matrix[:2].T + 1) * (_TILE - 1) / 2
                ]
                ImageDraw.Draw(tile).line([*corners, corners[0]], colour, 1)
                ImageDraw.Draw(tile).line(corners[:2], colour, 3)
    views = torch.tensor(through[:, :, :2], dtype=torch.float32).unbind(1)
    seen = [_tiles(warp(planes, view, (_TILE, _TILE))) for view in views]
    return sheet(np.concatenate([np.array(tiles), *seen]), len(tiles))


def _first(model: NetworkClassifier, images: Any, most: int = 32) -> Tensor:
    feed = model.feed(images)
    return feed.images(np.arange(min(most, len(feed)))).cpu()


def _layers(network: Network, kinds: tuple[type, ...]) -> list[Any]:
    """Return the layers of those kinds in order, without a localiser's."""
    return [
        layer
        for name, layer in network.named_modules()
        if isinstance(layer, kinds) and ".localiser" not in name and ".regressor" not in name
    ]


@torch.no_grad()
def _passing(
    network: Network,
    pixels: Tensor,
    layers: Sequence[nn.Module],
    take: Callable[[Any, Tensor, Tensor], Tensor],
) -> list[Tensor]:
    """Return ``take`` of each layer, its input and its output, for the first view of the images."""
    found: list[Tensor] = []

    def note(layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        found.append(take(layer, inputs[0], output)[: len(pixels)])

    hooks = [layer.register_forward_hook(note) for layer in layers]
    try:
        network.eval()(pixels)
    finally:
        for hook in hooks:
            hook.remove()
    return found


def _visible(planes: Tensor) -> Any:
    """Return (n, height, width, 3): three channels as colour, and any others as their mean."""
    shown = (
        planes if planes.shape[1] == 3 else planes.mean(dim=1, keepdim=True).expand(-1, 3, -1, -1)
    )
    return shown.permute(0, 2, 3, 1).numpy()


def _tiles(planes: Tensor) -> Pixels:
    values = _visible(
        nn.functional.interpolate(planes.float(), (_TILE, _TILE), mode="nearest-exact")
    )
    values = values - values.min(axis=(1, 2, 3), keepdims=True)
    return np.rint(255 * values / values.max(axis=(1, 2, 3), keepdims=True).clip(1e-30)).astype(
        np.uint8
    )
