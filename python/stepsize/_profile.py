"""Data or a spectrum, boiled down to what forecasts need."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from inspect import signature
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from . import _display, _native
from ._advice import Advice, BatchRow, BatchTable, Forecast, Reach, Transfer, advice_of, reach_of
from ._arrays import Array, numbers
from ._data import Rows
from ._files import Path, named_encoding
from ._plan import Plan, arrays, plain, plan_values
from ._problem import Problem, problem

if TYPE_CHECKING:
    from ._logs import FittedProfile

T = TypeVar("T")

# How the programs to paste read a frame, without weights and with them.
READ_ARGUMENTS = ("X, y", "X, y, weights=weights")


def _list(values: Any, name: str) -> list[float]:
    array = numbers(values, name)
    if array.ndim != 1:
        raise ValueError(f"{name} must be a vector, but its shape is {array.shape}")
    return list(array.tolist())


def _dimension(dim: float) -> int:
    if not (1 <= dim <= 1e12 and dim == int(dim)):
        raise ValueError(f"dim is {dim}; it must be a whole number from 1 to 10^12")
    return int(dim)


class Profile:
    """All that forecasts and advice need to know of a problem. It holds none of the rows.

    One that `profile` made also refers to the user's arrays, until it is saved or pickled. While those are
    unchanged, it measures what the theory does not cover, and looks farther into wide data for a long run.

    Attributes:
        method: How it was made: "eigen", "lanczos", "gaussian" or, from logs, "fitted".
        rows: The number of rows of positive weight; None for a spectrum.
        dimension: The number of weights for each target, the intercept included.
        trace: tr H, where H is the Hessian of the loss.
        top_eigenvalue: λ₁.
        r: The effective rank tr H / λ₁.
        R: The effective rank (tr H)² / tr H².
        best_loss: The least loss on the training rows; an upper bound on it if `best_loss_is_bound`.
        spectrum: Eigenvalues, largest first, beside how many each stands for.
        columns: The names of the columns, if the data had any.
    """

    def __init__(
        self,
        core: _native.Profile,
        given: Problem | None = None,
        read_arguments: str | None = None,
        findings: bool = True,
    ) -> None:
        summary = core.summary()
        self._core, self._given, self._read_arguments = core, given, read_arguments
        self._findings, self._fingerprint = findings, given and given.fingerprint()
        self.columns = core.columns()
        self.method: str = summary["method"]
        self.rows: int | None = summary["rows"]
        self.dimension: int = summary["dimension"]
        self.targets: int = summary["targets"]
        self.trace: float = summary["trace"]
        self.top_eigenvalue: float = summary["top_eigenvalue"]
        self.r: float = summary["r"]
        self.R: float = summary["R"]
        self.initial_loss: float = summary["initial_loss"]
        self.best_loss: float = summary["best_loss"]
        self.best_loss_is_bound = core.best_loss_is_bound()
        self.spectrum: Array = np.array(summary["spectrum"])

    def __repr__(self) -> str:
        relation = "<=" if self.best_loss_is_bound else "="
        return (
            f"Profile(method={self.method!r}, rows={self.rows}, dimension={self.dimension}, "
            f"r={self.r:.4g}, R={self.R:.4g}, best_loss{relation}{self.best_loss:.6g})"
        )

    def _repr_html_(self) -> str:
        return _display.profile(self)

    def __getstate__(self) -> dict[str, Any]:
        return {"version": 2, "core": self._core.to_bytes(), "read_arguments": self._read_arguments}

    def __setstate__(self, state: dict[str, Any] | tuple[bytes, list[str] | None]) -> None:
        if isinstance(state, dict):
            core = _native.Profile.from_bytes(state["core"], state["version"])
            Profile.__init__(self, core, None, state["read_arguments"])
        else:  # Version 1 kept the names apart.
            core = _native.Profile.from_bytes(b'{"profile": %b, "lines": {}, "is_text": false}' % state[0], 1)
            Profile.__init__(self, core.named(named_encoding(state[1]) if state[1] else None, None))

    def save(self, path: Path) -> None:
        """Writes the profile to a versioned file, atomically. The command takes it in place of the data."""
        _native.save_profile(self._core, path)

    @classmethod
    def load(cls, path: Path) -> Profile:
        """The profile that `save` or `stepsize profile --save` wrote."""
        from ._logs import FittedProfile

        fitted = _native.Fitted.load(path)
        return FittedProfile(fitted) if fitted else Profile(_native.load_profile(path))

    @staticmethod
    def from_logs(
        logs: Any,
        plan: Plan | None = None,
        *,
        step_column: str | None = None,
        lr_column: str | None = None,
        loss_column: str | None = None,
        **logged: Any,
    ) -> FittedProfile:
        """Fits a loss curve to the logs of earlier runs of one model on one data set.

        Args:
            logs: A file, a folder or a data frame; a list of them; or a dict of them by name.
            plan: The plan of the logged runs. It gives the rates of a log that has none, and lets later plans
                repeat its batch size, weight decay and the like.
            step_column: The name of the steps, if it is not a usual one; and so for the rates and the losses.
            logged: Parts of that plan, such as `lr`, `schedule`, `warmup` or `batch`.
        """
        from ._logs import fit

        return fit(
            logs,
            plan,
            {"step_column": step_column, "lr_column": lr_column, "loss_column": loss_column},
            logged,
        )

    def _rows(self) -> Problem | None:
        """The rows that were profiled, if they are at hand."""
        return self._given if self._given and self._given.fingerprint() == self._fingerprint else None

    def _ask(self, question: Callable[[_native.Profile], T]) -> T:
        """Answers a question, first looking farther into wide data if the run is long."""
        while True:
            try:
                return question(self._core)
            except _native.HorizonError as error:
                if self._given is None:
                    raise
                core = _named(self._given, {"horizon": error.epochs, "findings": self._findings}, None)
            if not np.isclose(core.summary()["initial_loss"], self.initial_loss, atol=0) or not np.isclose(
                core.summary()["trace"], self.trace, 1e-2, 0
            ):
                raise ValueError("the data has changed since it was profiled; profile it again")
            Profile.__init__(self, core, self._given, self._read_arguments, self._findings)

    @classmethod
    def from_spectrum(cls, eigenvalues: Any, error: Any = None, noise: float = 0.0) -> Profile:
        """Gaussian rows with these eigenvalues.

        `error` is each mode's expected squared start error (1 by default), and `noise` is the
        variance of the label noise.
        """
        values = _list(eigenvalues, "eigenvalues")
        if error is not None:
            error = _list(error if np.ndim(error) else [error] * len(values), "error")
        return cls(_native.Profile.from_spectrum(values, error, noise))

    @classmethod
    def power_law(
        cls, dim: float, exponent: float, noise: float = 0.0, error_exponent: float = 0.0
    ) -> Profile:
        """Gaussian rows with eigenvalues i ** -exponent and squared start errors i ** -error_exponent."""
        return cls(
            _native.Profile.from_law({"power": float(exponent)}, _dimension(dim), error_exponent, noise)
        )

    @classmethod
    def inverse_log_law(cls, dim: float, noise: float = 0.0, error_exponent: float = 0.0) -> Profile:
        """The same with eigenvalues 1 / (i log i), from i = 2."""
        return cls(_native.Profile.from_law("inverse-log", _dimension(dim), error_exponent, noise))

    @classmethod
    def gaussian_with_mean(cls, eigenvalues: Any, mean: Any, noise: float = 0.0) -> Profile:
        """Gaussian rows with a `mean`, a diagonal covariance, and an isotropic start error."""
        return cls(_native.Profile.with_mean(_list(eigenvalues, "eigenvalues"), _list(mean, "mean"), noise))

    def max_lr(
        self, batch: int = 1, momentum: float = 0.0, nesterov: bool = False, sampling: str = "iid"
    ) -> float:
        """The largest constant rate that is stable in mean square."""
        plan = Plan(1.0, batch, 1, momentum=momentum, nesterov=nesterov, sampling=sampling)
        return self._core.limit(plan.to_dict())

    def forecast(self, plan: Plan) -> Forecast:
        """The expected course of a plan: by theory where that holds, and else measured if it can be."""
        values, given = plan_values(plan), self._given

        def answer(core: _native.Profile) -> dict[str, Any]:
            is_plain = plan.optimizer == "sgd" and not plan.weight_decay and plan.clip is None
            if given is None or is_plain and given.validation is None:
                theory = core.forecast(values)
                if not theory["rough"]:
                    return theory
            return core.forecast_on(rows, values) if (rows := self._rows()) else core.forecast(values)

        return Forecast(**arrays(self._ask(answer)))

    def noise_ball(self, lr: float, batch: int = 1, sampling: str = "iid", **rest: Any) -> float:
        """The excess loss at which a constant rate settles; infinite past the limit."""
        return self._core.noise_ball(Plan(lr, batch, 1, sampling=sampling, **rest).to_dict())

    def best_lr(
        self, steps: int | None = None, batch: int = 1, objective: str = "loss", **rest: Any
    ) -> float:
        """The rate that minimises the final "loss" or "error-norm". `rest` is the rest of a `Plan`."""
        return self._ask(lambda core: core.best_lr(Plan(1.0, batch, steps, **rest).to_dict(), objective))

    def advise(
        self,
        epochs: float | None = None,
        batch: int | None = None,
        schedule: str | Sequence[float] | None = None,
        *,
        steps: int | None = None,
        momentum: float | str | None = None,
        averaging: str | None = None,
        sampling: str | None = None,
        warmup: int | None = None,
        nesterov: bool | None = None,
        optimizer: str | None = None,
        weight_decay: float | str | None = None,
        clip: float | None = None,
        objective: str | None = None,
        slack: float | None = None,
        free_form: bool | None = None,
    ) -> Advice:
        """The best plan for a budget in `epochs` (10 by default) or `steps`. It keeps what is given.

        With both `batch` and `schedule` given only the rate is chosen, unless `momentum` or
        `averaging` is "auto". Any loss or optimiser but SGD on least squares is raced: the rate is chosen,
        and whatever else is "auto".

        Args:
            optimizer: As in `Plan`.
            weight_decay: Decoupled weight decay, or "auto".
            objective: "loss" or "error-norm", on the training rows. By default the choice goes by the
                held-out loss, where rows are held out or few for the columns, and else by the training loss.
            slack: The share of the lowest loss that may be given up for a larger batch (with a budget
                in steps, a smaller one) and for a simpler plan; 0.005 by default.
            free_form: Whether to go on from the best named schedule to one of any shape.
        """
        request = plain({name: value for name, value in locals().items() if name not in ("self", "request")})
        given = self._rows()
        return advice_of(
            self._ask(lambda core: _native.advise(core, given, request, None, self._read_arguments)), given
        )

    def steps_to_reach(self, loss: float, batch: int = 1, lr: float | None = None, **rest: Any) -> Reach:
        """How long until `loss`, at the rate `lr` or else the best. `rest` is the rest of a `Plan`."""
        plan = Plan(1.0 if lr is None else lr, batch, 10**12, **rest)
        return reach_of(self._core.steps_to_reach(loss, plan.to_dict(), lr is not None))

    def batch_table(self, loss: float | None = None, **request: Any) -> BatchTable:
        """What each batch size needs to reach `loss`, by default the one that batch 1 reaches on the budget.

        `request` takes the budget, schedule, momentum and sampling as `advise` does.
        """
        table = self._ask(lambda core: core.batch_table(plain(request), loss))
        table["rows"] = [BatchRow(**row) for row in table["rows"]]
        return BatchTable(**table)

    def transfer(self, plan: Plan, batch: int) -> Transfer:
        """Carries a plan that was tuned at one batch size to another."""
        moved = self._ask(lambda core: core.transfer(plan_values(plan), plain({"batch": batch})["batch"]))
        moved.update(plan=Plan(**moved["plan"]), to_match=reach_of(moved["to_match"]))
        return Transfer(**moved)


def _encoding(data: Rows) -> dict[str, Any] | None:
    """What names the columns as the user knows them."""
    encoding = data.encoding or (None if data.columns is None else named_encoding(data.columns))
    if data.used is None:
        return encoding
    numbered = encoding["numbered"] if encoding else {"columns": data.width, "first": 0}
    return {"numbered": numbered | {"used": data.used.tolist()}}


def _named(given: Problem, settings: dict[str, Any], request: Any) -> _native.Profile:
    """The profile of a problem, which names rows and columns as the user knows them."""
    table = given.rows.table
    reading = None if table is None else (table.account, table._lines)
    return _native.Profile.from_rows(given, settings, request).named(_encoding(given.rows), reading)


def _read_arguments(data: Rows) -> str | None:
    return READ_ARGUMENTS[data.weights is not None] if data.is_read else None


def profile(
    X: Any,
    y: Any = None,
    intercept: bool = True,
    standardize: bool = False,
    ridge: float = 0.0,
    weights: Any = None,
    *,
    start: Any = None,
    horizon: float | None = None,
    findings: bool = True,
    loss: str | None = None,
    validation: Any = None,
) -> Profile:
    """Profiles the problem of fitting `y` by `X`, without copying a contiguous float `X`.

    Args:
        X: The rows: an array, a data frame, a SciPy sparse matrix, or the `Table` from `read`.
        y: A vector, one column for each target, or the name of a column of the frame X.
        intercept: Whether to add a column of ones, which is not penalised.
        standardize: Whether training sees columns of unit deviation, centred if there is an intercept.
        ridge: The loss is ½ mean (x·w − y)² + ½ ridge ‖w‖².
        weights: A weight of 3 acts as three copies of its row.
        start: Where training starts: coefficients, or anything with `.coef` and `.intercept`.
        horizon: For data of over 1,024 columns, the epochs to prepare for; 10 by default.
        findings: Whether to profile the mended data too, so that findings can give their gain.
        loss: A profile is for "squared" alone.
        validation: Rows to hold out, as in `train`. Forecasts and advice are then measured.
    """
    model: dict[str, Any] = {"loss": loss, "intercept": intercept, "standardize": standardize, "ridge": ridge}
    given = problem(X, y, weights=weights, start=start, validation=validation, **model)
    core = _named(given, plain({"horizon": horizon, "findings": findings}), None)
    return Profile(core, given, _read_arguments(given.rows), bool(findings))


def advise(
    X: Any,
    y: Any = None,
    intercept: bool = True,
    standardize: bool = False,
    ridge: float = 0.0,
    weights: Any = None,
    *,
    start: Any = None,
    loss: str | None = None,
    validation: Any = None,
    **request: Any,
) -> Advice:
    """The best plan for these rows, for any loss and optimiser.

    Plain SGD on least squares is forecast from a profile. All else is raced, and `advice.run` is the winner.
    The arguments up to `validation` are those of `train`.

    Args:
        request: The budget in `epochs` (10 by default) or `steps`, and whatever is already decided, such
            as `optimizer`, `batch` or `schedule`. `Profile.advise` lists them all.
    """
    signature(Profile.advise).bind(None, **request)
    model: dict[str, Any] = {"loss": loss, "intercept": intercept, "standardize": standardize, "ridge": ridge}
    given = problem(X, y, weights=weights, start=start, validation=validation, **model)
    request, arguments = plain(request), _read_arguments(given.rows)
    if _native.suits_theory(request, given.options["loss"]):
        return Profile(_named(given, {}, request), given, arguments).advise(**request)
    return advice_of(_native.advise(None, given, request, _encoding(given.rows), arguments), given)
