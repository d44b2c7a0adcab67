"""What training and solving return in common."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._data import Array


@dataclass(frozen=True, eq=False)
class Model:
    """A linear model, in the units of the columns as given.

    Attributes:
        coef: Shape (columns,) if y was a vector, and (targets, columns) otherwise.
        intercept: A number if y was a vector, and one for each target otherwise.
    """

    coef: Array
    intercept: float | Array


def model_fields(result: dict[str, Any], one_target: bool) -> dict[str, Any]:
    """A result of the core, with its `coef` and `intercept` shaped as in `Model`."""
    coef, intercept = np.array(result["coef"]), np.array(result["intercept"])
    if one_target:
        return result | {"coef": coef[0], "intercept": float(intercept[0])}
    return result | {"coef": coef, "intercept": intercept}


def whole(value: Any, name: str) -> int:
    """`value` as an unsigned 64-bit integer."""
    if not isinstance(value, int | np.integer) or not 0 <= value < 2**64:
        raise ValueError(f"{name} is {value!r}; it must be a whole number and not negative")
    return int(value)
