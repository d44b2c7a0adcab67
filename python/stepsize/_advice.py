"""Forecasts, advice, and the answers to questions about a plan."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from . import _display, _native
from ._arrays import Array
from ._plan import Curve, Plan, arrays
from ._problem import Problem
from ._train import Run, run_of


@dataclass(frozen=True, eq=False)
class Forecast(Curve):
    """The expected course of a plan: `loss` is the best loss, plus `bias`, plus `noise`.

    Those two and `max_lr` are known for plain SGD on least squares, and from some logs. Else they are None.

    Attributes:
        bias: The excess loss that a run without gradient noise would have.
        noise: The excess loss that gradient noise adds.
        error_norm: The expected squared distance from the nearest optimum, where the profile knows it.
        diverges: Whether the run blows up, or ends at a rate past the limit.
        max_lr: The largest stable rate for the plan, the same as in advice.
        rough: Whether the theory of shuffled epochs does not hold, and the rows were not at hand.
        low: From logs, the low end of the interval that should hold 80% of real runs; `high` is the other.
    """

    bias: Array | None = field(repr=False)
    noise: Array | None = field(repr=False)
    error_norm: Array | None = field(repr=False)
    diverges: bool
    max_lr: float | None
    rough: bool = False
    low: Array | None = field(default=None, repr=False)
    high: Array | None = field(default=None, repr=False)

    @property
    def interval(self) -> tuple[float, float] | None:
        """The last `low` and `high`."""
        return None if self.low is None or self.high is None else (float(self.low[-1]), float(self.high[-1]))

    def _repr_html_(self) -> str:
        return _display.result("forecast", self)


class Finding(str):
    """One thing that holds training back, in plain words.

    Attributes:
        kind: "heavy-rows", "scales", "constant-columns", "budget", "other-loss", "separable", "few-rows" or
            "overfit"; from logs, "blow-up", "spike", "overfitting", "too-short", "noise", "continue",
            "untried-rate" or "stop-early".
        details: The rows or columns to blame, and under "gain" the figures before and after the mend.
    """

    kind: str
    details: dict[str, Any]

    @classmethod
    def of(cls, details: dict[str, Any]) -> Finding:
        finding = cls(details.pop("text"))
        finding.kind, finding.details = details.pop("kind"), details
        return finding


@dataclass(frozen=True)
class Snippets:
    """Programs that train a `model` on `X` and `y` (with any `weights` and `start`) and print its `loss`.

    Attributes:
        torch: Runs the plan in PyTorch.
        sklearn: Fits an `SGDRegressor`.
        sklearn_plan: The plan that it runs, as it has no batches, momentum or linear decay.
        sklearn_loss: That plan's forecast final loss.
    """

    torch: str | None
    sklearn: str | None
    sklearn_plan: Plan | None
    sklearn_loss: float | None


@dataclass(frozen=True)
class Standardized:
    """The advice for the same request on standardised columns. `train` standardises for its plan."""

    plan: Plan
    torch_lr: float
    max_lr: float | None
    final_loss: float
    validation_loss: float | None


@dataclass(frozen=True)
class HeldOut:
    """The advised run on rows that it was not trained on.

    Attributes:
        loss: The final loss.
        accuracy: The final accuracy, if the targets are classes.
        gap: That loss less the training loss.
        stop_at: The first step whose loss is within the slack of the run's lowest, if that is before the end.
        stop_loss: The loss at that step, or at the end.
        is_estimate: Whether all this is estimated by cross-validation, as no rows were set aside.
    """

    loss: float
    accuracy: float | None
    gap: float
    stop_at: int | None
    stop_loss: float
    is_estimate: bool


@dataclass(frozen=True)
class Raced:
    """One plan of a measured search, and the mean final losses of its `runs`. A pilot has fewer `steps`."""

    lr: float
    weight_decay: float
    steps: int
    runs: int
    loss: float
    validation_loss: float | None


@dataclass(frozen=True, eq=False)
class Advice:
    """A plan, what to expect of it, and what would make it better.

    The figures from `max_lr` to `best_loss` are known for plain SGD on least squares, and are None otherwise.

    Attributes:
        torch_lr: The rate to type into PyTorch. It differs from the plan's only for SGD with `MSELoss`.
        max_lr: The largest stable rate at the plan's batch size and momentum.
        critical_batch: For this budget, the batch size that needs twice the rows that batch 1 does.
        r: The effective rank tr H / λ₁.
        R: The effective rank (tr H)² / tr H².
        best_loss: The least loss on the training rows; an upper bound on it if `best_loss_is_bound`.
        standardized: The advice for standardised columns, if they gain over 10%.
        held_out: How the plan does on rows that it was not trained on, if any were held out.
        sweep: The plans that were raced, if the advice was measured.
        run: The winner's run with the seed 0, if the advice was measured.
    """

    plan: Plan
    torch_lr: float
    curve: Forecast = field(repr=False)
    max_lr: float | None
    critical_batch: float | None
    r: float | None
    R: float | None
    best_loss: float | None
    best_loss_is_bound: bool
    standardized: Standardized | None
    findings: list[Finding]
    snippets: Snippets | None = field(repr=False)
    held_out: HeldOut | None
    sweep: list[Raced] = field(repr=False)
    run: Run | None = field(repr=False)
    # The advice and its programs as the core gave them.
    _core: tuple[Any, Any] = field(repr=False)

    def __str__(self) -> str:
        def described(plan: Plan, torch_lr: float) -> str:
            return f"{plan}\nfor PyTorch's MSELoss, lr={torch_lr:.4g}" if torch_lr != plan.lr else str(plan)

        lines = [described(self.plan, self.torch_lr)]
        if better := self.standardized:
            held_out = "" if better.validation_loss is None else f" (held out: {better.validation_loss:.6g})"
            end = f"{better.final_loss:.6g}{held_out}"
            first = f"Use standardize=True: this budget then ends at a loss of {end}, with"
            lines = [first, described(better.plan, better.torch_lr), "On the columns as given:", *lines]
        figures = f"final loss {self.curve.final_loss:.6g}"
        if self.best_loss is not None:
            figures += (
                f" (least training loss {'at most ' * self.best_loss_is_bound}{self.best_loss:.6g}), "
                f"largest stable rate {self.max_lr:.4g}, critical batch size {self.critical_batch:.0f}, "
                f"r {self.r:.3g}, R {self.R:.3g}"
            )
        lines += [figures, *_native.remarks(self._core[0])]
        return "\n".join([*lines, *(f"- {finding}" for finding in self.findings)])

    def _repr_html_(self) -> str:
        return _native.html({"advice": (self._core[0], list(map(str, self.findings)), self._core[1])})


def advice_of(answer: tuple[Any, Any], given: Problem | None) -> Advice:
    """What the core's `advise` returns, as Python's."""
    (core, details, programs), run = answer
    fields = {name: value for name, value in core.items() if name not in ("row_by_row", "problem")}
    better, held_out, row_by_row = (
        core["standardized"],
        core["held_out"],
        programs and programs["sklearn_plan"],
    )
    fields.update(
        plan=Plan(**core["plan"]),
        curve=Forecast(**arrays(core["curve"])),
        standardized=better and Standardized(**better | {"plan": Plan(**better["plan"])}),
        findings=[Finding.of(finding) for finding in details],
        snippets=programs and Snippets(**programs | {"sklearn_plan": row_by_row and Plan(**row_by_row)}),
        held_out=held_out and HeldOut(**held_out),
        sweep=[Raced(**raced) for raced in core["sweep"]],
        run=run and given and run_of(run, given),
    )
    return Advice(**fields, _core=(core, programs))


@dataclass(frozen=True)
class Reach:
    """The shortest `plan` that reaches a loss, or the `reason` why there is none.

    From logs, `soonest` and `latest` are the steps that each end of the forecast's interval needs.
    """

    plan: Plan | None
    reason: str | None
    soonest: int | None = None
    latest: int | None = None

    @property
    def steps(self) -> int | None:
        """The plan's length."""
        return None if self.plan is None else self.plan.steps


