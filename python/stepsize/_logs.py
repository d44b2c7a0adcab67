"""Forecasts and advice from the logs of earlier runs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np

from . import _frames, _native
from ._advice import Advice, Finding, Forecast, Reach, advice_of, reach_of
from ._arrays import Array, numbers
from ._display import Picture
from ._files import Path, native_source
from ._plan import Plan, arrays, plain, plan_values
from ._profile import Profile

LOGGED = ("lr", "schedule", "warmup", "steps", "batch", "optimizer", "momentum", "weight_decay", "clip")


@dataclass(frozen=True, eq=False)
class LoggedRun:
    """One run of the logs.

    Attributes:
        steps: The steps of its losses, of which neighbours are averaged down to a few hundred.
        loss: Those losses, without the spikes.
        fit: The fit at each, or NaN where they are not fitted.
        error: The mean distance of the losses from the fit, as a share of it; None if the run is left out.
    """

    name: str
    peak_lr: float
    steps: Array = field(repr=False)
    loss: Array = field(repr=False)
    fit: Array = field(repr=False)
    error: float | None


def _is_one(logs: Any) -> bool:
    return isinstance(logs, str | os.PathLike) or _frames.labels(logs) is not None


def _source(log: Any) -> Any:
    (log,) = _frames.computed(log)
    # pandas keeps the step in the index after `set_index`, `pivot` or `groupby`.
    has_named_index = any(getattr(getattr(log, "index", None), "names", ()))
    return native_source(log.reset_index(allow_duplicates=True) if has_named_index else log)


def fit(logs: Any, plan: Plan | None, options: dict[str, Any], logged: dict[str, Any]) -> FittedProfile:
    if isinstance(logs, Mapping):
        named = [(str(name), log) for name, log in logs.items()]
    elif _is_one(logs) or not isinstance(logs, Iterable):
        named = [("", logs)]
    else:
        named = [
            ("" if isinstance(log, str | os.PathLike) else f"frame {i}", log) for i, log in enumerate(logs)
        ]
    if unknown := logged.keys() - set(LOGGED):
        raise TypeError(
            f"from_logs takes {', '.join(LOGGED)} for the logged plan, and not {', '.join(unknown)}"
        )
    if plan is not None:
        given = {name: value for name, value in plan_values(plan).items() if name in LOGGED}
        # A plan's defaults say nothing of a run.
        logged = {
            name: value
            for name, value in given.items()
            if (name, value) not in [("batch", 1), ("optimizer", "sgd")]
        } | logged
    sources = [(name or None, _source(log)) for name, log in named]
    return FittedProfile(_native.Fitted.from_logs(sources, options, plain(logged)))


class FittedProfile(Profile):
    """A loss curve fitted to logged runs, as `Profile.from_logs` makes it. It has no spectrum.

    A question that the logs cannot answer raises a `ValueError` that names the cheapest run that would.

    Attributes:
        method: "fitted".
        runs: The runs, with the fit to each.
        findings: Blow-ups, spikes, overfitting, and how much of a run's last loss is noise.
        notes: What was taken from each log, and what was left out.
    """

    def __init__(self, fitted: _native.Fitted) -> None:
        runs, findings, notes, self._coverage = fitted.summary()
        self._fitted, self.method, self.rows, self.columns = fitted, "fitted", None, None
        self.runs = [LoggedRun(**arrays(run)) for run in runs]
        self.findings = [Finding.of(finding) for finding in findings]
        self.notes: list[str] = notes

    def __repr__(self) -> str:
        return f"Profile(method='fitted', runs={len(self.runs)}, findings={len(self.findings)})"

    def __str__(self) -> str:
        return "\n".join([*self.notes, *self._coverage, *(f"- {finding}" for finding in self.findings)])

    def _repr_html_(self) -> str:
        return self._fitted.html()

    def __getstate__(self) -> dict[str, Any]:
        return dict(zip(("core", "version"), self._fitted.to_bytes(), strict=True))

    def __setstate__(self, state: Any) -> None:
        FittedProfile.__init__(self, _native.Fitted.from_bytes(state["core"], state["version"]))

    def save(self, path: Path) -> None:
        """Writes the condensed runs to a versioned file, atomically. The command takes it for logs."""
        self._fitted.save(path)

    def plot(self, path: Path | None = None, plan: Plan | None = None) -> Picture:
        """The fit over the logs, with the forecast of any `plan`, as SVG. It is written to any `path`."""
        return Picture(self._fitted.plot(None if plan is None else plan_values(plan), path))

    def forecast(self, plan: Plan, at: Any = None) -> Forecast:
        """The expected course of a plan with its 80% interval, after the numbers of steps `at` if given."""
        steps = None if at is None else np.atleast_1d(numbers(at, "at"))
        if steps is not None and (
            steps.ndim > 1 or not np.all((steps >= 0) & (steps <= 1e15) & (steps == np.round(steps)))
        ):
            raise ValueError("at must list whole numbers of steps")
        return Forecast(
            **arrays(
                self._fitted.forecast(
                    plan_values(plan), None if steps is None else steps.astype(int).tolist()
                )
            )
        )

    def advise(
        self,
        epochs: float | None = None,
        batch: int | None = None,
        schedule: str | Sequence[float] | None = None,
        *,
        lr: float | None = None,
        **request: Any,
    ) -> Advice:
        """The best schedule and peak rate for a budget in `steps`, by default that of the longest log.

        It keeps a `schedule`, a `warmup` or a peak rate `lr` that is given, and takes `free_form`.
        """
        asked = plain({"epochs": epochs, "batch": batch, "schedule": schedule} | request)
        return advice_of(((*self._fitted.advise(asked, lr), None), None), None)

    def _plan(self, steps: int | None, **given: Any) -> dict[str, Any]:
        """A plan that is as the logged runs were, but for what is given."""
        return replace(
            Plan(**self._fitted.plan(plain({"steps": steps}).get("steps"))), **plain(given)
        ).to_dict()

    def best_lr(
        self, steps: int | None = None, batch: int = 1, objective: str = "loss", **rest: Any
    ) -> float:
        """The peak rate, among those logged, at which a plan ends lowest. `rest` is the rest of a `Plan`."""
        if objective != "loss":
            raise ValueError("logs have one objective, their loss")
        return self._fitted.best_lr(self._plan(steps, batch=batch, **rest))

    def steps_to_reach(self, loss: float, batch: int = 1, lr: float | None = None, **rest: Any) -> Reach:
        """How long until `loss`, at the peak rate `lr` or else the best. `rest` is the rest of a `Plan`."""
        return reach_of(
            self._fitted.steps_to_reach(loss, self._plan(10**12, batch=batch, lr=lr, **rest), lr is not None)
        )

    def max_lr(
        self, batch: int = 1, momentum: float = 0.0, nesterov: bool = False, sampling: str = "iid"
    ) -> float:
        """The highest logged peak rate that was stable, if a run blew up at a higher one."""
        if batch != 1 or momentum:
            self._refuse_batch()
        if (limit := self._fitted.max_lr()) is None:
            raise ValueError(
                "not covered: the largest stable rate, as no logged run blew up; log a higher rate"
            )
        return limit

    def noise_ball(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError("not covered: the noise ball, from logs; see the findings, or a forecast's noise")

    def _refuse_batch(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError(
            "not covered: another batch size or momentum, from logs; log one short run with a decay at that "
            "setting, and fit it"
        )

    batch_table = transfer = _refuse_batch
