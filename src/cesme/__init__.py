"""Model-based clustering of single cells in one call."""

from importlib import import_module
from importlib.metadata import version
from types import ModuleType

import scanpy as _scanpy

from . import datasets, get, metrics, pl, pp, tl
from ._core.runtime import progress as _progress
from ._estimators import CESME, MDGMM

__version__ = version("cesme")
__all__ = ["CESME", "MDGMM", "benchmark", "datasets", "get", "metrics", "pl", "pp", "tl"]

_progress.is_quiet = lambda: int(_scanpy.settings.verbosity) == 0


def __getattr__(name: str) -> ModuleType:
    """Import `cesme.benchmark` on first use, since few programs need it."""
    if name == "benchmark":
        return import_module(".benchmark", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
