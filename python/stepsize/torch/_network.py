"""Advice for any model: curvature says where to look, and pilot runs settle the rate."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from .._plan import Plan
from .._profile import Profile
from ..theory import RankEstimate
from ._advice import Advice
from ._curvature import measure
from ._pilots import Valley, search
from ._task import Task

# The Jacobian products that place the first pilot, and those that give the limit.
FIRST_ROWS, FINAL_ROWS = 16, 128
# More equal eigenvalues than this change no limit.
MAX_MODES = 10_000
# A pilot this far above the valley's rim, which is 1, has fallen off a cliff.
CLIFF = 4
# Pilots tracked the best rate of runs up to this many times their length, which is as far as was measured.
MEASURED_HORIZON = 8


def network_advice(task: Task, plan: Plan, pilot_steps: int | None) -> Advice:
    start = measure(task, FIRST_ROWS)
    first_rate = _polyak_rate(task) if start is None else _limit(start, plan)
    rounds = search(task, plan, first_rate, pilot_steps)
    valley, scale = rounds[-1], task.loss_scale
    rate, low, high = valley.rates()
    # The curvature at the start is gone within a few steps, so it is measured again after the best pilot.
    valley.pilots.run(2.0**valley.best)
    ranks = measure(task, FINAL_ROWS, scale)
    advice = Advice(
        plan=replace(plan, lr=rate / scale),
        exact=False,
        lr_interval=(low / scale, high / scale),
        max_lr=None if ranks is None else _limit(ranks, plan),
        critical_batch=None if ranks is None else ranks.r.value + 1,
        curve=None,
        ranks=ranks,
        pilots={2.0**power / scale: loss * scale for power, loss in valley.losses.items()},
        pilot_steps=valley.pilots.steps + sum(each.pilots.steps * len(each.runs) for each in rounds),
        findings=(),
    )
    return replace(advice, findings=tuple(_findings(advice, valley)))


def _limit(ranks: RankEstimate, plan: Plan) -> float:
    """The limit for Gaussian rows, on λ₁ and enough equal eigenvalues to match tr H and tr H²."""
    top, r, big_r = ranks.trace.value / ranks.r.value, ranks.r.value, ranks.R.value
    rest, rest_square = r - 1, r * r / big_r - 1
    modes = int(np.clip(np.ceil(rest * rest / max(rest_square, 1e-12)), 1, MAX_MODES))
    spectrum = top * np.r_[1, np.full(modes, rest / modes)]
    return Profile.from_spectrum(spectrum).max_lr(plan.batch, plan.momentum)


def _polyak_rate(task: Task) -> float:
    """The loss over its squared gradient: a scale for the rate when the loss has no curvature."""
    loss = task.loss(task.first)
    parts = torch.autograd.grad(loss, task.parameters, materialize_grads=True)
    squared = sum(float(part.to_dense().double().square().sum()) for part in parts)
    if not (0 < squared < np.inf and loss != 0):
        raise ValueError("the loss has no curvature and no finite, nonzero gradient, so no rate is best")
    return abs(loss.item()) / squared


def _findings(advice: Advice, valley: Valley) -> Iterator[str]:
    lr, steps = advice.plan.lr, valley.pilots.steps
    yield (
        f"This is a local estimate, from pilot runs of {steps} steps on a copy of the model "
        "and the curvature where the best one ended."
    )
    if not valley.learns:
        yield "No pilot lowered the loss by 2%: the model may be trained already, or unable to learn by SGD."
    heights = zip(advice.pilots, valley.heights().values(), strict=True)
    failed = [rate for rate, height in heights if height > CLIFF and lr < rate < 2 * lr]
    if valley.learns and failed:
        yield f"The pilot at {failed[0]:.3g} went wrong, and a rare run may too. Half the rate is safer."
    if advice.max_lr is None:
        yield "The loss shows no curvature in the outputs, so there is no limit or critical batch size."
    elif lr > advice.max_lr:
        yield "The rate starts above the local limit. The pilots bore that, as curvature falls at high rates."
    if len(advice.plan.rates()) > MEASURED_HORIZON * steps:
        yield "The run is far longer than the pilots, so its best rate may be lower. Raise pilot_steps."
