"""Fast Bayesian models of responses and response times."""

import logging

import lazy_loader

from .backend.cache_folder import ensure_writable as _ensure_writable_cache
from .backend.collector import collector_paused as _collector_paused

__version__ = "0.3.0"

_ensure_writable_cache()

# On Windows, importing PyTensor asks for g++. Everything here compiles through numba, which needs none.
logging.getLogger("pytensor.configdefaults").addFilter(
    lambda record: not record.getMessage().startswith("g++ not available")
)

# PyMC takes seconds to load, so each name in __init__.pyi is imported when it is first used.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = _collector_paused()(_load)
