"""Users' arrays, frames and sparse matrices in the form that the Rust core borrows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Csr = tuple[NDArray[np.uintp], NDArray[np.uint32], NDArray[Any], int]


@dataclass(frozen=True)
class Rows:
    """Checked data. `x` shares the user's memory whenever it is contiguous float32 or float64."""

    x: NDArray[Any] | Csr
    y: Array
    weights: Array | None
    columns: list[str] | None
    one_target: bool


def numbers(values: Any, name: str) -> NDArray[Any]:
    """`values` as float32 if they are that already, and as float64 otherwise."""
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        return np.require(array, np.float32 if array.dtype == np.float32 else np.float64, "A")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from None


def features(X: Any) -> NDArray[Any] | Csr:
    """A dense contiguous matrix, or the parts of a CSR one."""
    if hasattr(X, "tocsr"):
        X = X.tocsr()
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        indices = np.ascontiguousarray(X.indices, np.int32).view(np.uint32)
        return X.indptr.astype(np.uintp), indices, np.ascontiguousarray(numbers(X.data, "X")), X.shape[1]
    x = numbers(X, "X")
    if x.ndim == 1:
        x = x[:, None]
    if x.ndim != 2:
        raise ValueError(f"X must have rows and columns, but its shape is {x.shape}")
    return x if x.flags.forc else np.ascontiguousarray(x)


def rows(X: Any, y: Any, weights: Any = None) -> Rows:
    """Prepares the arguments that every function on data takes."""
    targets = np.ascontiguousarray(numbers(y, "y"), np.float64)
    if targets.ndim > 2:
        raise ValueError(
            f"y must be a vector or have one column for each target, but its shape is {targets.shape}"
        )
    if weights is not None:
        weights = np.ascontiguousarray(numbers(weights, "weights"), np.float64)
        if weights.ndim != 1:
            raise ValueError(f"weights must be a vector, but its shape is {weights.shape}")
    names = [str(name) for name in X.columns] if hasattr(X, "columns") else None
    one_target = targets.ndim == 1
    return Rows(features(X), targets[:, None] if one_target else targets, weights, names, one_target)


def options(intercept: bool, standardize: bool, ridge: float, start: Any = None) -> dict[str, Any]:
    """The core's `Options`. `start` is coefficients, or anything with `.coef` and `.intercept`."""
    if start is not None:
        coef = np.atleast_2d(numbers(getattr(start, "coef", start), "start"))
        offset = np.zeros(len(coef)) + getattr(start, "intercept", 0.0)
        start = {"coef": coef.tolist(), "intercept": offset.tolist()}
    return {
        "intercept": bool(intercept),
        "standardize": bool(standardize),
        "ridge": float(ridge),
        "start": start,
    }
