"""One answer for a patient or a part, from all of its images."""

import numpy as np

from tellapart.core.arrays import Floats, Ints
from tellapart.core.checks import check_choice
from tellapart.core.errors import TellapartError

WAYS = ("mean", "any")


def check_way(way: str, positive: int | None) -> None:
    check_choice("The way to combine a group's images", way, WAYS)
    if way == "any" and positive is None:
        raise TellapartError(
            "Combining by 'any' needs a positive class. Name it with `tellapart decide --positive`."
        )


def group_probabilities(
    probabilities: Floats, groups: Ints, way: str = "mean", positive: int | None = None
) -> Floats:
    """Return a row for each group, numbered from 0.

    It is the ``mean`` of its images' rows or, where ``any`` one image of the positive class makes
    the group positive, that of the image most likely to be one.
    """
    check_way(way, positive)
    sizes = np.bincount(groups)
    if way == "any":
        return probabilities[np.lexsort((probabilities[:, positive], groups))[sizes.cumsum() - 1]]
    ordered = probabilities[np.argsort(groups, kind="stable")]
    return np.add.reduceat(ordered, sizes.cumsum() - sizes) / sizes[:, None]


def group_truth(truth: Ints, groups: Ints, way: str, positive: int | None) -> Ints:
    """Return each group's class, or −1 where its images do not agree on one."""
    classes = np.empty(groups.max() + 1, np.intp)
    classes[groups] = truth
    classes[groups[classes[groups] != truth]] = -1
    if way == "any":
        classes[groups[truth == positive]] = positive
    return classes
