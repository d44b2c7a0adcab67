"""Data files, read as the command reads them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from . import _native
from ._data import Array

Path = str | os.PathLike[str]
Names = str | int | Sequence[str | int]


@dataclass(frozen=True, eq=False)
class Table:
    """The result of `read`. It prints as an account of what was read and what was left out.

    Attributes:
        X: An array, or a SciPy CSR array if the file is sparse or has very many categories.
        y: A vector, or one column for each target.
        weights: The row weights, if a column of them was named.
        columns: The name of each column of X.
        account: The account as plain values.
        encoding: How the file's columns became those of X, for `Model.save`.
    """

    X: Any
    y: Array
    weights: Array | None
    columns: list[str]
    account: dict[str, Any]
    encoding: dict[str, Any]
    _summary: str

    def __repr__(self) -> str:
        return self._summary


def _listed(names: Names) -> list[str]:
    return [str(names)] if isinstance(names, str | int) else [str(name) for name in names]


def read(
    path: Path,
    target: Names = (),
    *,
    targets_from: Path | None = None,
    weights: str | None = None,
    columns: Names = (),
    drop: Names = (),
    categorical: Names = (),
    missing: str = "drop",
    na: Names = (),
    memory: int | None = None,
    **layout: Any,
) -> Table:
    """Reads CSV, TSV, Parquet, .npy, .npz, LIBSVM or Matrix Market, with text made one-hot.

    The arguments are the command's options. `layout` takes `format`, `delimiter`, `decimal`, `header`
    and `data_from`, each of which is worked out from the file unless given.
    """
    lists = {"target": target, "columns": columns, "drop": drop, "categorical": categorical}
    options = {name: _listed(names) for name, names in lists.items()} | {
        "targets_from": targets_from and os.fspath(targets_from),
        "weights": weights,
        "missing": missing,
        "memory": memory,
        "text": layout | {"na": _listed(na)},
    }
    parts = _native.read_file(path, options)
    account = parts["account"]
    shape = account["rows"], account["columns"]
    if len(parts["starts"]):
        from scipy.sparse import csr_array

        X = csr_array((parts["values"], parts["indices"], parts["starts"]), shape)
    else:
        X = parts["values"].reshape(shape)
    y = parts["y"] if len(account["targets"]) == 1 else parts["y"].reshape(shape[0], -1)
    row_weights = None if weights is None else parts["weights"]
    return Table(X, y, row_weights, parts["columns"], account, parts["encoding"], parts["summary"])


def named_encoding(columns: Sequence[str]) -> dict[str, Any]:
    """The encoding of columns of numbers with these names."""
    return {"named": [{"kind": "number", "name": str(name), "fill": None} for name in columns]}


def model_content(coef: Array, intercept: Array, columns: Table | Sequence[str] | None) -> dict[str, Any]:
    """A model as its file holds it."""
    targets = ["y"] if len(coef) == 1 else [f"y{j + 1}" for j in range(len(coef))]
    encoding: dict[str, Any] = {"numbered": {"columns": coef.shape[1], "first": 1}}
    if isinstance(columns, Table):
        encoding, targets = columns.encoding, columns.account["targets"]
    elif columns is not None:
        encoding = named_encoding(columns)
    return {"encoding": encoding, "targets": targets, "coef": coef.tolist(), "intercept": intercept.tolist()}
