"""Sampling maps through affine maps: what augmentation and the spatial transformer share."""

import torch
from torch import Tensor
from torch.nn import functional


def warp(maps: Tensor, theta: Tensor, size: tuple[int, int], outside: str = "zeros") -> Tensor:
    """Return (n, channels, *size), where the place (x, y) shows ``maps`` at theta·(x, y, 1).

    ``theta`` is (n, 2, 3). Coordinates run from −1 to 1 between the outer edges of the pixels, and
    sampling is bilinear. ``outside`` is "zeros", "border" or "reflection".
    """
    # bf16 has too few digits to tell neighbouring places apart.
    with torch.autocast(maps.device.type, enabled=False):
        y, x = (
            (2 * torch.arange(side, device=maps.device, dtype=theta.dtype) + 1) / side - 1
            for side in size
        )
        # Along each axis in turn, which is several times faster than `affine_grid` on a CPU.
        across, down, shift = theta[:, :, None, None].unbind(-1)
        grid = (across * x + (down * y[:, None] + shift)).permute(0, 2, 3, 1)
        return functional.grid_sample(
            maps.to(theta.dtype), grid, padding_mode=outside, align_corners=False
        )
