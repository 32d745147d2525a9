"""Factors that put views of different units on one footing. None uses labels."""

import numpy as np

from tellapart.core.arrays import Floats
from tellapart.features.extractor import Views

# Added to each variance, as a share of its view's mean, so that near-constant features stay small.
_VARIANCE_FLOOR = 0.1


def feature_scales(variance: Floats, views: Views) -> Floats:
    """Divide each feature by about its deviation, and give each view a total variance of 1."""
    scales = np.zeros_like(variance)
    for view in views.values():
        if variance[view].any():
            precision = 1 / (variance[view] + _VARIANCE_FLOOR * variance[view].mean())
            scales[view] = np.sqrt(precision / (precision * variance[view]).sum())
    return scales


def view_scales(variance: Floats, views: Views) -> Floats:
    """Give each view a total variance of 1, keeping the proportions within it."""
    scales = np.zeros_like(variance)
    for view in views.values():
        scales[view] = (variance[view].sum() or 1) ** -0.5
    return scales
