"""What training and solving return in common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _native
from ._data import Array, features, select
from ._files import Path, Table, model_content


@dataclass(frozen=True, eq=False)
class Model:
    """A linear model, in the units of the columns as given.

    Attributes:
        coef: Shape (columns,) if y was a vector, and (targets, columns) otherwise.
        intercept: A number if y was a vector, and one for each target otherwise.
        columns: The names of the columns, if X was a frame that had them.
    """

    coef: Array
    intercept: float | Array
    columns: Sequence[str] | None = field(default=None, kw_only=True, repr=False)

    def save(self, path: Path, columns: Table | Sequence[str] | None = None) -> None:
        """Writes the model to a versioned file, atomically, for `stepsize predict`.

        Args:
            path: The file.
            columns: The `Table` that the rows came from, or the names of X's columns; by default those
                of its frame. Without names, a new file's columns are taken in order.
        """
        columns = self.columns if columns is None else columns
        _native.save_model(
            model_content(np.atleast_2d(self.coef), np.atleast_1d(self.intercept), columns), path
        )

    @staticmethod
    def load(path: Path) -> Model:
        """The coefficients that `save` or the command's `--save` wrote."""
        saved, columns = _native.load_model(path)
        fields = model_fields(saved, len(saved["targets"]) == 1)
        return Model(fields["coef"], fields["intercept"], columns=columns)

    def predict(self, X: Any) -> Array:
        """The predictions for the rows of `X`, shaped as y was. A frame's columns are found by name."""
        X = X if self.columns is None else select(X, self.columns)
        coef, intercept = np.atleast_2d(self.coef).tolist(), np.atleast_1d(self.intercept).tolist()
        return _native.predict(features(X), coef, intercept).reshape(-1, *self.coef.shape[:-1])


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
