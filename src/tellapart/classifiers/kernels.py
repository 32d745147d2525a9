"""Kernels for histograms and other vectors, and the head of a kernel SVM."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from tellapart.core.arrays import Array, Floats, Ints
from tellapart.core.checks import check_choice, check_floats, check_indices, check_positive
from tellapart.core.errors import TellapartError
from tellapart.core.memory import check_fits
from tellapart.core.threads import run_blocks
from tellapart.numerics.axes import spread_sample
from tellapart.numerics.compiled import summing_kernel
from tellapart.numerics.panels import squared_norms

KernelName = Literal["rbf", "intersection", "chi2", "additive_chi2", "hellinger"]
KERNELS = ("rbf", "intersection", "chi2", "additive_chi2", "hellinger")
_BLOCK = 32
_FEATURES_AT_ONCE = 1024


@summing_kernel
def _add_terms(X: Floats, Z: Floats, kernel: int, out: Floats) -> None:
    """Add Σ min(x, z) for kernel 0, Σ (x − z)²/(x + z) for 1, and Σ 2xz/(x + z) for 2."""
    tiny = np.float32(1e-35)  # Makes 0/0 zero with no branch.
    for first in range(0, X.shape[1], _FEATURES_AT_ONCE):
        for j in range(len(Z)):
            z = Z[j, first : first + _FEATURES_AT_ONCE]
            for i in range(len(X)):
                x, total = X[i, first : first + _FEATURES_AT_ONCE], np.float32(0)
                if kernel == 0:
                    for k in range(len(x)):
                        total += x[k] if x[k] < z[k] else z[k]
                elif kernel == 1:
                    for k in range(len(x)):
                        total += (x[k] - z[k]) * (x[k] - z[k]) / (x[k] + z[k] + tiny)
                else:
                    for k in range(len(x)):
                        total += (x[k] + x[k]) * z[k] / (x[k] + z[k] + tiny)
                out[i, j] += total


def _pairs(X: Array, Z: Array, kernel: str) -> Floats:
    """Return the kernel or, for "rbf" and "chi2", the distance of which it is the exponential."""
    if kernel != "rbf" and min(X.min(), Z.min()) < 0:
        raise TellapartError(
            f"Negative values in data: the {kernel} kernel is for histograms. Use the rbf kernel."
        )
    is_square, kind = X is Z, np.result_type(X, Z, np.float32)
    Z = np.ascontiguousarray(Z, kind)
    X = Z if is_square else np.ascontiguousarray(X, kind)
    if kernel in ("rbf", "hellinger"):
        centre = Z.mean(axis=0)
        Z = Z - centre if kernel == "rbf" else np.sqrt(Z)
        X = Z if is_square else X - centre if kernel == "rbf" else np.sqrt(X)
        out = (X @ Z.T).astype(np.float64, copy=False)
        if kernel == "rbf":
            out *= -2
            out += squared_norms(X)[:, None]
            out += squared_norms(Z)
        return out.clip(min=0, out=out)
    out, code = np.zeros((len(X), len(Z))), KERNELS.index(kernel) - 1

    def block(at: slice) -> None:
        # Of a square matrix, only the lower half is computed.
        _add_terms(X[at], Z[: at.stop] if is_square else Z, code, out[at])
        if is_square:
            out[: at.start, at] = out[at, : at.start].T

    run_blocks(block, len(X), _BLOCK)
    return out


def usual_gamma(X: Array, kernel: str) -> float:
    """Return one over the mean distance between rows, which gives the kernel a useful spread."""
    if kernel not in ("rbf", "chi2"):
        return 1.0
    sample = spread_sample(X, 256)
    return max(1, len(sample) * (len(sample) - 1)) / (
        float(_pairs(sample, sample, kernel).sum()) or 1
    )


def gram(X: Array, Z: Array, kernel: str, gamma: float) -> Floats:
    check_fits(12 * len(X) * len(Z), "This kernel matrix", "Use fewer rows.")
    out = _pairs(X, Z, kernel)
    if kernel in ("rbf", "chi2"):
        np.exp(np.multiply(out, -gamma, out=out), out=out)
    return out


def kernel_matrix(
    X: ArrayLike, Z: ArrayLike | None = None, kernel: KernelName = "rbf", *, gamma: float = 1.0
) -> Floats:
    """Return the (n, m) kernel values between the rows of X and those of Z, or of X itself.

    ============= =========================
    rbf           exp(−γ‖x − z‖²)
    intersection  Σ min(x, z)
    chi2          exp(−γ Σ(x − z)²/(x + z))
    additive_chi2 Σ 2xz/(x + z)
    hellinger     Σ √(xz)
    ============= =========================

    All but "rbf" refuse negative values, and take 0/0 as 0.
    """
    from sklearn.metrics.pairwise import check_pairwise_arrays

    check_choice("kernel", kernel, KERNELS)
    check_positive("gamma", gamma)
    left, right = check_pairwise_arrays(X, Z, accept_sparse=False)
    return gram(left, right, kernel, gamma)


def duel(similarities: Floats, labels: Ints, dual: Floats, intercepts: Floats) -> Floats:
    """Return each class's wins in the one-against-one duels, plus under ⅓ for their margins.

    ``similarities`` is the kernel to the support vectors, whose classes are ``labels``. A vector's
    coefficient against class c is in column c of ``dual``; ``intercepts`` is antisymmetric.
    """
    classes = range(len(intercepts))
    pulls = np.stack([similarities[:, labels == c] @ dual[labels == c] for c in classes], axis=1)
    margins = pulls - pulls.transpose(0, 2, 1) + intercepts
    sums = margins.sum(axis=2)
    return (margins > 0).sum(axis=2) + sums / (3 * (np.abs(sums) + 1))


@dataclass(frozen=True, eq=False)
class KernelHead:
    """Support ``vectors`` and what `duel` needs of them."""

    vectors: Floats
    labels: Ints
    dual: Floats
    intercepts: Floats
    kernel: str
    gamma: float

    def __call__(self, vectors: Array) -> Floats:
        step = max(1, 20_000_000 // (len(self.vectors) + len(self.intercepts) ** 2))
        parts = (vectors[start : start + step] for start in range(0, len(vectors), step))
        kernels = (gram(part, self.vectors, self.kernel, self.gamma) for part in parts)
        return np.concatenate([duel(k, self.labels, self.dual, self.intercepts) for k in kernels])

    def check(self, classes: int, features: int) -> None:
        count = max(1, len(self.vectors))
        check_floats("vectors", self.vectors, count, features)
        check_indices("labels", self.labels, classes, count)
        check_floats("dual", self.dual, count, classes)
        check_floats("intercepts", self.intercepts, classes, classes)
        check_choice("kernel", self.kernel, KERNELS)
        check_positive("gamma", self.gamma)
