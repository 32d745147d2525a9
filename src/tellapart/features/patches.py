"""Raw patches, normalised for contrast and whitened by ZCA (Coates, Lee and Ng, AISTATS 2011).

A patch, as rows, columns and channels, becomes x ← (x − mean x)/√(var x + ε₁), and then
z = (x − m)·V(Λ + ε₂I)^(−1/2)Vᵀ, where m and VΛVᵀ are the mean and covariance of training patches.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tellapart.core.arrays import Array, Floats
from tellapart.core.checks import check_count, check_flag, check_floats, check_positive
from tellapart.core.threads import parallel_map, serial_blas
from tellapart.features.step import Descriptors, LocalStep, coloured, grey, patch_grid
from tellapart.numerics.axes import spread_sample

_TRAINING_PATCHES = 400_000


@dataclass(eq=False, repr=False, kw_only=True)
class PatchStep(LocalStep):
    patch: int = 6
    step: int = 6
    grey: bool = False
    contrast_floor: float = 10.0
    whitening_floor: float = 0.1
    mean_: Floats = field(init=False)
    whitening_: Floats = field(init=False)

    learns: ClassVar[bool] = True

    def check(self) -> None:
        super().check()
        check_count("patch", self.patch, 2, 64)
        check_count("step", self.step)
        check_flag("grey", self.grey)
        check_positive("contrast_floor", self.contrast_floor)
        check_positive("whitening_floor", self.whitening_floor)

    def check_learned(self) -> None:
        length = self.patch**2 * (1 if self.grey else 3)
        check_floats("mean_", self.mean_, length)
        check_floats("whitening_", self.whitening_, length, length)

    def learn(self, image: Callable[[int], Array], count: int) -> None:
        def sums(row: int) -> tuple[int, Floats, Floats]:
            patches = self._normalised(
                self.prepared(image(row)), -(-_TRAINING_PATCHES // count)
            ).values
            return (
                len(patches),
                patches.sum(axis=0, dtype=np.float64),
                (patches.T @ patches).astype(np.float64),
            )

        totals: list[Array] = [np.zeros(())] * 3
        with serial_blas():
            for part in parallel_map(sums, range(count)):
                totals = [total + term for total, term in zip(totals, part, strict=True)]
        mean = totals[1] / totals[0]
        variances, axes = np.linalg.eigh(totals[2] / totals[0] - np.outer(mean, mean))
        whitening = axes / np.sqrt(variances.clip(min=0) + self.whitening_floor) @ axes.T
        self.mean_, self.whitening_ = mean.astype(np.float32), whitening.astype(np.float32)

    def descriptors(self, image: Array) -> Descriptors:
        plain = self._normalised(image)
        return plain._replace(values=(plain.values - self.mean_) @ self.whitening_)

    def _normalised(self, image: Array, most: int | None = None) -> Descriptors:
        image = grey(image) if self.grey else coloured(image)
        rows, columns, centres = patch_grid(image, self.patch, self.step)
        windows = sliding_window_view(image, (self.patch, self.patch, image.shape[2]))
        windows = windows[:: self.step, :: self.step, 0]
        if most is not None:
            windows = windows[np.divmod(spread_sample(np.arange(rows * columns), most), columns)]
        values = windows.astype(np.float32).reshape(-1, self.patch**2 * image.shape[2])
        values -= values.mean(axis=1, keepdims=True)
        variances = np.einsum("nd,nd->n", values, values)[:, None] / values.shape[1]
        values /= np.sqrt(variances + np.float32(self.contrast_floor))
        return Descriptors(values, centres, image.shape[:2])
