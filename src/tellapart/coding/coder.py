"""The interface of every coder. Like steps and heads, coders import no scikit-learn to run."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from tellapart.coding.codes import Codes, add_codes
from tellapart.core.arrays import Floats
from tellapart.core.checks import check_count, check_floats
from tellapart.core.errors import TellapartError
from tellapart.features.pooling import Pyramid

_CODES_AT_ONCE = 200_000
_CLUSTERING_ROUNDS = 25


@dataclass(eq=False, repr=False, kw_only=True)
class Coder:
    """Learns ``atoms`` from descriptors, without labels, and then codes others by them.

    Rows come as finite, C-contiguous floats of the type that the coder learned from.
    """

    atoms: int = 256
    random_state: int = 0
    dictionary_: Floats = field(init=False)

    pooling: ClassVar[str] = "max"
    normalisation: ClassVar[str] = "l2"
    wants_unit_rows: ClassVar[bool] = False
    """Whether its settings are meant for descriptors of length 1."""

    def check(self) -> None:
        """Raise `TellapartError` if a setting is unusable."""
        check_count("atoms", self.atoms)
        check_count("random_state", self.random_state, 0, 2**32 - 1)

    def check_learned(self, features: int) -> None:
        """Raise ValueError unless what was learned is whole. Files are not trusted."""
        check_floats("dictionary_", self.dictionary_, self.atoms, features)

    def length(self, features: int) -> int:
        """Return the length of a code."""
        return self.atoms

    def learn(self, X: Floats) -> None:
        if len(X) < self.atoms:
            raise TellapartError(
                f"Cannot learn {self.atoms:,} atoms from only {len(X):,} samples. Give more "
                "descriptors, or fewer atoms."
            )
        for name in [name for name in vars(self) if name.startswith("_cached")]:
            delattr(self, name)
        self._learn(X)
        self.encode(X[:1])  # Fills the caches, before several threads would each do it.

    def encode(self, X: Floats) -> Codes:
        raise NotImplementedError

    def pooled(self, X: Floats, pyramid: Pyramid, pooling: str) -> Floats:
        """Return (regions, length): the "sum" or "mean" of the codes, or their "max" magnitude."""
        out = np.zeros((pyramid.members.shape[1], self.atoms), X.dtype)
        for at in self.runs(len(X)):
            add_codes(self.encode(X[at]), pyramid.pieces[at], out, by_max=pooling == "max")
        return combined(out, pyramid, pooling)

    def runs(self, count: int) -> Iterator[slice]:
        """Split the rows so that a run's codes stay in the processor's cache."""
        step = max(128, _CODES_AT_ONCE // self.atoms)
        return (slice(start, start + step) for start in range(0, count, step))

    def _learn(self, X: Floats) -> None:
        self.dictionary_ = self._centres(X)

    def _centres(self, X: Floats, init: str | Floats = "k-means++") -> Floats:
        from tellapart.clustering.kmeans import KMeans

        kmeans = KMeans(
            self.atoms, init=init, max_iter=_CLUSTERING_ROUNDS, random_state=self.random_state
        )
        return kmeans.fit(X).cluster_centers_.astype(X.dtype)


def combined(of_pieces: Floats, pyramid: Pyramid, pooling: str) -> Floats:
    return {"max": pyramid.maxima, "mean": pyramid.means, "sum": pyramid.sums}[pooling](of_pieces)
