"""The X, y, weights and options that every function on data takes."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _frames, _labels, _native
from ._arrays import Array, Csr, features, numbers, without_empty_columns
from ._files import Table, is_path, read
from ._frames import are_names
from ._labels import Labels


@dataclass(frozen=True)
class Rows:
    """Checked data. `x` shares the user's memory whenever it is contiguous float32 or float64.

    Attributes:
        columns: The names of the columns of `x`, if they have any.
        encoding: How a table's columns become those, if they can be found again by name or number.
        table: The reading that the rows come from, if they went through the encoder.
        used: Where the columns of `x` lie among the `width` of a sparse matrix, if the empty ones are gone.
        is_read: Whether a program must pass the X and y as given to `read`, to get these rows.
        labels: The labels of a target of text or categories. `y` then holds places among them.
    """

    x: NDArray[Any] | Csr
    y: Array
    weights: Array | None
    one_target: bool
    columns: Sequence[str] | None = None
    encoding: dict[str, Any] | None = None
    targets: list[str] | None = None
    table: Table | None = None
    used: NDArray[np.uint32] | None = None
    width: int = 0
    is_read: bool = False
    labels: Labels | None = None


def as_given(X: Any, y: Any, weights: Any = None) -> Rows:
    """Numbers, with nothing encoded or left out."""
    targets = np.asarray(numbers(y, "y"), np.float64, order="C")
    if targets.ndim not in (1, 2):
        raise ValueError(
            f"y must be a vector or have one column for each target, but its shape is {targets.shape}"
        )
    if weights is not None:
        weights = np.ascontiguousarray(numbers(weights, "weights"), np.float64)
        if weights.ndim != 1:
            raise ValueError(f"weights must be a vector, but its shape is {weights.shape}")
    return Rows(features(X), targets[:, None] if targets.ndim == 1 else targets, weights, targets.ndim == 1)


def rows(X: Any, y: Any = None, weights: Any = None, start: Any = None) -> Rows:
    """Prepares the data. A frame goes through the encoder, unless that would leave it as it is."""
    if isinstance(X, Table):
        if y is not None or weights is not None and X.weights is not None:
            raise ValueError("a Table brings its own y and weights; give the other arguments by name")
        data = _of_table(X, weights)
    elif is_path(X):
        raise ValueError("X is a path; read it first, with stepsize.read")
    elif y is None:
        raise ValueError("y must be given, unless X is the Table that stepsize.read returns")
    else:
        given = X, y, weights
        X, y, weights = _frames.computed(*given)
        name = getattr(y, "name", None)
        y, labels = (y, None) if names_columns(y, X) else _labels.split(y)
        data = _of_arrays(X, y, weights) if _frames.labels(X) is None else _of_frame(X, y, weights)
        if labels is not None:
            data = replace(data, labels=labels, targets=[name] if name and isinstance(name, str) else None)
        data = replace(data, is_read=data.is_read or X is not given[0] and data.columns is not None)
    if not isinstance(data.x, tuple) or "named" in (data.encoding or {}):
        return data
    x, used = without_empty_columns(data.x, () if start is None else np.nonzero(_coef(start))[1])
    return replace(data, x=x, used=used, width=data.x[3])


def names_columns(y: Any, X: Any) -> bool:
    """Whether `y` names columns of `X`. A list of as many words as there are rows is labels."""
    if not isinstance(y, list | tuple) or not are_names(y):
        return are_names(y)
    columns = _frames.labels(X)
    return columns is not None and (len(y) != len(X) or set(y) <= set(columns))


def _of_arrays(X: Any, y: Any, weights: Any) -> Rows:
    if isinstance(y, str):
        raise ValueError(f"y is the name {y!r}, but X is not a frame with such a column")
    return as_given(X, y, weights)


def _of_table(table: Table, weights: Any = None) -> Rows:
    data = as_given(table.X, table.y, table.weights if weights is None else weights)
    columns = table.columns if "named" in table.encoding else None
    targets = table.account["targets"]
    return replace(
        data, columns=columns, encoding=table.encoding, targets=targets, table=table, labels=table.labels
    )


def _of_frame(X: Any, y: Any, weights: Any) -> Rows:
    labels = _frames.labels(X) or []
    has_values = not are_names(y) and not isinstance(weights, str)
    if has_values and _frames.holds_only_numbers(X):
        data, names = as_given(X, y, weights), [str(label) for label in labels]
        if encoding := _native.plain_encoding(names, data):
            # Labels that are not text, or that repeat, are only places.
            is_named = all(isinstance(label, str) for label in labels) and len(set(labels)) == len(labels)
            name = getattr(y, "name", None)
            targets = [name] if name and isinstance(name, str) else None
            return replace(data, columns=names, encoding=encoding if is_named else None, targets=targets)
    table = read(X, y, weights=weights)
    if left_out := table.account["left_out"]:
        reasons = ", ".join(f"{column['column']!r} ({column['reason']})" for column in left_out[:5])
        warnings.warn(
            f"{len(left_out)} of the frame's columns left out: {reasons}; stepsize.read has options",
            stacklevel=4,
        )
    one_target = (
        isinstance(y, str | int) or not are_names(y) and _frames.labels(y) is None and np.ndim(y) == 1
    )
    return replace(_of_table(table), one_target=one_target, is_read=True)


def _coef(start: Any) -> NDArray[Any]:
    return np.atleast_2d(numbers(getattr(start, "coef", start), "start"))


def options(
    intercept: bool,
    standardize: bool,
    ridge: float,
    start: Any = None,
    data: Rows | None = None,
    loss: str | None = None,
) -> dict[str, Any]:
    """The core's `Options`. `start` is coefficients, or anything with `.coef` and `.intercept`."""
    for name, flag in {"intercept": intercept, "standardize": standardize}.items():
        if flag not in (True, False, None):
            raise ValueError(f"{name} is {flag!r}; it must be True or False")
    if not isinstance(loss, str | None):
        raise ValueError(f"loss is {loss!r}; it must be a name, such as 'softmax'")
    if isinstance(ridge, bool | str):
        raise ValueError(f"ridge is {ridge!r}; it must be a number, as only solve can choose it")
    if start is not None:
        coef = _coef(start)
        if data is not None and data.used is not None and coef.shape[1] == data.width:
            coef = coef[:, data.used]
        offset = np.zeros(len(coef)) + getattr(start, "intercept", 0.0)
        start = {"coef": coef.tolist(), "intercept": offset.tolist()}
    return {
        "loss": _native.choose_loss(loss, None if data is None or data.labels is None else len(data.labels)),
        "intercept": bool(intercept),
        "standardize": bool(standardize),
        "ridge": float(ridge),
        "start": start,
    }
