"""The table of distances between two sets of rows."""

from numpy.typing import ArrayLike
from sklearn.utils import check_array

from tellapart.core.arrays import Floats
from tellapart.core.errors import TellapartError
from tellapart.numerics.distances import Metric, MetricName, all_pairs


def pairwise_distances(
    X: ArrayLike, Z: ArrayLike | None = None, metric: MetricName = "l2", *, p: float = 2.0
) -> Floats:
    """Return the (n, m) distances from the rows of X to those of Z, or of X itself.

    Parameters
    ----------
    metric : {"l0", "l1", "l2", "lp", "linf", "cosine"}, default="l2"
    p : float, default=2
        The power of "lp".

    Examples
    --------
    >>> pairwise_distances([[0, 0]], [[3, 4]], "l1")
    array([[7.]])
    """
    measure = Metric.named(metric, p)
    given = check_array(X), check_array(X if Z is None else Z)
    if given[0].shape[1] != given[1].shape[1]:
        raise TellapartError(f"X has {given[0].shape[1]} features, and Z has {given[1].shape[1]}.")
    return all_pairs(*given, measure)
