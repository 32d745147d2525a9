"""Tell images apart: a classifier, an honest score and one model file, from folders of images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tellapart._version import __version__

if TYPE_CHECKING:
    from tellapart.core.errors import TellapartError
    from tellapart.data.conversion import read_image
    from tellapart.data.images import Images
    from tellapart.data.layouts import read_dataset
    from tellapart.model.archive import load
    from tellapart.model.model import Model
    from tellapart.search.estimator import ImageClassifier

__all__ = [
    "ImageClassifier",
    "Images",
    "Model",
    "TellapartError",
    "__version__",
    "load",
    "read_dataset",
    "read_image",
]

# Loaded on first use, so that `tellapart --help` pays for neither NumPy nor scikit-learn.
_HOMES = {
    "ImageClassifier": "search.estimator",
    "Images": "data.images",
    "Model": "model.model",
    "TellapartError": "core.errors",
    "load": "model.archive",
    "read_dataset": "data.layouts",
    "read_image": "data.conversion",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tellapart' has no attribute {name!r}")
    return getattr(import_module(f"tellapart.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
