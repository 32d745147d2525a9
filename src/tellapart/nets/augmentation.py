"""Random changes to a batch of images, made on its device with one resampling."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from tellapart.core.checks import check_flag, check_number
from tellapart.nets.warping import warp


@dataclass(frozen=True)
class Augmentation:
    """Changes that should leave the label as it is. Zero turns each off.

    Call it on floats of shape (n, channels, height, width), where zero is black. Each image gets
    its own draws, from PyTorch's generator.

    Parameters
    ----------
    shift : float
        The most that an image moves, as a share of its side, in whole pixels.
    rotation : float
        The most that it turns either way, in degrees.
    scale : float
        It is magnified by 1 ± up to this.
    crop : float
        Up to this share of the width, and of the height, is cut off, and the rest is stretched.
    colour : float
        Brightness, contrast and saturation are each multiplied or divided by up to 1 + this, and
        red, green and blue by up to its fourth root.
    erase : float
        Half of the images get a rectangle of their mean colour, with this share of each side.
    mirror : bool
        Half of the images swap left and right.

    Examples
    --------
    >>> images = torch.rand(4, 3, 8, 8)
    >>> torch.equal(Augmentation()(images), images)
    True
    >>> tuple(Augmentation(rotation=15, mirror=True)(images).shape)
    (4, 3, 8, 8)
    """

    shift: float = 0.0
    rotation: float = 0.0
    scale: float = 0.0
    crop: float = 0.0
    colour: float = 0.0
    erase: float = 0.0
    mirror: bool = False

    def __post_init__(self) -> None:
        most = {"shift": 0.5, "rotation": 180, "scale": 0.9, "crop": 0.9, "colour": 9, "erase": 1}
        for name, limit in most.items():
            check_number(name, getattr(self, name), 0, limit)
        check_flag("mirror", self.mirror)

    def __call__(self, images: Tensor) -> Tensor:
        if self.shift or self.rotation or self.scale or self.crop or self.mirror:
            images = warp(images, self._theta(images), (images.shape[2], images.shape[3]), "border")
        if self.colour:
            images = self._recoloured(images)
        return self._erased(images) if self.erase else images

    def _theta(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        turn, magnify, side, *axes = _draws(images, 9)
        angle = math.radians(self.rotation) * turn
        cos, sin = angle.cos(), angle.sin()
        kept, centres = [], []
        for length, (move, cut, place) in ((width, axes[:3]), (height, axes[3:])):
            lost = self.crop * cut.abs()
            # Whole pixels, so that a shift alone does not blur.
            pixels = (move * (round(self.shift * length) + 0.499)).round()
            kept.append((1 - lost) / (1 + self.scale * magnify))
            centres.append(2 * pixels / length + lost * place)
        across, down = torch.where(side < 0, -kept[0], kept[0]) if self.mirror else kept[0], kept[1]
        # Both axes run from −1 to 1, so a true rotation needs the ratio of the sides.
        entries = [cos * across, -sin * down * (height / width), centres[0]]
        entries += [sin * across * (width / height), cos * down, centres[1]]
        return torch.stack(entries, dim=1).view(-1, 2, 3)

    def _recoloured(self, images: Tensor) -> Tensor:
        factors = ((1 + self.colour) ** _draws(images, 6))[:, :, None, None, None]
        brightness, contrast, saturation = factors[:3]
        if images.shape[1] == 3:
            images = torch.lerp(images.mean(dim=1, keepdim=True), images, saturation)
            brightness = brightness * torch.cat(list(factors[3:]), dim=1) ** 0.25
        return brightness * torch.lerp(images.mean(dim=(1, 2, 3), keepdim=True), images, contrast)

    def _erased(self, images: Tensor) -> Tensor:
        chance, *places = _draws(images, 3)
        inside = []
        for length, place in zip(images.shape[2:], places, strict=True):
            side = round(self.erase * length)
            first = (place.abs() * (length - side + 0.999)).floor()[:, None]
            index = torch.arange(length, device=images.device)
            inside.append((index >= first) & (index < first + side))
        hidden = (inside[0] & (chance < 0)[:, None])[:, None, :, None] & inside[1][:, None, None]
        return torch.where(hidden, images.mean(dim=(2, 3), keepdim=True), images)


def _draws(images: Tensor, count: int) -> Tensor:
    """Return (count, n) numbers, uniform from −1 to 1."""
    return images.new_empty(count, len(images)).uniform_(-1, 1)
