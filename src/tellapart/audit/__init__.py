"""What could make a score mislead: copies, related views, shortcuts, odd files, fragility."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
