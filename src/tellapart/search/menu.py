"""The words of ``--method``, with their options. Listing them imports nothing heavy."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Item(NamedTuple):
    """One word. ``home`` is the class that it makes, and ``preset`` its usual settings."""

    summary: str
    home: str
    options: Mapping[str, str]
    preset: Mapping[str, Any] = {}
    sides: tuple[int, int] = (0, 0)
    """For a feature: it reads images at their own size, kept within these bounds."""
    coded_sides: tuple[int, int] | None = None
    """The same before a coder, for a feature that a coder can take."""
    usual: str = ""
    """For a coder: the feature and the classifier that it gets unless others are named."""


ALIASES = {"k": "n_neighbors"}

_GREY = {"grey": "true or false; by default, whether the images are grey"}
_SIFT = {
    "patch": "side of a patch, a multiple of 4; a third of the size, or 16 before a coder",
    "step": "distance between patches; half a patch, or size/42 before a coder",
    "root": "true for RootSIFT",
    "window": "weigh the cells by a Gaussian; true",
    "contrast": "flatter patches give zeros; 0.5 grey levels a pixel",
}
FEATURES = {
    "pixels": Item(
        "the pixels themselves",
        "features.pixels.PixelStep",
        _GREY,
        sides=(4, 32),
        coded_sides=(4, 32),
    ),
    "colour": Item(
        "a colour histogram",
        "features.colour.ColourStep",
        {"space": "rgb or hue; rgb", "bins": "4 along each of red, green and blue, or 16 of hue"},
        sides=(4, 64),
    ),
    "hog": Item(
        "histograms of oriented gradients",
        "features.hog.HogStep",
        {
            "cell": "side of a cell; an eighth of the size, or size/32 before a coder",
            "block": "side of a block, in cells; 2",
            "bins": "orientations; 9",
            "interpolate": "share a vote between two orientations; true",
        },
        sides=(32, 96),
        coded_sides=(64, 256),
    ),
    "lbp": Item(
        "histograms of local binary patterns",
        "features.lbp.LbpStep",
        {
            "points": "on the circle; 8",
            "radius": "of the circle; 1",
            "mapping": "uniform, invariant or raw; uniform",
            "grid": "cells along each side; 3",
            "interpolate": "false takes the nearest pixels; true",
        },
        {"grid": 3},
        (32, 224),
    ),
    "sift": Item("dense SIFT", "features.sift.SiftStep", _SIFT, {}, (36, 96), (64, 256)),
    "rootsift": Item(
        "dense RootSIFT", "features.sift.SiftStep", _SIFT, {"root": True}, (36, 96), (64, 256)
    ),
    "patches": Item(
        "raw patches, whitened",
        "features.patches.PatchStep",
        {
            "patch": "side of a patch; 6",
            "step": "distance between patches; 6, or size/40 before a coder",
            "contrast_floor": "added to each patch's variance; 10",
            "whitening_floor": "added to each eigenvalue; 0.1",
        }
        | _GREY,
        sides=(24, 36),
        coded_sides=(24, 96),
    ),
    "polar": Item(
        "the image sampled on circles about its middle",
        "features.polar.PolarStep",
        {
            "radii": "circles; 16",
            "angles": "samples on each; 32",
            "log": "space the circles evenly in ln r; false",
            "invariant": "Fourier magnitudes, which ignore rotation; false",
        }
        | _GREY,
        sides=(8, 48),
    ),
    "tokens": Item(
        "the patch tokens of --backbone",
        "features.tokens.TokenStep",
        {"depth": "early, middle or late; late"},
        sides=(224, 224),
        coded_sides=(224, 224),
    ),
    "backbone": Item("the default classifier's views, from --backbone", "", {}),
}

_LINEAR = {
    "loss": "softmax, hinge, squared_hinge, one_vs_rest or binary_cross_entropy",
    "alpha": "strength of the penalty; chosen",
    "penalty": "l2, l1 or elasticnet; l2",
    "beta": "share of l2 in the elastic net; 1",
    "standardize": "scale each feature by its deviation; true",
    "class_weight": "balanced or none; none",
    "solver": "lbfgs, or sgd for mini-batches in the final fit; lbfgs",
    "tol": "when lbfgs stops; 0.0001",
    "epochs": "of sgd; 20",
    "batch_size": "of sgd; 128",
    "learning_rate": "of sgd; one that suits the data",
}
HEADS = {
    "knn": Item(
        "k nearest neighbours, exact",
        "classifiers.knn.KNNClassifier",
        {
            "k": "neighbours that vote; chosen from 1 to 50",
            "metric": "l0, l1, l2, lp, linf or cosine; chosen from l1, l2 and cosine",
            "p": "the power of lp; 2",
            "weights": "uniform or distance; chosen",
        },
    ),
    "bayes": Item(
        "a Gaussian for each class",
        "classifiers.bayes.GaussianBayes",
        {
            "covariance": "shared, separate or diagonal; chosen",
            "shrinkage": "towards equal variances, from 0 to 1; chosen",
        },
    ),
    "svm": Item(
        "linear, with the multiclass squared hinge",
        "classifiers.linear.LinearClassifier",
        _LINEAR,
        {"loss": "squared_hinge"},
    ),
    "softmax": Item("linear, with cross-entropy", "classifiers.linear.LinearClassifier", _LINEAR),
    "kernel-svm": Item(
        "a kernel SVM, for up to 20,000 images",
        "classifiers.kernel_svm.KernelSVM",
        {
            "kernel": "rbf, or for histograms intersection, chi2, additive_chi2, hellinger; rbf",
            "C": "cost of a margin violation; chosen",
            "gamma": "of rbf and chi2; one over the mean distance",
        },
    ),
    "adaboost": Item(
        "boosted trees",
        "classifiers.adaboost.AdaBoost",
        {
            "n_estimators": "trees; chosen from 25 to 200",
            "max_depth": "of a tree, 1 for stumps; chosen from 2 and 6",
            "max_features": "sqrt or all, competing for each split; sqrt",
        },
    ),
}

POOLING = {
    "atoms": "size of the dictionary",
    "pyramid": "grids to pool over, such as 1,2,4 or 1,3x1",
    "pooling": "max, mean, sum or match; what suits the coder",
    "normalisation": "none, l1, l2, root or intra; what suits the coder",
    "pca": "reduce the descriptors to this many values, or none",
    "scales": "copies of the image, each √2 smaller",
    "samples": "descriptors to learn from; 100000",
}
"""The options of every coder."""
_QUANTISER = {
    "assignment": "hard, soft, triangle or tree",
    "neighbours": "centres in a soft code; 5",
    "beta": "sharpness of a soft code; 10 for unit descriptors",
}
_UNITS = {
    "sparsity": "mean activation, or none for the plain form; 0.05",
    "beta": "strength of the sparsity; 3 for rbm, 10 for autoencoder",
    "steps": "of learning; 2000",
    "learning_rate": "of learning; 0.003 for rbm, 0.01 for autoencoder",
}
_LINEAR_ON_SIFT = "rootsift+svm:loss=one_vs_rest"
_LINEAR_ON_PATCHES = "patches+svm:loss=one_vs_rest"


def _coder(summary: str, home: str, options: Mapping[str, str], usual: str, **preset: Any) -> Item:
    return Item(summary, f"coding.{home}", options, preset, usual=usual)


CODERS = {
    "bow": _coder(
        "a bag of words",
        "quantisation.Quantiser",
        _QUANTISER,
        "rootsift+kernel-svm:kernel=chi2",
        atoms=1024,
        pyramid=(1,),
        normalisation="l1",
    ),
    "spm": _coder(
        "spatial pyramid matching",
        "quantisation.Quantiser",
        _QUANTISER,
        "rootsift+kernel-svm:kernel=intersection",
        atoms=400,
        pyramid=(1, 2, 4),
        pooling="match",
        scales=3,
    ),
    "triangle": _coder(
        "triangle codes",
        "quantisation.Quantiser",
        _QUANTISER,
        _LINEAR_ON_PATCHES,
        atoms=1600,
        pyramid=(2,),
        assignment="triangle",
        normalisation="root",
        samples=400_000,
    ),
    "scspm": _coder(
        "sparse codes",
        "sparse.SparseCoder",
        {"alpha": "strength of the L1 penalty; 0.15", "batches": "of dictionary learning; 100"},
        _LINEAR_ON_SIFT,
        atoms=1024,
        pyramid=(1, 2, 4),
    ),
    "lcc": _coder(
        "local coordinate codes",
        "sparse.LocalCoder",
        {"mu": "strength of locality; 0.1", "rounds": "of refining the anchors; 5"},
        _LINEAR_ON_SIFT,
        atoms=1024,
        pyramid=(1, 2, 4),
    ),
    "llc": _coder(
        "locality-constrained linear codes",
        "llc.LinearCoder",
        {"neighbours": "atoms in a code; 5", "ridge": "keeps the local system solvable; 0.0001"},
        _LINEAR_ON_SIFT,
        atoms=1024,
        pyramid=(1, 2, 4),
    ),
    "supervector": _coder(
        "super-vectors",
        "residuals.SuperVectorCoder",
        {"s": "weight of the counts, as a share of a descriptor's length; 0.1"},
        _LINEAR_ON_SIFT,
        atoms=128,
        pyramid=(1, "3x1"),
        pca=64,
    ),
    "vlad": _coder(
        "vectors of locally aggregated descriptors",
        "residuals.Vlad",
        {},
        _LINEAR_ON_SIFT,
        atoms=128,
        pyramid=(1, "3x1"),
        pca=64,
    ),
    "fisher": _coder(
        "Fisher vectors",
        "residuals.FisherCoder",
        {"floor": "added to each variance, as a share of the mean one; 0.01"},
        _LINEAR_ON_SIFT,
        atoms=128,
        pyramid=(1, "3x1"),
        pca=64,
        scales=3,
    ),
    "rbm": _coder(
        "a sparse restricted Boltzmann machine",
        "units.RbmCoder",
        _UNITS | {"noise": "of the visible units, as a share of the data's deviation; 0.7"},
        _LINEAR_ON_PATCHES,
        atoms=400,
        pyramid=(2,),
        normalisation="none",
    ),
    "autoencoder": _coder(
        "a sparse autoencoder",
        "units.AutoencoderCoder",
        _UNITS | {"decay": "L2 penalty; 0.01"},
        _LINEAR_ON_PATCHES,
        atoms=400,
        pyramid=(2,),
        normalisation="none",
    ),
}

DENSE_CODERS = ("triangle", "rbm", "autoencoder")

WHOLES = {
    "ridge": Item(
        "the default classifier's ridge heads, on --backbone or else on HOG and pixels",
        "",
        {
            "size": "side to which images are squashed; 224",
            "backbone": "convnext, dinov2_base or siglip, in place of --backbone",
            "blocks": "keep only a transformer's first ones; all",
            "copies": "changed copies of each training image to learn from too; none",
        },
    ),
    "tiles": Item(
        "detectors of small marks, on tiles of a large frame",
        "",
        {"shrink": "how many times smaller the frame is read; 1, or what the budget allows"},
    ),
    "default": Item(
        "the search; beside other methods ridge, and without pretrained weights coding pipelines",
        "",
        {},
    ),
}
WITHOUT_WEIGHTS = (
    "ridge",
    "rootsift+fisher+patches+fisher:atoms=64,pca=32,scales=2+svm:loss=one_vs_rest",
    "triangle:atoms=400,samples=100000",
)
