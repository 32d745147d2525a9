"""Names for the array types that pass between modules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Pixels = NDArray[np.uint8]

DTYPES = (np.float64, np.float32, np.uint8)
"""What estimators accept as it is. Pixels stay bytes; any other type becomes the first."""
