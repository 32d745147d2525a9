"""The coders as scikit-learn transformers of plain vectors."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from tellapart.coding.coder import Coder
from tellapart.coding.codes import add_codes
from tellapart.coding.llc import LinearCoder
from tellapart.coding.normalisation import normalised
from tellapart.coding.quantisation import Quantiser
from tellapart.coding.residuals import FisherCoder, SuperVectorCoder, Vlad
from tellapart.coding.sparse import LocalCoder, SparseCoder
from tellapart.coding.units import AutoencoderCoder, RbmCoder
from tellapart.core.arrays import DTYPES, Array, Floats
from tellapart.core.errors import TellapartError
from tellapart.core.memory import check_fits
from tellapart.core.threads import map_quick, run_blocks
from tellapart.features.pooling import Pyramid
from tellapart.numerics.distances import as_floats

_ONE_REGION = np.ones((1, 1), bool)


class VectorCoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, Coder):  # type: ignore[misc]
    """Takes ``atoms`` and ``random_state``, and learns ``dictionary_`` (atoms, features)."""

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn from the rows of X (n_samples, n_features)."""
        self.check()
        self.learn(as_floats(validate_data(self, X, dtype=DTYPES)))
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Return each row's code."""
        check_is_fitted(self, "dictionary_")
        rows = self._like_the_atoms(validate_data(self, X, dtype=DTYPES, reset=False))
        check_fits(
            rows.itemsize * len(rows) * self._n_features_out, "These codes", "Pass fewer rows."
        )
        out = np.zeros((len(rows), self._n_features_out), rows.dtype)

        def block(at: slice) -> None:
            add_codes(self.encode(rows[at]), np.arange(at.stop - at.start), out[at])

        run_blocks(block, len(rows), 256)
        return out

    def transform_sets(self, sets: Iterable[ArrayLike]) -> Floats:
        """Return one vector for each (n, features) set, such as an image's descriptors.

        The codes are pooled and normalised as `CodedFeatures` does by default, with no pyramid.
        """
        check_is_fitted(self, "dictionary_")
        self._check_unchanged()

        def one(given: ArrayLike) -> Floats:
            rows = np.ascontiguousarray(given, self.dictionary_.dtype)
            # One sum finds NaN, infinity and overflow, far sooner than scikit-learn's check would.
            if rows.shape[1:] != self.dictionary_.shape[1:] or not np.vdot(rows, rows) < 1e30:
                raise TellapartError(
                    f"Each set must be finite rows of {self.n_features_in_} features."
                )
            whole = Pyramid(np.zeros(len(rows), np.intp), _ONE_REGION, np.array([len(rows)]))
            return normalised(
                self.pooled(rows, whole, self.pooling), self.normalisation, self.atoms
            )

        return np.reshape(list(map_quick(one, sets)), (-1, self._n_features_out))

    def _check_unchanged(self) -> None:
        self.check()
        if len(self.dictionary_) != self.atoms:
            raise TellapartError("atoms has changed since fitting. Fit again.")

    def _like_the_atoms(self, X: Array) -> Floats:
        self._check_unchanged()
        rows = as_floats(X)
        if rows.itemsize > self.dictionary_.itemsize and np.abs(rows).max() > 1e12:
            raise TellapartError("These values are too large for a coder that learned in float32.")
        return rows.astype(self.dictionary_.dtype, copy=False)

    @property
    def _n_features_out(self) -> int:
        return self.length(self.dictionary_.shape[1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class VectorQuantiser(VectorCoder, Quantiser):
    """Code each vector by the k-means centres near it.

    Parameters
    ----------
    atoms : int, default=256
    assignment : {"hard", "soft", "triangle", "tree"}, default="hard"
        One-hot at the nearest centre; ∝ exp(−beta·distance²) over the nearest few; how much nearer
        than the mean distance each centre is; or one-hot at the leaf of a k-means tree. A tree has
        as many leaves as an even one can, up to ``atoms``; the other codes stay zero.
    neighbours : int, default=5
        Of soft codes.
    beta : float, optional
        Of soft codes. By default 10 over the mean squared length of the training vectors.

    Examples
    --------
    >>> coder = VectorQuantiser(atoms=2).fit([[0], [1], [10], [11]])
    >>> coder.transform([[9]]) @ coder.dictionary_
    array([[10.5]])
    """


class SparseCoding(VectorCoder, SparseCoder):
    """Code each vector by the a that minimises ½‖x − aD‖² + alpha·‖a‖₁, with D learned online.

    Parameters
    ----------
    atoms : int, default=256
    alpha : float, default=0.15
        The usual value for vectors of length 1.
    batches, batch_size : int, default=100, 2048
        Of the learning. An atom that goes unused is replaced by a badly coded vector.

    References
    ----------
    Mairal, Bach, Ponce and Sapiro, "Online dictionary learning for sparse coding", ICML 2009.

    Examples
    --------
    >>> SparseCoding(atoms=1).fit([[1, 0], [2, 0]]).transform([[3, 4]])
    array([[2.85]])
    """


class LCC(VectorCoder, LocalCoder):
    """Local coordinate coding: minimise ½‖x − aD‖² + mu·Σ|a_k|·‖d_k − x‖², with Σa free.

    Parameters
    ----------
    atoms : int, default=256
    mu : float, default=0.1
    rounds : int, default=5
        Of refining the k-means anchors for this objective.

    References
    ----------
    Yu, Zhang and Gong, "Nonlinear learning using local coordinate coding", NIPS 2009.

    Examples
    --------
    >>> coder = LCC(atoms=2).fit([[1, 0], [0, 1]])
    >>> (coder.transform([[1, 0]]) @ coder.dictionary_).round(6)
    array([[1., 0.]])
    """


class LLC(VectorCoder, LinearCoder):
    """Locality-constrained linear coding: x as an affine mix of the nearest centres.

    Parameters
    ----------
    atoms : int, default=256
    neighbours : int, default=5
    ridge : float, default=1e-4
        As a share of the local system's trace; it keeps a singular system solvable.

    References
    ----------
    Wang et al., "Locality-constrained linear coding for image classification", CVPR 2010.

    Examples
    --------
    >>> np.sort(LLC(atoms=2).fit([[0], [4]]).transform([[1]])).round(2)
    array([[0.25, 0.75]])
    """


class VLAD(VectorCoder, Vlad):
    """Code each vector by its offset from the nearest centre, in that centre's block.

    Parameters
    ----------
    atoms : int, default=64

    References
    ----------
    Jégou et al., "Aggregating local descriptors into a compact image representation", CVPR 2010.

    Examples
    --------
    >>> np.sort(VLAD(atoms=2).fit([[0], [10]]).transform([[13]]))
    array([[0., 3.]])
    """


class SuperVector(VectorCoder, SuperVectorCoder):
    """Code each vector by [s, its offset from the nearest centre], in that centre's block.

    Parameters
    ----------
    atoms : int, default=64
    s : float, default=0.1
        As a share of the training vectors' mean length.

    References
    ----------
    Zhou, Yu, Zhang and Huang, "Image classification using super-vector coding of local image
    descriptors", ECCV 2010.

    Examples
    --------
    >>> SuperVector(atoms=1).fit([[10], [30]]).transform([[25]])
    array([[2., 5.]])
    """


class FisherVector(VectorCoder, FisherCoder):
    """Code each vector by the gradient of a diagonal Gaussian mixture, in means and deviations.

    Parameters
    ----------
    atoms : int, default=64
    floor : float, default=0.01
        Added to each variance, as a share of the features' mean variance.
    rounds : int, default=15
        The most steps of EM.

    Attributes
    ----------
    weights_, dictionary_, variances_ : ndarray
        The mixture.

    References
    ----------
    Perronnin, Sánchez and Mensink, "Improving the Fisher kernel for large-scale image
    classification", ECCV 2010.

    Examples
    --------
    >>> FisherVector(atoms=1, floor=1e-9).fit([[-1], [1]]).transform([[3]]).round(3)
    array([[3.   , 5.657]])
    """


class RBM(VectorCoder, RbmCoder):
    """Code each vector by the hidden probabilities of a restricted Boltzmann machine.

    It learns by one step of contrastive divergence, in batches of 256 with Adam.

    Parameters
    ----------
    atoms : int, default=256
    sparsity : float or None, default=0.05
        The mean activation to which each unit is pulled; None gives the plain RBM.
    beta : float, default=3
        The strength of that pull.
    visible : {"gaussian", "binary"}, default="gaussian"
        Binary units take values from 0 to 1.
    noise : float, default=0.7
        The deviation of Gaussian units, as a share of the data's.
    steps, learning_rate : default=2000, 0.003

    Attributes
    ----------
    dictionary_, bias_ : ndarray
        The code is sigm(x·dictionary_ᵀ + bias_).

    Examples
    --------
    >>> RBM(atoms=3, steps=10).fit_transform(np.eye(4)).shape
    (4, 3)
    """


class Autoencoder(VectorCoder, AutoencoderCoder):
    """Code each vector by the logistic hidden layer of an autoencoder with a linear output.

    Parameters
    ----------
    atoms : int, default=256
    sparsity : float or None, default=0.05
        The mean activation to which each unit is pulled; None gives the plain autoencoder.
    beta : float, default=10
        The strength of that pull.
    decay : float, default=0.01
        The L2 penalty on the weights.
    steps, learning_rate : default=2000, 0.01
        Of Adam, in batches of 256.

    Attributes
    ----------
    dictionary_, bias_ : ndarray
        The code is sigm(x·dictionary_ᵀ + bias_).

    Examples
    --------
    >>> Autoencoder(atoms=3, steps=10).fit_transform(np.eye(4)).shape
    (4, 3)
    """
