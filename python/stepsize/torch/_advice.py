"""The result of `advise`, and the optimiser that follows it."""

from __future__ import annotations

from dataclasses import dataclass

from torch import nn
from torch.optim import SGD, Optimizer
from torch.optim.lr_scheduler import LambdaLR

from .._plan import Curve, Plan
from ..theory import RankEstimate


@dataclass(frozen=True, eq=False)
class Advice:
    """How to train a model with SGD. Every rate and loss is in the units of the `loss_fn` given.

    Attributes:
        plan: The run. Its `batch` counts the rows of all accumulated batches.
        exact: Whether this is the exact theory of least squares. Otherwise it is a local estimate.
        lr_interval: The rates that should end near the best loss.
        max_lr: The largest constant rate that is stable. For a network, it holds near the weights that a
            pilot run reached. It is None if the loss has no curvature.
        critical_batch: The batch size past which more rows in a step gain little. For a network it is
            r + 1, where the limit reaches half of a full batch's. It is None when `max_lr` is.
        curve: The forecast loss, if `exact`.
        ranks: The trace and effective ranks of a network's Gauss–Newton matrix, with intervals.
        pilots: The loss at which the pilot run at each rate ended.
        pilot_steps: The steps of all pilot runs together: what the advice cost.
        findings: What to know, in words.
    """

    plan: Plan
    exact: bool
    lr_interval: tuple[float, float]
    max_lr: float | None
    critical_batch: float | None
    curve: Curve | None
    ranks: RankEstimate | None
    pilots: dict[float, float]
    pilot_steps: int
    findings: tuple[str, ...]

    def optimizer(self, model: nn.Module) -> SGD:
        """SGD at the advised rate, on the model's parameters that train."""
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        return SGD(trained, self.plan.lr, self.plan.momentum)

    def scheduler(self, optimizer: Optimizer) -> LambdaLR:
        """The plan's schedule, to step after each `optimizer.step()`. Past the end, the last rate stays."""
        factors = self.plan.rates() / self.plan.lr
        return LambdaLR(optimizer, lambda step: float(factors[min(step, len(factors) - 1)]))

    def __str__(self) -> str:
        plan, (low, high) = self.plan, self.lr_interval
        schedule = plan.schedule if isinstance(plan.schedule, str) else "custom"
        lines = [
            f"lr {plan.lr:.3g} (near the best from {low:.3g} to {high:.3g}), {schedule} schedule, "
            f"{plan.steps} steps of {plan.batch} rows, momentum {plan.momentum:g}"
        ]
        if self.max_lr is not None:
            lines.append(f"stability limit {self.max_lr:.3g}, critical batch size {self.critical_batch:.0f}")
        return "\n".join([*lines, *(f"- {finding}" for finding in self.findings)])
