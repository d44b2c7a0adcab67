"""The least loss, with nothing to tune."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from . import _display, _labels, _native
from ._data import options, rows
from ._model import Model, fitted_fields, whole


class KaczmarzRates(NamedTuple):
    """How fast Kaczmarz should converge, and how fast it did.

    Attributes:
        demmel: ‖A‖_F / σ_min of the system that was solved, unless that is too large to decompose.
        bound: 1 − 1 / demmel², Strohmer and Vershynin's factor on the squared error for each row.
        observed: The factor by which each row shrank the squared gradient or the ridge form's duality gap.
    """

    demmel: float | None
    bound: float | None
    observed: float


@dataclass(frozen=True, eq=False)
class Solution(Model):
    """The result of `solve`.

    Attributes:
        status: "converged" only if `tol` was met; "separable" if no minimum exists, for want of a ridge.
        method: The method that gave the answer.
        loss: The loss, ridge included, summed over the targets.
        excess: A bound on what `tol` limits.
        passes: The passes over the rows.
        rank: The number of independent columns, where the method finds it.
        rates: Kaczmarz's rates, if that was the method.
        message: The outcome in words, with what to do if it fell short.
        ridge: The ridge, as given or chosen.
    """

    status: Literal["converged", "stalled", "out-of-budget", "separable"]
    method: Literal["direct", "krylov", "kaczmarz", "svrg", "lbfgs"]
    loss: float
    excess: float
    passes: int
    rank: int | None
    rates: KaczmarzRates | None
    message: str
    ridge: float = 0.0

    def __str__(self) -> str:
        return f"{self.message}; the loss is {self.loss:.6g}"

    def _repr_html_(self) -> str:
        return _display.model("solution", self)


def solution(fields: dict[str, Any], loss: str = "squared", labels: _labels.Labels | None = None) -> Solution:
    """The core's `Solution`, with the fields of a `Model`, as Python's."""
    fields["loss_name"], fields["classes"] = loss, _labels.classes(fields["classes"], labels)
    fields["rates"] = fields["rates"] and KaczmarzRates(**fields["rates"])
    return Solution(**fields)


def solve_settings(
    tol: float, method: str, max_passes: int | None = None, block: int = 1, seed: int = 0
) -> dict[str, Any]:
    """The core's `SolveSettings`."""
    counts = {"block": block, "seed": seed} | ({} if max_passes is None else {"max_passes": max_passes})
    return {"tol": float(tol), "method": method} | {
        name: whole(count, name) for name, count in counts.items()
    }


def split_ridge(ridge: float | str) -> tuple[float, dict[str, bool]]:
    """The ridge of the options, and the setting that has it chosen."""
    if isinstance(ridge, str) and ridge != "auto":
        raise ValueError(f'ridge is {ridge!r}; it must be a number or "auto"')
    return (0.0, {"chooses_ridge": True}) if isinstance(ridge, str) else (ridge, {})


def solve(
    X: Any,
    y: Any = None,
    ridge: float | str = 0.0,
    tol: float = 1e-8,
    method: str = "auto",
    intercept: bool = True,
    standardize: bool = False,
    weights: Any = None,
    max_passes: int | None = None,
    block: int = 1,
    seed: int = 0,
    *,
    loss: str | None = None,
) -> Solution:
    """Minimises the mean loss of the rows plus ½ ridge ‖w‖².

    Of several minimisers of least squares it returns the one of least norm.

    Args:
        X: The rows: an array, a data frame, a SciPy sparse matrix, or the `Table` from `read`.
        y: A vector, one column for each target, or the name of a column of the frame X.
        ridge: The strength of the L2 penalty, or "auto" to choose it by the loss on rows that are left out.
        tol: The most that (L − L*) / (L₀ − L*) may be, where L₀ is the loss of the best constant.
        method: "auto" or "lbfgs"; for least squares also "direct", "krylov", "kaczmarz" or "svrg".
        intercept: Add a column of ones, which is not penalised.
        standardize: Measure the ridge and the norm on standardised columns.
        weights: A weight of 3 acts as three copies of its row.
        max_passes: The most passes over the rows that an iterative method may take; 20,000 by default.
        block: The rows in each step of "svrg", and of "kaczmarz" outside its ridge form.
        seed: Decides the rows that are drawn.
        loss: "squared", "logistic", "softmax", "poisson" or "huber:DELTA". A target of text is classified.
    """
    data, settings = rows(X, y, weights), solve_settings(tol, method, max_passes, block, seed)
    ridge, choice = split_ridge(ridge)
    model = options(intercept, standardize, ridge, None, data, loss)
    return solution(
        fitted_fields(_native.solve(data, model, settings | choice), data), model["loss"], data.labels
    )
