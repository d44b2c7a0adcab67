"""Results as tables and plots, for notebooks. The page itself is made in Rust."""

from __future__ import annotations

from dataclasses import is_dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native

if TYPE_CHECKING:
    from ._model import Model
    from ._profile import Profile

_BATCHES = (1, 8, 32, 256, 1024)


class Picture(str):
    """The text of an SVG file, which a notebook draws."""

    def _repr_svg_(self) -> str:
        return str(self)


def values(value: Any) -> Any:
    """A result as the dicts and lists that the core reads."""
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if is_dataclass(value):
        return {name: values(field) for name, field in vars(value).items() if name[0] != "_"}
    if hasattr(value, "_asdict"):
        return value._asdict()
    if isinstance(value, list):
        return [values(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray) else value


def result(kind: str, value: Any) -> str:
    return _native.html({kind: values(value)})


def model(kind: str, fit: Model) -> str:
    weights = {"coef": np.atleast_2d(fit.coef).tolist(), "intercept": np.atleast_1d(fit.intercept).tolist()}
    return _native.html({kind: (values(fit) | weights | {"classes": None}, list(fit.columns or ()))})


def profile(made: Profile) -> str:
    limits = [(batch, made.max_lr(batch)) for batch in _BATCHES if made.rows is None or batch <= made.rows]
    return _native.html({"profile": (made._core.summary(), limits)})
