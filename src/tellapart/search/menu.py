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


ALIASES = {"k": "n_neighbors"}

_GREY = {"grey": "true or false; by default, whether the images are grey"}
_SIFT = {
    "patch": "side of a patch, a multiple of 4; a third of the size",
    "step": "distance between patches; half a patch",
    "root": "true for RootSIFT",
    "window": "weigh the cells by a Gaussian; true",
    "contrast": "flatter patches give zeros; 0.5 grey levels a pixel",
}
FEATURES = {
    "pixels": Item("the pixels themselves", "features.pixels.PixelStep", _GREY, sides=(4, 32)),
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
            "cell": "side of a cell; an eighth of the size",
            "block": "side of a block, in cells; 2",
            "bins": "orientations; 9",
            "interpolate": "share a vote between two orientations; true",
        },
        sides=(32, 96),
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
    "sift": Item("dense SIFT", "features.sift.SiftStep", _SIFT, sides=(36, 96)),
    "rootsift": Item("dense RootSIFT", "features.sift.SiftStep", _SIFT, {"root": True}, (36, 96)),
    "patches": Item(
        "raw patches, whitened",
        "features.patches.PatchStep",
        {
            "patch": "side of a patch; 6",
            "step": "distance between patches; 6",
            "contrast_floor": "added to each patch's variance; 10",
            "whitening_floor": "added to each eigenvalue; 0.1",
        }
        | _GREY,
        sides=(24, 36),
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
SECTIONS = {"Features": FEATURES, "Classifiers": HEADS}
