"""Advice carried to a larger batch, against the customary rules: `python benchmarks/transfer.py`.

The new run sees as many rows as the old. The score is its held-out loss over that of a sweep's best rate,
each a mean over seeds.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from statistics import fmean, geometric_mean

import adamw_problems
import torch
from adamw_problems import Setup
from networks import sweep

import stepsize

DEVELOPMENT = ["MLP, Fashion", "MLP, diamonds' price", "autoencoder", "CNN, Fashion", "LSTM on letters"]
PUT_ASIDE = [
    "wide MLP, Fashion 28 x 28",
    "MLP of six layers, Fashion",
    "MLP, diamonds' cut",
    "pooled CNN, Fashion",
    "LSTM, Fashion",
]
RULES = {"the same rate": 0.0, "square root": 0.5, "linear": 1.0}


def scores(setup: Setup, advice: stepsize.torch.Advice, growth: int) -> list[float]:
    moved = advice.transfer(growth * setup.batch)
    larger = replace(setup, batch=moved.plan.batch, steps=moved.plan.steps)

    @cache
    def loss(lr: float) -> float:
        def run(seed: int) -> float:
            model = larger.model(seed)
            larger.train(model, replace(moved, plan=replace(moved.plan, lr=lr)).optimizer(model))
            return larger.held_out_loss(model)

        return fmean(map(run, (1, 2)))

    rates = [moved.plan.lr, *(advice.plan.lr * growth**power for power in RULES.values())]
    return [loss(lr) / sweep(loss, moved.plan.lr) for lr in rates]


def table(names: list[str]) -> None:
    every = [*adamw_problems.development(), *adamw_problems.put_aside()]
    setups = [replace(setup, weight_decay=0.0) for setup in every if setup.name in names]
    print("| optimiser | batch | stepsize |", *(f"{name} |" for name in RULES), "\n|---|---|---|---|---|---|")
    for optimizer in ("adamw", "sgd"):
        advice = [
            stepsize.torch.advise(
                setup.model(0),
                setup.loss_fn,
                setup.loader(),
                **setup.settings(),
                optimizer=optimizer,
                validation=setup.validation(),
                progress=False,
            )
            for setup in setups
        ]
        for growth in (2, 8):
            columns = zip(*(scores(*pair, growth) for pair in zip(setups, advice, strict=True)), strict=True)
            cells = (f"{geometric_mean(column):.3f}, {max(column):.2f} |" for column in columns)
            print(f"| {optimizer} | x{growth} |", *cells, flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    table(DEVELOPMENT)
    table(PUT_ASIDE)
