"""Advice for any loop, from the library's search by pilots."""

from __future__ import annotations

import re
import time
from dataclasses import replace
from datetime import timedelta
from numbers import Real
from typing import Any

from tqdm.auto import tqdm

from .. import _native
from ._advice import Advice
from ._assemble import Job
from ._curvature import COST_PER_ROW, measure, stability_limit
from ._pilots import Pilots
from ._step import Supervised

SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600}
# The Jacobian products that give SGD's limit: as many as the run has steps, within these bounds.
FEWEST_ROWS, MOST_ROWS = 32, 128


def budget_values(budget: Any) -> dict[str, float] | None:
    """The user's budget as the library takes it."""
    if budget is None:
        return None
    if isinstance(budget, timedelta):
        return {"seconds": budget.total_seconds()}
    if isinstance(budget, Real):
        return {"runs": float(budget)}
    typed = (
        re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(s|m|min|h)\s*", budget) if isinstance(budget, str) else None
    )
    if typed is None:
        raise ValueError(
            f'budget is {budget!r}; give a number of runs, or a time such as "90s", "5min" or "1h"'
        )
    return {"seconds": float(typed[1]) * SECONDS[typed[2]]}


def network_advice(
    job: Job, budget: dict[str, float] | None, began: float, pilot_steps: int | None, progress: bool
) -> Advice:
    loop, plan, validation, steps = job.loop, job.plan, job.validation, job.plan.steps or 1
    has_limit = (
        plan.optimizer == "sgd" and isinstance(loop.step, Supervised) and len(set(loop.peak_rates)) == 1
    )
    rows = min(max(steps, FEWEST_ROWS), MOST_ROWS) * has_limit
    if budget and budget.get("seconds", 0) > 0:
        budget = {"seconds": max(budget["seconds"] - (time.perf_counter() - began), 1e-9)}
    held_out = validation and ("metric" if validation.is_metric else "validation_loss")
    settings = {
        "criterion": held_out or "training_loss",
        "epoch": job.epoch_steps or None,
        "is_ordered": loop.loader.is_ordered,
        "budget": budget,
        "pilot_steps": pilot_steps and int(pilot_steps),
        "afterwards": rows * COST_PER_ROW / loop.accumulate,
    }
    # The rates that are tried for a summed loss are then exactly those for its mean.
    origin = replace(
        plan, lr=loop.accumulate / plan.batch if job.recipe.is_summed and plan.optimizer == "sgd" else 1.0
    )
    with tqdm(unit=" steps", delay=2, leave=False, disable=not progress) as bar:
        found = _native.search_by_pilots(Pilots(loop, validation, bar), origin.to_dict(), settings)
        ranks = measure(loop, rows) if found["is_trained"] else None
    sign = -1 if found["criterion"] == "metric" and job.recipe.maximize else 1
    advice = Advice(
        plan=replace(plan, lr=found["plan"]["lr"]),
        exact=False,
        lr_interval=found["lr_interval"],
        max_lr=None if ranks is None else stability_limit(ranks, plan),
        critical_batch=found["noise_scale"],
        ranks=ranks,
        pilots={pilot["lr"]: sign * pilot["score"] for pilot in found["pilots"]},
        pilot_steps=round(found["cost"]),
        _recipe=job.recipe,
        _piloted=found,
    )
    return replace(advice, findings=(*advice._report().pilot_findings(), *loop.loader.remarks()))
