"""Users' arrays, frames and sparse matrices in the form that the Rust core borrows."""

from __future__ import annotations

from collections.abc import Sequence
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
    # The columns' names, if they can be found again by them.
    names: tuple[str, ...] | None


def _column(values: Any, name: str) -> NDArray[Any]:
    """One column of a pandas or Polars frame, with NaN for each missing value."""
    kind = str(values.dtype).lower()
    if kind.startswith(("str", "large_str", "cat", "enum", "dict")) or (
        kind == "object" and any(isinstance(value, str) for value in values)
    ):
        raise ValueError(
            f"{name} holds text or categories; make it one-hot with pandas.get_dummies or Polars' "
            "to_dummies, drop it, or read its file with stepsize.read"
        )
    array = np.asarray(values)
    if array.dtype == object and hasattr(values, "isna"):
        array = np.where(values.isna(), np.nan, array)
    return numbers(array, name)


def _frame(frame: Any, name: str) -> NDArray[Any]:
    """A pandas or Polars frame; without a copy, if pandas holds it as one block of floats."""
    plain = all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in frame.dtypes)
    if plain or len(frame.columns) == 0:
        return numbers(np.asarray(frame), name)
    series = (
        frame.iter_columns() if hasattr(type(frame), "iter_columns") else (item[1] for item in frame.items())
    )
    return np.stack([_column(column, f"column {column.name!r} of {name}") for column in series]).T


def numbers(values: Any, name: str) -> NDArray[Any]:
    """`values` as float32 if they are that already, and as float64 otherwise.

    A masked or missing value becomes NaN, which the core refuses by its row and column.
    """
    library = type(values).__module__.partition(".")[0]
    if library in ("pandas", "polars") and hasattr(type(values), "dtype"):
        return _column(values, name)
    if library in ("pandas", "polars") and hasattr(values, "shape"):
        return _frame(values, name)
    try:
        array = np.asarray(values.toarray() if hasattr(type(values), "toarray") else values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        array = np.require(array, np.float32 if array.dtype.type is np.float32 else np.float64, "A")
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from None
    masked = isinstance(values, np.ma.MaskedArray) and values.mask.any()
    return np.where(values.mask, np.nan, array) if masked else array


def _sparse(X: Any) -> Csr:
    """The parts of any SciPy sparse matrix, whose own are left as they are."""
    if X.ndim != 2 or X.shape[1] >= 2**31:
        raise ValueError(f"a sparse X must have rows and fewer than 2^31 columns, but its shape is {X.shape}")
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    indices = np.ascontiguousarray(X.indices, np.int32).view(np.uint32)
    return X.indptr.astype(np.uintp), indices, np.ascontiguousarray(numbers(X.data, "X")), X.shape[1]


def features(X: Any) -> NDArray[Any] | Csr:
    """A dense contiguous matrix, or the parts of a CSR one."""
    if hasattr(type(X), "tocsr"):
        return _sparse(X)
    x = numbers(X, "X")
    if x.ndim == 1:
        x = x[:, None]
    if x.ndim != 2:
        raise ValueError(f"X must have rows and columns, but its shape is {x.shape}")
    return x if x.flags.forc else np.ascontiguousarray(x)


def _labels(X: Any) -> list[Any] | None:
    labels = getattr(X, "column_names" if hasattr(type(X), "column_names") else "columns", None)
    return None if labels is None else list(labels)


def names_of(labels: list[Any] | None) -> tuple[str, ...] | None:
    """The labels, if they are all text and all different. Others, such as numbers, are only places."""
    if labels and all(isinstance(label, str) for label in labels) and len(set(labels)) == len(labels):
        return tuple(labels)
    return None


def select(X: Any, names: Sequence[str]) -> Any:
    """A frame's columns of these names, in this order. Without any of them, X is taken as it lies."""
    labels = _labels(X) or []
    present = set(labels)
    if labels == list(names) or (names and present.isdisjoint(names)):
        return X
    if missing := [name for name in names if name not in present]:
        raise ValueError(f"X has no column {missing[0]!r}")
    return X.select(list(names)) if hasattr(type(X), "select") else X[list(names)]


def rows(X: Any, y: Any, weights: Any = None) -> Rows:
    """Prepares the arguments that every function on data takes."""
    if isinstance(y, str):
        if y not in (labels := _labels(X) or []):
            raise ValueError(f"y is the name {y!r}, but X is not a frame with such a column")
        X, y = select(X, [label for label in labels if label != y]), X[y]
    targets = np.asarray(numbers(y, "y"), np.float64, order="C")
    if targets.ndim not in (1, 2):
        raise ValueError(
            f"y must be a vector or have one column for each target, but its shape is {targets.shape}"
        )
    if weights is not None:
        weights = np.ascontiguousarray(numbers(weights, "weights"), np.float64)
        if weights.ndim != 1:
            raise ValueError(f"weights must be a vector, but its shape is {weights.shape}")
    found, one_target = _labels(X), targets.ndim == 1
    columns = None if found is None else [str(label) for label in found]
    return Rows(
        features(X),
        targets[:, None] if one_target else targets,
        weights,
        columns,
        one_target,
        names_of(found),
    )


def options(intercept: bool, standardize: bool, ridge: float, start: Any = None) -> dict[str, Any]:
    """The core's `Options`. `start` is coefficients, or anything with `.coef` and `.intercept`."""
    for name, flag in {"intercept": intercept, "standardize": standardize}.items():
        if flag not in (True, False, None):
            raise ValueError(f"{name} is {flag!r}; it must be True or False")
    if isinstance(ridge, bool):
        raise ValueError(f"ridge is {ridge}; it must be a number")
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
