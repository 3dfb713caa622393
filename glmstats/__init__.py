"""Generalized linear models: fast, cross-checked and explained.

The public names are listed in ``__init__.pyi``. Each loads its module when it is first used, so
``import glmstats`` is instant, and statsmodels and matplotlib load only for a cross-check or a plot.
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
