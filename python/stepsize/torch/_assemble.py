"""The arguments of `advise` as one loop, with the plan that describes it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from .._plan import Plan
from ._advice import Recipe
from ._batches import Batches
from ._lightning import Lightning, is_module
from ._loop import Loop
from ._optimizers import Like, described, factory, trained
from ._pilots import Validation
from ._state import Randomness
from ._step import Loss, Step, Supervised, own_loss, scalar_loss

HALVES = {None: None, torch.bfloat16: "bfloat16", torch.float16: "float16"}
DISTRIBUTED = ("DistributedDataParallel", "FullyShardedDataParallel")


@dataclass(frozen=True)
class Job:
    """A loop that is ready to run. `own_lr` is the rate that the user's optimiser came with."""

    loop: Loop
    plan: Plan
    epoch_steps: int
    validation: Validation | None
    recipe: Recipe
    own_lr: float | None


@contextmanager
def assemble(
    model: nn.Module,
    loss_fn: Loss | None,
    loader: Iterable[Any],
    plan: Plan,
    *,
    has_schedule: bool,
    optimizer: Any,
    step: Step | None,
    validation: Iterable[Any] | None,
    metric: Callable[[Any, Any], Any] | None,
    maximize: bool,
    accumulate: int,
    autocast: torch.dtype | None,
    seed: int,
) -> Iterator[Job]:
    """Borrows the user's objects for as long as the job is in use."""
    if loss_fn is not None and step is not None:
        raise ValueError("a step gives the loss itself, so pass None for loss_fn")
    if metric is not None and validation is None:
        raise ValueError("a metric needs validation batches to score")
    if maximize and metric is None:
        raise ValueError("maximize is for a metric; a loss is always minimised")
    if autocast not in HALVES:
        raise ValueError(f"autocast is {autocast!r}; it must be torch.bfloat16, torch.float16 or None")
    devices = _devices(model, loss_fn)
    randomness = Randomness(devices, [loader, validation], seed)
    batches = Batches(loader, devices[0], "loader", randomness)
    held_out = (
        None if validation is None else Batches(validation, devices[0], "validation loader", randomness)
    )

    epoch = -(-batches.length // accumulate)
    lightning = Lightning(plan.steps or 1, epoch, accumulate) if is_module(model) else None
    scored = step = step or (None if loss_fn is None else Supervised(loss_fn))
    if step is None and lightning:
        step, scored = lightning.training_step, lightning.validation_step
    loop = Loop(model, step or own_loss, batches, randomness, accumulate, plan.clip, autocast, lightning)

    with loop.borrowed(loss_fn, step, metric):
        loop.rewind()
        if optimizer is None and lightning:
            optimizer, factors = lightning.configured(model)
            if not has_schedule and factors and plan.warmup:
                raise ValueError("the module has a scheduler of its own; pass a schedule beside the warmup")
            plan = plan if has_schedule else replace(plan, schedule=tuple(factors or ()) or "constant")
        elif optimizer is None:
            optimizer = "adamw" if loss_fn is None and hasattr(model, "save_pretrained") else "sgd"
        make = factory(optimizer, model, loss_fn, momentum=plan.momentum, weight_decay=plan.weight_decay)
        loop.make_optimizer = make

        first = next(batches.epoch())
        plan = replace(plan, lr=1.0, batch=batches.size(first) * accumulate)
        loop.check_first(first)
        del first
        loop.start(1e-3)
        assert loop.optimizer is not None
        is_named = isinstance(optimizer, str) and not trained(loss_fn)
        name, is_summed = type(loop.optimizer).__name__, getattr(loss_fn, "reduction", None) == "sum"
        recipe = Recipe(make, name, is_named, accumulate, HALVES[autocast], maximize, is_summed)
        judged = None
        if held_out is not None:
            score = metric or (lambda model, batch: scalar_loss((scored or own_loss)(model, batch)))
            judged = Validation(held_out, score, metric is not None, maximize)
        own_lr = make.lr if isinstance(make, Like) else None
        yield Job(loop, replace(plan, **described(loop.optimizer)), epoch, judged, recipe, own_lr)


def _devices(model: nn.Module, loss_fn: Loss | None) -> list[torch.device]:
    """Where the parameters are. Batches go to the first."""
    if not isinstance(model, nn.Module):
        raise ValueError(f"the model is a {type(model).__name__}; it must be a torch.nn.Module")
    if type(model).__name__ in DISTRIBUTED:
        raise ValueError(
            "pilots run in one process; pass the model before it is wrapped, and then ask for "
            "advice.transfer(devices=...)"
        )
    if not trained(model, loss_fn):
        raise ValueError("the model has no parameter that requires a gradient")
    return [parameter.device for parameter in [*model.parameters(), *trained(loss_fn)]]
