"""The learning rate for a PyTorch model and its own loop, and the unit check for PyTorch's optimisers."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

import torch
from torch import nn

from .._model import whole
from .._plan import Plan
from ._advice import Advice, Check, Snippets
from ._assemble import assemble
from ._linear import least_squares, linear_advice, linear_pilot_steps
from ._network import budget_values, network_advice
from ._step import Loss, Step
from ._units import check_units

__all__ = ["Advice", "Check", "Snippets", "advise", "check_units"]


def advise(
    model: nn.Module,
    loss_fn: Loss | None,
    loader: Iterable[Any],
    steps: int = 400,
    schedule: str | Sequence[float] | None = None,
    *,
    optimizer: Any = None,
    step: Step | None = None,
    validation: Iterable[Any] | None = None,
    metric: Callable[[Any, Any], Any] | None = None,
    maximize: bool = False,
    warmup: int = 0,
    momentum: float = 0.0,
    weight_decay: float = 0.0,
    clip: float | None = None,
    accumulate: int = 1,
    autocast: torch.dtype | None = None,
    lr: float | None = None,
    budget: float | str | timedelta | None = None,
    pilot_steps: int | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Advice:
    """The best peak rate for training this model with this step and optimiser.

    Short pilot runs train the model itself, on its own device. Afterwards, even after an error or Ctrl-C, it
    and every random state are as they were. A linear layer under squared error is forecast without them.

    Args:
        model: Any module. Frozen parameters stay frozen.
        loss_fn: Called as `loss_fn(model(inputs), targets)`. None for a model that returns its loss, as
            Hugging Face's do, for a Lightning module, or beside a `step`.
        loader: Batches of any shape, to be read many times.
        steps: The optimiser's steps in the whole run.
        schedule: As in `stepsize.Plan`. By default it is "linear", or a Lightning module's own.
        optimizer: A name such as "adamw" or "sgd", a class, an optimiser to imitate, or a function
            `(model, lr)` that makes one. By default it is a Lightning module's own, AdamW for a Hugging
            Face model without a `loss_fn`, and otherwise SGD.
        step: A function `(model, batch)` that gives the loss.
        validation: Held-out batches. The rate is then chosen by their loss.
        metric: A function `(model, batch)` that scores a held-out batch, to choose by instead.
        maximize: Whether a higher `metric` is better.
        warmup: The first steps, over which the rate rises linearly.
        momentum: For an optimiser given by its name or class.
        weight_decay: The same. It means what it does to that class of PyTorch's.
        clip: The largest norm of a gradient, as in `torch.nn.utils.clip_grad_norm_`.
        accumulate: The batches in each step. Each one's loss is taken to be divided by this number.
        autocast: `torch.bfloat16` or `torch.float16`, for mixed precision.
        lr: A rate to judge, in the first finding. By default it is that of an optimiser that has one.
        budget: The most to spend: a number of whole runs, or a time such as "90s", "5min" or "1h".
        pilot_steps: The length of a pilot. By default it follows from the budget.
        seed: Decides the batches and the dropout masks.
        progress: Whether to show a progress bar once two seconds have passed.
    """
    began, allowed = time.perf_counter(), budget_values(budget)
    plan = Plan(1.0 if lr is None else lr, 1, steps, None, "linear" if schedule is None else schedule, warmup)
    plan = replace(plan, steps=int(steps), momentum=momentum, weight_decay=weight_decay, clip=clip)
    for name, count in {"accumulate": accumulate, "pilot_steps": pilot_steps}.items():
        if count is not None and whole(count, name) == 0:
            raise ValueError(f"{name} is 0; it must be at least 1")
    with assemble(
        model,
        loss_fn,
        loader,
        plan,
        has_schedule=schedule is not None,
        optimizer=optimizer,
        step=step,
        validation=validation,
        metric=metric,
        maximize=maximize,
        accumulate=int(accumulate),
        autocast=autocast,
        seed=whole(seed, "seed"),
    ) as job:
        linear = least_squares(job)
        advice = linear_advice(job, linear) if linear else None
        if advice is None:
            pilot_steps = pilot_steps or (linear_pilot_steps(job) if linear and budget is None else None)
            advice = network_advice(job, allowed, began, pilot_steps, progress)
    lr = job.own_lr if lr is None else lr
    return advice if lr is None else replace(advice, findings=(advice.check(lr).message, *advice.findings))
