"""SGD's largest stable rate, best plan and loss curve from your data, without training."""

from ._native import __version__
from ._plan import Curve, Plan

__all__ = ["Curve", "Plan", "__version__"]
