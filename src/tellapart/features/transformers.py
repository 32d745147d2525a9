"""The hand-designed features as scikit-learn transformers.

Each takes its settings, and the work itself, from a step. ``make_union`` joins their vectors.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from tellapart.core.arrays import Array, Floats
from tellapart.core.errors import TellapartError
from tellapart.core.memory import check_fits
from tellapart.core.progress import SILENT
from tellapart.core.settings import DEFAULT_BACKBONE
from tellapart.data.images import Images
from tellapart.data.source import Source
from tellapart.features.batches import deep_range, each_image, read
from tellapart.features.colour import ColourStep
from tellapart.features.hog import HogStep
from tellapart.features.lbp import LbpStep
from tellapart.features.patches import PatchStep
from tellapart.features.pixels import PixelStep
from tellapart.features.polar import PolarStep
from tellapart.features.sift import SiftStep
from tellapart.features.step import Descriptors, LocalStep, Step
from tellapart.features.tokens import TokenStep
from tellapart.features.weights import find_weights
from tellapart.numerics.axes import spread_sample

Batch = Images | Iterable[Source]

_IMAGES_TO_LEARN_FROM = 4000


class ImageTransformer(TransformerMixin, BaseEstimator, Step):  # type: ignore[misc]
    """Turns paths, PIL images or arrays into the rows of a float32 matrix.

    Images that are not 8-bit, such as floats from 0 to 1, are scaled to 0 to 255 by one range,
    which `fit` finds and keeps as ``value_range_``.
    """

    def fit(self, images: Batch, y: object = None) -> Self:
        """Check the settings, and learn whatever there is to learn."""
        self.check()
        batch = _not_empty(images)
        self.value_range_ = deep_range(batch)
        if self.learns:
            rows = spread_sample(np.arange(len(batch)), _IMAGES_TO_LEARN_FROM)
            self.learn(lambda row: read(batch, rows[row], self.value_range_), len(rows))
        return self

    def transform(self, images: Batch) -> Floats:
        """Return one vector for each image."""
        batch = _not_empty(images)
        results = each_image(lambda x: (self(x), x.shape[:2]), batch, self._range(batch))
        first, shape = next(results)
        check_fits(4 * len(batch) * len(first), "These features", "Give a smaller size.")
        out = np.empty((len(batch), len(first)), np.float32)
        out[0] = first
        for row, (vector, own_shape) in enumerate(results, 1):
            if own_shape != shape and self.follows_shape and self.size is None:
                raise TellapartError(
                    f"{batch.names[row]} has another size than {batch.names[0]}, so their features "
                    "would not line up. Give a size, to which all images are squashed."
                )
            out[row] = vector
        return out

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.two_d_array = self.learns, False
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags

    def _range(self, batch: Images) -> tuple[float, float] | None:
        self.check()
        check_is_fitted(self)
        return self.value_range_ if hasattr(self, "value_range_") else deep_range(batch)


class LocalTransformer(ImageTransformer, LocalStep):
    """Also gives the descriptors one by one, for images of any size."""

    def describe(self, images: Batch) -> Iterator[Descriptors]:
        """Yield each image's ``values``, their ``centres`` and its ``shape``."""
        batch = Images.of(images)
        return each_image(lambda x: self.descriptors(self.prepared(x)), batch, self._range(batch))


def _not_empty(images: Batch) -> Images:
    if not len(batch := Images.of(images)):
        raise TellapartError("There are no images.")
    return batch


class RawPixels(ImageTransformer, PixelStep):
    """The pixels themselves, from 0 to 255, row by row.

    Parameters
    ----------
    size : int, optional
        Squash each image to this side first. Every image transformer has this setting.
    grey : bool, default=False
        One value for each pixel, not three.

    Examples
    --------
    >>> RawPixels(size=4).fit_transform(np.zeros((2, 9, 7), np.uint8)).shape
    (2, 48)
    """


class ColourHistogram(ImageTransformer, ColourStep):
    """The share of the pixels in each cell of the RGB cube, or in each bin of hue.

    Parameters
    ----------
    space : {"rgb", "hue"}, default="rgb"
        For "hue", a pixel counts by its saturation, and the rest of it goes to a last, grey bin.
    bins : int, optional
        Along each of red, green and blue, 4 by default; or of hue, 16 by default.
    size : int, optional

    Examples
    --------
    >>> ColourHistogram(bins=2).fit_transform([np.full((5, 5, 3), (255, 0, 0), np.uint8)])
    array([[0., 0., 0., 0., 1., 0., 0., 0.]], dtype=float32)
    """


class HOG(LocalTransformer, HogStep):
    """Histograms of oriented gradients (Dalal and Triggs, CVPR 2005).

    `describe` gives its blocks one by one.

    Parameters
    ----------
    cell : int, default=8
        A cell's side in pixels; 4 suits tiny images.
    block : int, default=2
        A block's side in cells.
    bins : int, default=9
        Orientations over 180°.
    interpolate : bool, default=True
        Share each vote between the two nearest orientations. scikit-image does not.
    size : int, optional

    Examples
    --------
    >>> HOG().fit_transform(np.zeros((1, 128, 64), np.uint8)).shape
    (1, 3780)
    """


