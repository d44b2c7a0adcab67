"""Users' numbers, dense or sparse, in the form that the Rust core borrows."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native

Array = NDArray[np.float64]
Csr = tuple[NDArray[np.uintp], NDArray[np.uint32], NDArray[Any], int]

# Past this many columns, the cost of sparse data follows those in use.
MANY_COLUMNS = 1_000_000


def library(values: Any) -> str:
    """The package that an object's type comes from."""
    return type(values).__module__.partition(".")[0]


def holds_text(values: Any) -> bool:
    """Whether an array, or a pandas or Polars series, holds text or categories."""
    kind = str(values.dtype).lower()
    return kind.startswith(("str", "large_str", "cat", "enum", "dict", "<u")) or (
        kind == "object" and any(isinstance(value, str) for value in np.ravel(values))
    )


def _series(values: Any, name: str) -> NDArray[Any]:
    """A pandas or Polars series, with NaN for each missing value."""
    if holds_text(values):
        raise ValueError(f"{name} holds text or categories, where numbers are needed")
    array = np.asarray(values)
    if array.dtype == object and hasattr(values, "isna"):
        array = np.where(values.isna(), np.nan, array)
    return numbers(array, name)


def _frame(frame: Any, name: str) -> NDArray[Any]:
    """A pandas or Polars frame; without a copy, if pandas holds it as one block of floats."""
    plain = all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in frame.dtypes)
    if plain or len(frame.columns) == 0:
        return numbers(np.asarray(frame), name)
    series = frame.iter_columns() if library(frame) == "polars" else (item[1] for item in frame.items())
    return np.stack([_series(column, f"column {column.name!r} of {name}") for column in series]).T


def numbers(values: Any, name: str) -> NDArray[Any]:
    """`values` as float32 if they are that already, and as float64 otherwise.

    A masked or missing value becomes NaN, which the core refuses by its row and column.
    """
    if library(values) in ("pandas", "polars") and hasattr(type(values), "dtype"):
        return _series(values, name)
    if library(values) in ("pandas", "polars") and hasattr(values, "shape"):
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
    parts = _parts(X)
    # Only repeated entries need a sorted copy. A vectoriser's rows are out of order, and have none.
    if X.has_canonical_format or X.shape[1] <= MANY_COLUMNS and _native.is_matrix(parts):
        return parts
    X = X.copy()
    X.sum_duplicates()
    return _parts(X)


def _parts(X: Any) -> Csr:
    # The core checks the indices once and then trusts them, so no other thread may reach them: a copy.
    indices = X.indices.astype(np.uint32)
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


def without_empty_columns(x: Csr, kept: Any = ()) -> tuple[Csr, NDArray[np.uint32] | None]:
    """A matrix of very many columns, cut to those that hold a value or are to be `kept`; and their places."""
    starts, indices, values, columns = x
    if columns <= MANY_COLUMNS or not 0 < len(indices) < columns // 2 or indices.max() >= columns:
        return x, None
    used = np.union1d(indices, np.asarray(kept, np.uint32))
    return (starts, np.searchsorted(used, indices).astype(np.uint32), values, len(used)), used
