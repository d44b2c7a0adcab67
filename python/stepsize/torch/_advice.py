"""The result of `advise`: what follows it, and what else it can answer."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from .. import _display, _native
from .._display import Picture
from .._files import Path
from .._model import whole
from .._plan import Curve, Plan
from .._profile import Profile
from ..theory import RankEstimate
from ._optimizers import Factory

# A rate is near the best if it is forecast to end within this factor of the best one's loss.
NEAR_BEST = 1.1


@dataclass(frozen=True)
class Recipe:
    """What a loop does that its plan does not say. `is_described` if the plan says all of its optimiser."""

    make_optimizer: Factory
    optimizer_name: str
    is_described: bool
    accumulate: int
    autocast: str | None
    maximize: bool
    is_summed: bool
    devices: int = 1


@dataclass(frozen=True)
class Check:
    """A rate's `verdict`, "too high", "too low" or "near the best", and its `ratio` to the advised one."""

    verdict: str
    ratio: float
    message: str

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class Snippets:
    """Lines to paste into a plain loop, for Hugging Face's `TrainingArguments`, and for Lightning."""

    torch: str
    transformers: str
    lightning: str


@dataclass(frozen=True, eq=False, repr=False)
class Advice:
    """How to train a model. Every rate and loss is in the units of the user's own loss and optimiser.

    Attributes:
        plan: The run. Its `batch` counts the rows of all accumulated batches.
        exact: Whether this is the exact theory of least squares. Otherwise it is a local estimate.
        lr_interval: The rates that should end near the best loss.
        max_lr: SGD's largest constant rate that is stable. For a network, it holds near the weights that a
            pilot reached, and needs a `loss_fn` with curvature.
        critical_batch: The batch size past which more rows in a step gain little. For a network it is the
            gradient noise scale.
        curve: The forecast loss, if `exact`.
        ranks: Beside a network's `max_lr`, the trace and effective ranks of its Gauss–Newton matrix.
        pilots: The loss or metric at which the pilot at each rate ended.
        pilot_steps: What the advice cost in training steps, with a forward pass as a third of one.
        findings: What to know, in words.
    """

    plan: Plan
    exact: bool
    lr_interval: tuple[float, float]
    max_lr: float | None
    critical_batch: float | None
    curve: Curve | None = None
    ranks: RankEstimate | None = None
    pilots: dict[float, float] = field(default_factory=dict)
    pilot_steps: int = 0
    findings: tuple[str, ...] = ()
    _recipe: Recipe = field(kw_only=True)
    # The search's own result, or else the profile, the loss over the profile's, and the forecasts by rate.
    _piloted: dict[str, Any] | None = field(default=None, kw_only=True)
    _theory: tuple[Profile, float, list[tuple[float, float]]] | None = field(default=None, kw_only=True)
    # The advice that this was transferred from.
    _source: Advice | None = field(default=None, kw_only=True)

    @property
    def optimizer_name(self) -> str:
        """The class of the optimiser that the rate is for."""
        return self._recipe.optimizer_name

    @property
    def cost(self) -> float:
        """What the advice cost, in whole runs."""
        return self.pilot_steps / (self.plan.steps or 1)

    @property
    def snippets(self) -> Snippets:
        return Snippets(**self._report().snippets())

    def optimizer(self, model: nn.Module) -> Optimizer:
        """A new optimiser like the pilots', at the advised rate."""
        return self._recipe.make_optimizer(model, self.plan.lr)

    def scheduler(self, optimizer: Optimizer) -> LambdaLR:
        """The plan's schedule, to step after each `optimizer.step()`. Past the end, the last rate stays."""
        factors = self.plan.rates() / self.plan.lr
        return LambdaLR(optimizer, lambda step: float(factors[min(step, len(factors) - 1)]))

    def check(self, lr: float) -> Check:
        """Whether a rate is too high or too low for this run. Nothing is trained."""
        if not (lr > 0 and math.isfinite(lr)):
            raise ValueError(f"lr is {lr}; the rate must be positive and finite")
        verdict, message = self._report().check(lr)
        return Check(verdict, lr / self.plan.lr, message)

    def transfer(self, batch: int | None = None, *, devices: int = 1, steps: int | None = None) -> Advice:
        """The advice for another batch size, or for more devices. Nothing is trained.

        Args:
            batch: The rows of a step on one device, with those that are accumulated. By default it stays.
            devices: How many devices average their gradients.
            steps: The length of the new run. By default it sees as many rows as this one.
        """
        each = self.plan.batch // self._recipe.devices if batch is None else whole(batch, "batch")
        total = each * whole(devices, "devices")
        if total == 0:
            raise ValueError("batch and devices must each be at least 1")
        rows = (self.plan.steps or 1) * self.plan.batch
        steps = -(-rows // total) if steps is None else whole(steps, "steps")
        return (self._source or self)._moved(each, int(devices), steps)

    def _moved(self, each: int, devices: int, steps: int) -> Advice:
        old, accumulate = self.plan, math.gcd(each, self._recipe.accumulate)
        recipe = replace(self._recipe, devices=devices, accumulate=accumulate)
        # A summed loss grows with the rows of the batch that it is called on.
        growth = each / accumulate / (old.batch / self._recipe.accumulate) if recipe.is_summed else 1.0
        plan = replace(Plan(**_native.stretch_plan(old.to_dict(), steps)), batch=each * devices)
        if self._theory:
            profile, scale, _ = self._theory
            return replace(exact_advice(profile, plan, scale * growth, recipe), _source=self)
        stability = {"max_lr": self.max_lr, "rank": self.ranks.r.value} if self.ranks else None
        moved = _native.rescale_pilots(self._piloted, plan.to_dict(), growth, stability)
        advice = Advice(
            replace(plan, lr=moved["plan"]["lr"]),
            exact=False,
            lr_interval=moved["lr_interval"],
            max_lr=None,
            critical_batch=self.critical_batch,
            _recipe=recipe,
            _piloted=moved,
            _source=self,
        )
        return replace(advice, findings=(self._report().transfer_finding(advice._report()),))

    def plot(self, path: Path | None = None) -> Picture:
        """The final loss against the rate, as SVG. It is also written to any `path`."""
        return Picture(self._report().plot(path))

    def _values(self) -> dict[str, Any]:
        recipe = {name: value for name, value in vars(self._recipe).items() if name != "make_optimizer"}
        forecasts = self._theory[2] if self._theory else []
        shown = {
            name: getattr(self, name)
            for name in ("plan", "lr_interval", "max_lr", "critical_batch", "curve", "findings")
        }
        return (
            {name: _display.values(value) for name, value in shown.items()}
            | recipe
            | {"piloted": self._piloted, "forecasts": forecasts, "training_loop": recipe}
        )

    def _report(self) -> _native.NetworkReport:
        return _native.NetworkReport(self._values())

    def _repr_html_(self) -> str:
        return _native.html({"network": self._values()})

    def __str__(self) -> str:
        return self._report().text()

    def __repr__(self) -> str:
        plan = self.plan
        return f"Advice({self.optimizer_name}, lr={plan.lr:.3g}, steps={plan.steps}, batch={plan.batch})"


def exact_advice(profile: Profile, plan: Plan, scale: float, recipe: Recipe) -> Advice:
    """The core's rate for a plan, on a loss that is `scale` times the profile's."""
    kept = ("steps", "batch", "schedule", "momentum", "nesterov", "warmup", "averaging", "sampling")
    core = profile.advise(**{name: getattr(plan, name) for name in kept}, objective="loss")
    # Without its rows a profile goes by theory alone, which is enough for the width of the valley.
    theory, limit = Profile(profile._core), core.max_lr or 0.0
    rates = [float(lr) for lr in core.plan.lr * 2 ** (np.arange(-40, 9) / 4)]
    ends = {lr: theory.forecast(replace(core.plan, lr=lr)).final_loss for lr in rates}
    bound = NEAR_BEST * ends[core.plan.lr]
    near = [lr for lr in rates if ends[lr] <= bound and lr <= max(limit, core.plan.lr)]
    curve = core.curve
    return Advice(
        plan=replace(core.plan, lr=core.plan.lr / scale, problem=None),
        exact=True,
        lr_interval=(near[0] / scale, near[-1] / scale),
        max_lr=limit / scale,
        critical_batch=core.critical_batch,
        curve=Curve(curve.steps, curve.loss * scale, curve.final_loss * scale, method=curve.method),
        findings=tuple(core.findings),
        _recipe=recipe,
        _theory=(theory, scale, [(lr / scale, loss * scale) for lr, loss in ends.items()]),
    )
