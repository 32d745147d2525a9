"""Tell images apart: a classifier, an honest score and one model file, from folders of images."""

import lazy_loader

# The names in __init__.pyi load on first use, so `tellapart --help` does not pay for NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
