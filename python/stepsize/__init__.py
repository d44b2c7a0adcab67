"""The best learning rate for your data and budget, and the loss curve that it gives."""

from importlib import import_module
from types import ModuleType

from . import theory
from ._advice import (
    Advice,
    BatchRow,
    BatchTable,
    Finding,
    Forecast,
    HeldOut,
    Raced,
    Reach,
    Snippets,
    Standardized,
    Transfer,
)
from ._files import Table, read
from ._logs import FittedProfile, LoggedRun
from ._model import Model
from ._native import __version__
from ._plan import Curve, Plan
from ._profile import Profile, advise, profile
from ._solve import Solution, solve
from ._train import Run, Verified, race, train, verify
from ._units import UnitCheck, Units, units

__all__ = [
    "Advice",
    "BatchRow",
    "BatchTable",
    "Curve",
    "Finding",
    "FittedProfile",
    "Forecast",
    "HeldOut",
    "LoggedRun",
    "Model",
    "Plan",
    "Profile",
    "Raced",
    "Reach",
    "Run",
    "Snippets",
    "Solution",
    "Standardized",
    "Table",
    "Transfer",
    "UnitCheck",
    "Units",
    "Verified",
    "__version__",
    "advise",
    "profile",
    "race",
    "read",
    "solve",
    "theory",
    "train",
    "units",
    "verify",
]


def __getattr__(name: str) -> ModuleType:
    """Imports an adapter on first use, since each needs an optional library."""
    if name in ("dask", "sklearn", "torch"):
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
