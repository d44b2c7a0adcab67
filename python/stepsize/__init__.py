"""SGD's largest stable rate, best plan and loss curve from your data, without training."""

from importlib import import_module
from types import ModuleType

from . import theory
from ._native import __version__
from ._plan import Curve, Plan

__all__ = ["Curve", "Plan", "__version__", "theory"]


def __getattr__(name: str) -> ModuleType:
    """Imports an adapter on first use, since each needs an optional library."""
    if name in ("dask", "sklearn", "torch"):
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