def reach_of(values: dict[str, Any]) -> Reach:
    return Reach(values["plan"] and Plan(**values["plan"]), *map(values.get, ("reason", "soonest", "latest")))


@dataclass(frozen=True)
class BatchRow:
    """What one batch size needs to reach a loss; None if it cannot.

    `efficiency` is the fewest rows that any batch size needs, over these `rows`.
    """

    batch: int
    max_lr: float
    lr: float | None
    steps: int | None
    rows: float | None
    efficiency: float | None


@dataclass(frozen=True)
class BatchTable:
    """What each batch size needs to reach `loss`.

    Attributes:
        critical_batch: The largest batch size that needs at most twice the rows that batch 1 does.
        linear_scaling_until: The largest batch up to which the best rate grows in proportion.
    """

    loss: float
    rows: list[BatchRow]
    critical_batch: float | None
    linear_scaling_until: int
    r_plus_1: float
    R_plus_1: float

    def _repr_html_(self) -> str:
        return _display.result("batches", self)


@dataclass(frozen=True)
class Transfer:
    """A tuned plan carried to another batch size, on the same number of rows.

    Attributes:
        linear_rule_lr: What the linear scaling rule would say.
        old_loss: The tuned plan's final loss; infinite if it diverges, and the new rate is then the best one.
        to_match: What it takes to reach `old_loss` at the new batch size.
    """

    plan: Plan
    max_lr: float
    linear_rule_lr: float
    old_loss: float
    new_loss: float
    to_match: Reach
