"""SGD's rate, limit and critical batch size for a PyTorch model, and the unit check for its optimisers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from .._model import whole
from .._plan import Plan
from ._advice import Advice
from ._linear import linear_advice
from ._network import network_advice
from ._task import Loss, Task, borrowed_randomness
from ._units import check_units

__all__ = ["Advice", "advise", "check_units"]


def advise(
    model: nn.Module,
    loss_fn: Loss,
    loader: Iterable[Any],
    steps: int = 400,
    schedule: str | Sequence[float] = "linear",
    *,
    momentum: float = 0.0,
    warmup: int = 0,
    accumulate: int = 1,
    pilot_steps: int | None = None,
    seed: int = 0,
) -> Advice:
    """The rate at which `torch.optim.SGD` should train this model on this loss.

    A linear layer under squared error is forecast exactly. Any other model is measured on a copy, on
    its own device, by its curvature and some short pilot runs. The model, the loader and every random
    state are left as they were.

    Args:
        model: Called as `model(*inputs)`; it returns one tensor. Frozen parameters stay frozen.
        loss_fn: Called as `loss_fn(outputs, targets)`, with any reduction that gives one number.
        loader: Batches `(*inputs, targets)`, to be read many times.
        steps: The optimiser's steps in the whole run.
        schedule: As in `stepsize.Plan`.
        momentum: As in `torch.optim.SGD`.
        warmup: The first steps, over which the rate rises linearly.
        accumulate: The batches in each step. Each one's loss is taken to be divided by this number.
        pilot_steps: The length of a pilot run. By default it is a quarter of `steps`, from 50 to 500,
            and longer for a network that is slow to start.
        seed: Decides the batches, the dropout masks and the probes.
    """
    plan = Plan(1.0, 1, steps, schedule=schedule, warmup=warmup, momentum=momentum)
    for name, count in {"accumulate": accumulate, "pilot_steps": pilot_steps}.items():
        if count is not None and whole(count, name) == 0:
            raise ValueError(f"{name} is 0; it must be at least 1")
    with borrowed_randomness(loader), torch.inference_mode(False), torch.enable_grad():
        task = Task(model, loss_fn, loader, int(accumulate), whole(seed, "seed"))
        plan = replace(plan, batch=task.batch)
        return linear_advice(task, plan, int(steps)) or network_advice(task, plan, pilot_steps)
