"""Describing, coding and pooling one image, fused: the codes of a data set never exist at once."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from tellapart.coding.coder import Coder
from tellapart.coding.normalisation import NORMALISATIONS, normalised
from tellapart.coding.residuals import Aggregator
from tellapart.core.arrays import Array, Floats
from tellapart.core.checks import check_choice, check_count, check_floats
from tellapart.core.errors import TellapartError
from tellapart.core.memory import check_fits
from tellapart.core.threads import map_quick
from tellapart.features.pooling import Pyramid, grids_of, match_weights
from tellapart.features.step import Descriptors, LocalStep, Step, TooSmallError, resized
from tellapart.numerics.distances import unit_rows

POOLINGS = ("max", "mean", "sum", "match")
_PILOTS = 8


@dataclass(eq=False, repr=False, kw_only=True)
class CodedStep(Step):
    """Learning changes ``descriptor`` and ``coder`` in place."""

    descriptor: Step
    coder: Coder
    pyramid: Any = (1, 2, 4)
    pooling: str | None = None
    normalisation: str | None = None
    pca: int | None = None
    scales: int = 1
    samples: int = 100_000
    projection_: Floats | None = field(init=False)
    """(features + 1, pca): the principal axes, and in the last row the mean's coordinates."""

    learns: ClassVar[bool] = True
    follows_shape: ClassVar[bool] = False

    def check(self) -> None:
        super().check()
        if not isinstance(self.descriptor, Step) or not isinstance(self.coder, Coder):
            raise TellapartError(
                "Give one of tellapart's features as descriptor, and one of its coders."
            )
        self.descriptor.check()
        self.coder.check()
        grids_of(self.pyramid)
        check_choice("pooling", self.pooling, (*POOLINGS, None))
        check_choice("normalisation", self.normalisation, (*NORMALISATIONS, None))
        check_count("scales", self.scales, 1, 16)
        check_count("samples", self.samples)
        if self.pca is not None:
            check_count("pca", self.pca)
        if isinstance(self.coder, Aggregator) and self.pooling is not None:
            raise TellapartError("This coder's formula says how it pools. Leave pooling unset.")

    def check_learned(self) -> None:
        self.descriptor.check_learned()
        self.coder.check_learned(features := self.coder.dictionary_.shape[1])
        if self.projection_ is not None:
            check_floats("projection_", self.projection_, len(self.projection_), features)

    def length(self, image: Array) -> int:
        descriptor = deepcopy(self.descriptor)
        descriptor.learn(lambda _: image, 1)
        features = self._describe(descriptor, image).values.shape[1]
        regions = sum(rows * columns for rows, columns in grids_of(self.pyramid))
        return regions * self.coder.length(min(self.pca or features, features))

    def learn(self, image: Callable[[int], Array], count: int) -> None:
        self.descriptor.learn(lambda row: self.prepared(image(row)), count)
        order = np.random.default_rng(self.coder.random_state).permutation(count)
        pilots = [self._describe(self.descriptor, image(row)).values for row in order[:_PILOTS]]
        typical, features = int(np.mean([len(values) for values in pilots])), pilots[0].shape[1]
        wanted = min(max(self.samples, 8 * self.coder.atoms), typical * count)
        check_fits(12 * wanted * features, f"{wanted:,} descriptors", "Learn from fewer samples.")
        # Describing an image costs the same however few are kept, so a tenth or more of each is.
        each = max(-(-wanted // count), typical // 10)

        def drawn(row: int) -> Floats:
            values = self._describe(self.descriptor, image(row)).values
            return values[np.random.default_rng(row).permutation(len(values))[:each]]

        X = np.concatenate(list(map_quick(drawn, order[: -(-wanted // each)].tolist())))
        self.projection_ = _principal(X, self.pca) if self.pca and self.pca < features else None
        self.coder.learn(self._conditioned(X))

    def _vector(self, image: Array) -> Array:
        found, grids = self._describe(self.descriptor, image), grids_of(self.pyramid)
        coder, rows = self.coder, self._conditioned(found.values)
        if rows.shape[1] != coder.dictionary_.shape[1]:
            raise TellapartError(
                "Its descriptors have another length than those in training. Give a size."
            )
        pyramid, pooling = (
            Pyramid.of(found.centres, found.shape, grids),
            self.pooling or coder.pooling,
        )
        pooled = coder.pooled(rows, pyramid, "sum" if pooling == "match" else pooling)
        if pooling == "match":
            pooled *= match_weights(grids)[:, None] / len(rows)
        return normalised(pooled, self.normalised_by, coder.atoms)

    @property
    def normalised_by(self) -> str:
        return self.normalisation or (
            "none" if self.pooling == "match" else self.coder.normalisation
        )

    def _describe(self, descriptor: Step, image: Array) -> Descriptors:
        """Return the descriptors of all scales, placed in the first one's frame."""
        image = descriptor.prepared(self.prepared(image))
        shape = image.shape[0], image.shape[1]
        if not isinstance(descriptor, LocalStep):
            return Descriptors(descriptor(image)[None].astype(np.float32), np.zeros((1, 2)), shape)
        found = [descriptor.descriptors(image)]
        for scale in range(1, self.scales if descriptor.reads_any_size else 1):
            height, width = (max(1, round(side * 2 ** (-scale / 2))) for side in shape)
            try:
                smaller = descriptor.descriptors(resized(image, height, width))
            except TooSmallError:
                break
            found.append(smaller._replace(centres=smaller.centres * shape / (height, width)))
        if len(found) == 1:
            return found[0]
        values, centres, _ = zip(*found, strict=True)
        return Descriptors(np.concatenate(values), np.concatenate(centres), shape)

    def _conditioned(self, rows: Floats) -> Floats:
        if self.projection_ is not None:
            rows = rows @ self.projection_[:-1] - self.projection_[-1]
        return np.ascontiguousarray(
            unit_rows(rows) if self.coder.wants_unit_rows else rows, np.float32
        )


def _principal(X: Floats, count: int) -> Floats:
    mean = X.mean(axis=0, dtype=np.float64).astype(X.dtype)
    centred = X - mean
    axes = np.linalg.eigh((centred.T @ centred).astype(np.float64))[1][:, : -count - 1 : -1]
    return np.vstack([axes, mean @ axes]).astype(np.float32)