class LBP(ImageTransformer, LbpStep):
    """Histograms of local binary patterns (Ojala, Pietikäinen and Mäenpää, PAMI 2002).

    Parameters
    ----------
    points, radius : default=8, 1
        The circle around each pixel. (16, 2) and (24, 3) are also usual.
    mapping : {"uniform", "invariant", "raw"}, default="uniform"
        A bin for each uniform code (59 bins for 8 points), for each up to rotation (10), or for
        every code (256). The first two put all other codes in the last bin.
    grid : int, default=1
        One histogram, summing to 1, for each of grid × grid cells.
    interpolate : bool, default=True
        False takes the nearest pixels: for 8 points and radius 1, the 3 × 3 neighbourhood.
    size : int, optional

    Examples
    --------
    >>> LBP(grid=2).fit_transform(np.zeros((1, 20, 30), np.uint8)).shape
    (1, 236)
    """


class DenseSIFT(LocalTransformer, SiftStep):
    """SIFT descriptors of 128 values on a regular grid. `transform` joins them row by row.

    Parameters
    ----------
    patch, step : int, default=16, 8
        A patch's side, a multiple of 4, and the distance between patches.
    root : bool, default=False
        Give RootSIFT: the square roots of the descriptor divided by its sum.
    window : bool, default=True
        Weigh the cells by a Gaussian whose deviation is half the patch.
    contrast : float, default=0.5
        A patch flatter than an even slope of this many grey levels a pixel gives zeros, since
        normalising it would only amplify noise.
    size : int, optional

    Examples
    --------
    >>> [found] = DenseSIFT().describe([np.zeros((32, 48), np.uint8)])
    >>> found.values.shape, found.centres[-1]
    ((15, 128), array([24., 40.]))
    """


class WhitenedPatches(LocalTransformer, PatchStep):
    """Raw patches, normalised for contrast and whitened by ZCA. `transform` joins them.

    Parameters
    ----------
    patch, step : int, default=6, 6
        A patch's side, and the distance between patches.
    grey : bool, default=False
    contrast_floor : float, default=10
        Added to each patch's variance, in squared grey levels.
    whitening_floor : float, default=0.1
        Added to each eigenvalue of the patches' covariance.
    size : int, optional

    Attributes
    ----------
    mean_, whitening_ : ndarray
        Learned from about 400,000 patches of up to 4,000 images.

    Examples
    --------
    >>> WhitenedPatches().fit_transform(np.zeros((3, 12, 12), np.uint8)).shape
    (3, 432)
    """


@dataclass(eq=False, repr=False, kw_only=True)
class BackboneTokens(LocalTransformer, TokenStep):
    """The patch tokens of a pretrained network, computed on the CPU. `fit` fetches its weights.

    Parameters
    ----------
    backbone : str, default=DINOv2-small
        A timm model, or a folder with its weights.
    depth : {"early", "middle", "late"}, default="late"
        The end of the network's first, second or last third.
    size : int, default=224
    """

    size: int = 224
    backbone: str = DEFAULT_BACKBONE

    learns: ClassVar[bool] = True

    def learn(self, image: Callable[[int], Array], count: int) -> None:
        self.attach(find_weights(self.backbone, SILENT), SILENT)


class PolarTransform(ImageTransformer, PolarStep):
    """The image sampled on circles about its middle, as radii × angles × channels.

    Parameters
    ----------
    radii, angles : int, default=16, 32
        The last circle is the largest that fits.
    log : bool, default=False
        Space the circles evenly in ln r, from just above one pixel.
    invariant : bool, default=False
        Give each circle's Fourier magnitudes, which turning the image leaves unchanged.
    grey : bool, default=True
    size : int, optional

    Examples
    --------
    >>> PolarTransform(invariant=True).fit_transform(np.zeros((1, 40, 50), np.uint8)).shape
    (1, 272)
    """


class PolarCoordinates(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turn points (x, y) into (r, θ) about a centre, with θ from −π to π.

    Parameters
    ----------
    centre : (float, float), optional
        By default the mean of the training points.

    Examples
    --------
    >>> PolarCoordinates(centre=(0, 0)).fit_transform([[2, 0]])
    array([[2., 0.]])
    """

    def __init__(self, centre: ArrayLike | None = None) -> None:
        self.centre = centre

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        points = validate_data(self, X, dtype=np.float64)
        centre = points.mean(axis=0) if self.centre is None else np.asarray(self.centre, np.float64)
        if points.shape[1] != 2 or centre.shape != (2,) or not np.isfinite(centre).all():
            raise TellapartError("The points and the centre must each be two numbers, x and y.")
        self.centre_ = centre
        return self

    def transform(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        x, y = (validate_data(self, X, dtype=np.float64, reset=False) - self.centre_).T
        return np.column_stack([np.hypot(x, y), np.arctan2(y, x)])
