"""Real runs of a plan."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from . import _display, _native
from ._data import Array, options, rows
from ._files import Path, Table
from ._model import Model, model_fields, whole
from ._plan import Curve, Plan, arrays, plan_values


@dataclass(frozen=True, eq=False)
class Run(Model):
    """The result of `train`. Its weights are those at the last finite point of the curve.

    Attributes:
        curve: The loss on all rows, ridge included, at the same steps as a forecast's.
        status: "diverged" if the run blew up, or ended above its start at a rate past the limit.
        steps: The steps taken: fewer than planned if the run was stopped for blowing up.
        max_lr: The largest stable rate, if an SGD run diverged.
        message: The outcome in words.
    """

    curve: Curve
    status: Literal["finished", "diverged"]
    steps: int
    max_lr: float | None
    message: str

    def save(self, path: Path, columns: Table | Sequence[str] | None = None) -> None:
        """`Model.save`, unless the run diverged."""
        if self.status == "diverged":
            raise ValueError(f"there is no model to save, as the run {self.message}")
        super().save(path, columns)

    def predict(self, X: Any) -> Array:
        """`Model.predict`, with a warning if the run diverged."""
        if self.status == "diverged":
            warnings.warn(f"these predictions are of no use, as the run {self.message}", RuntimeWarning, 2)
        return super().predict(X)

    def __str__(self) -> str:
        return self.message

    def _repr_html_(self) -> str:
        return _display.model("run", self)


@dataclass(frozen=True, eq=False)
class Verified(Curve):
    """The result of `verify`: the mean curve of several runs, and a band for their spread.

    Attributes:
        low: The k-th smallest loss among the runs, at each step.
        high: The k-th largest.
        share: The chance that one more run lies in the band at a given step.
        runs: The number of runs.
        diverged: How many of them diverged.
    """

    low: Array
    high: Array
    share: float
    runs: int
    diverged: int

    def _repr_html_(self) -> str:
        return _display.result("verified", self)


def train(
    X: Any,
    y: Any,
    plan: Plan,
    seed: int = 0,
    intercept: bool = True,
    standardize: bool = False,
    ridge: float = 0.0,
    weights: Any = None,
    start: Any = None,
    optimizer: str = "sgd",
    curve: bool = True,
) -> Run:
    """Runs `plan` on ½ mean (x·w − y)² + ½ ridge ‖w‖².

    Args:
        X: The rows: an array, a data frame or a SciPy sparse matrix.
        y: A vector, one column for each target, or the name of a column of the frame X.
        plan: The rate, batch size, length and the rest.
        seed: Decides the order of the rows.
        intercept: Add a column of ones, which is not penalised.
        standardize: Train on standardised columns. The rate and the ridge apply to those.
        ridge: The strength of the L2 penalty.
        weights: A weight of 3 acts as three copies of its row.
        start: Coefficients, or an earlier result, to start from in place of zeros.
        optimizer: "sgd", "adagrad:EPS", "adadelta:RHO:EPS:STEP_EPS", "adam:BETA1:BETA2:EPS" (the numbers
            are optional), or a matrix step size: "diagonal" or "newton".
        curve: Measure the loss along the way. Without that, which is faster, only the two ends are measured.
    """
    data = rows(X, y, weights)
    settings = {"seed": whole(seed, "seed"), "optimizer": optimizer, "curve": bool(curve)}
    run = _native.train(data, options(intercept, standardize, ridge, start), plan_values(plan), settings)
    run["curve"] = Curve(**arrays(run["curve"]))
    return Run(**model_fields(run, data.one_target), columns=data.names)


def verify(
    X: Any,
    y: Any,
    plan: Plan,
    runs: int = 9,
    seed: int = 0,
    intercept: bool = True,
    standardize: bool = False,
    ridge: float = 0.0,
    weights: Any = None,
    start: Any = None,
) -> Verified:
    """Runs `plan` with the seeds `seed`, `seed + 1`, …, on all threads. The arguments are `train`'s."""
    problem = rows(X, y, weights), options(intercept, standardize, ridge, start)
    result = _native.verify(*problem, plan_values(plan), whole(runs, "runs"), whole(seed, "seed"))
    return Verified(**arrays(result))
