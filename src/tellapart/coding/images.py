"""The whole framework as one scikit-learn transformer of images."""

from collections.abc import Callable

from sklearn.base import clone

from tellapart.coding.step import CodedStep
from tellapart.core.arrays import Array
from tellapart.features.transformers import ImageTransformer


class CodedFeatures(ImageTransformer, CodedStep):
    """Describe each image locally, code the descriptors, and pool the codes over a pyramid.

    Images may differ in size. Nothing is learned from labels.

    Parameters
    ----------
    descriptor : transformer
        `DenseSIFT`, `HOG` (its blocks), `WhitenedPatches` or `BackboneTokens`. Any other feature,
        such as `RawPixels`, gives one descriptor for the whole image.
    coder : transformer
        Any coder of this package. For `SparseCoding` and `LCC`, descriptors are scaled to length 1.
    pyramid : sequence, default=(1, 2, 4)
        The grids: n for n × n cells, or text such as "3x1" for three rows and one column.
    pooling : {"max", "mean", "sum", "match"}, optional
        "max" keeps the largest magnitude. "match" divides sums by the image's descriptor count and
        weighs the grids, so that the intersection kernel is the pyramid match kernel. By default
        "max" for sparse and local codes and "mean" for others. `VLAD`, `SuperVector` and
        `FisherVector` pool by their own formulas.
    normalisation : {"none", "l1", "l2", "root", "intra"}, optional
        "root" takes signed square roots and gives each region, then the whole, length 1; "intra"
        first does so for each atom's block. By default "root" for `FisherVector`, "intra" for
        `VLAD`, "none" with "match", and else "l2".
    pca : int, optional
        Reduce the descriptors to this many principal components.
    scales : int, default=1
        Also describe copies of the image, each √2 smaller than the last.
    samples : int, default=100000
        About how many descriptors the coder learns from.
    size : int, optional

    Attributes
    ----------
    descriptor_, coder_
        The fitted copies.

    Examples
    --------
    >>> import numpy as np
    >>> from tellapart.coding import LLC
    >>> from tellapart.features import DenseSIFT
    >>> images = np.random.default_rng(0).integers(256, size=(4, 64, 48), dtype=np.uint8)
    >>> CodedFeatures(descriptor=DenseSIFT(), coder=LLC(atoms=10)).fit_transform(images).shape
    (4, 210)
    """

    def learn(self, image: Callable[[int], Array], count: int) -> None:
        step = CodedStep(**clone(self).get_params(deep=False))
        step.learn(image, count)
        self.step_, self.descriptor_, self.coder_ = step, step.descriptor, step.coder

    def _vector(self, image: Array) -> Array:
        return self.step_._vector(image)
