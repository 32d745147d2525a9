"""What a number of images can show, and how many a wanted precision takes."""

import math
from bisect import bisect_left

from tellapart.core.checks import check_count, check_number, check_share
from tellapart.evaluation.intervals import wilson


def hoeffding_margin(candidates: int, images: int, confidence: float = 0.95) -> float:
    """Return the most by which any candidate's held-out accuracy is off, with that confidence.

    The images, or groups, must be independent. The bound assumes nothing else, and is loose.

    Examples
    --------
    >>> round(hoeffding_margin(100, 1000), 4)
    0.0644
    """
    check_count("The number of candidates", candidates)
    check_count("The number of images", images)
    check_share("The confidence", confidence)
    return min(1.0, math.sqrt(math.log(2 * candidates / (1 - confidence)) / (2 * images)))


def images_needed(accuracy: float, margin: float) -> int:
    """Return how many independent images make Wilson's interval ± ``margin`` wide at that accuracy.

    Examples
    --------
    >>> images_needed(0.9, 0.02)
    868
    """
    check_number("The accuracy", accuracy, 0, 1)
    check_number("The margin", margin, 1e-6, 1)

    def is_enough(count: int) -> bool:
        _, low, high = wilson(accuracy, count)
        return high - low <= 2 * margin

    return bisect_left(range(1, math.ceil(margin**-2) + 1), True, key=is_enough) + 1
