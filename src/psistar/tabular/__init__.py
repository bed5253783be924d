"""Exact inverse RL in known MDPs, on NumPy and SciPy in float64."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
