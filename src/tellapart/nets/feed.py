"""Handing batches to a device, from its own memory or streamed from an array."""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np
import psutil
import torch
from torch import Tensor

from tellapart.core.arrays import Array, Floats, Ints
from tellapart.core.errors import TellapartError


def memory_of(device: str) -> int:
    return psutil.virtual_memory().total if device == "cpu" else torch.cuda.mem_get_info(device)[0]


def out_of_memory() -> TellapartError:
    return TellapartError(
        "The device ran out of memory even for the smallest batch. Free some, choose a smaller "
        "size or network, or run again with --device cpu."
    )


class Feed:
    """Some rows of (n, height, width, channels) ``pixels``, with their classes and groups.

    A memory map, or an array that would crowd the device, is read a batch at a time.
    """

    def __init__(self, pixels: Array, truth: Ints, device: str, groups: Ints | None = None) -> None:
        self.pixels, self.device = pixels, device
        self.rows, self.truth = np.arange(len(pixels)), truth
        self.groups = self.rows if groups is None else groups
        self._resident: Tensor | None = None
        if not isinstance(pixels, np.memmap) and pixels.nbytes < memory_of(device) / 4:
            self._resident = torch.from_numpy(np.require(pixels, requirements=["C", "W"])).to(
                device
            )

    def __len__(self) -> int:
        return len(self.rows)

    def part(self, positions: Ints) -> Self:
        part = copy.copy(self)
        part.rows, part.truth = self.rows[positions], self.truth[positions]
        part.groups = self.groups[positions]
        return part

    def images(self, positions: Ints) -> Tensor:
        if self._resident is None:
            return self._sent(self.pixels[self.rows[positions]])
        return self._resident.index_select(0, self._sent(self.rows[positions]))

    def labels(self, positions: Ints) -> Tensor:
        return self._sent(self.truth[positions].astype(np.int64))

    @torch.no_grad()
    def through(self, function: Callable[[Tensor], Tensor], batch_size: int) -> Floats:
        """Return ``function`` of all images, in smaller batches if the device runs full."""
        results, done = [], 0
        while done < len(self):
            positions = np.arange(done, min(done + batch_size, len(self)))
            try:
                results.append(function(self.images(positions)).float().cpu().numpy())
                done += len(positions)
            except torch.OutOfMemoryError:
                if not (batch_size := batch_size // 2):
                    raise out_of_memory() from None
        return np.concatenate(results)

    def _sent(self, values: Array) -> Tensor:
        return torch.from_numpy(values).to(self.device, non_blocking=True)
