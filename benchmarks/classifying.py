"""Advice for cross-entropy against a fine sweep in PyTorch, on real tables made into classification.

Usage: classifying.py FOLDER, for the `.npz` tables in a folder.
"""

from __future__ import annotations

import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from problems import labels
from torch.nn import functional

import stepsize

Array = NDArray[Any]

# The advised rate comes first. The others are a factor of 2^(1/3) apart, and farther out a factor of 4.
FACTORS = 2.0 ** np.array([0, *(k / 3 for k in range(-9, 10) if k), -9, -7, -5, 5, 7, 9])


def split(X: Array, y: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """Four fifths of the rows at random, with every class among them, and the rest."""
    held = np.random.default_rng(0).random(len(y)) < 0.2
    held[np.unique(y, return_index=True)[1]] = False
    return (X[~held], y[~held]), (X[held], y[held])


def sweep(
    plans: list[stepsize.Plan], rows: tuple[Array, Array], judged: tuple[Array, Array], seeds: int
) -> Array:
    """For plans that differ in their rates alone: the mean final loss on the `judged` rows, by PyTorch.

    All rates and seeds are one tensor. The optimiser steps at a rate of 1, which each plan then scales.
    """
    plan, classes = plans[0], int(rows[1].max()) + 1
    outputs, (X, y), (X_judged, y_judged) = (
        1 if classes == 2 else classes,
        *(map(torch.tensor, part) for part in (rows, judged)),
    )
    if plan.problem and plan.problem["standardize"]:
        shift, scale = X.mean(0), torch.where(X.std(0) > 0, X.std(0, correction=0), 1)
        X, X_judged = (X - shift) / scale, (X_judged - shift) / scale
    X, X_judged = (functional.pad(part, (0, 1), value=1) for part in (X, X_judged))

    def losses(inputs: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        """By seed and rate."""
        logits = (weights @ inputs.mT).unflatten(1, (outputs, len(plans)))
        targets = targets[:, None].expand(seeds, len(plans), -1)
        if outputs == 1:
            return functional.binary_cross_entropy_with_logits(
                logits[:, 0], targets.double(), reduction="none"
            ).mean(2)
        return functional.cross_entropy(logits, targets, reduction="none").mean(2)

    weights = torch.zeros(seeds, outputs * len(plans), X.shape[1], dtype=torch.float64, requires_grad=True)
    step = torch.zeros_like(weights)
    optimizer = {"sgd": torch.optim.SGD, "adamw": torch.optim.AdamW}[plan.optimizer](
        [step], lr=1.0, weight_decay=0
    )
    rates = torch.tensor([each.lr for each in plans] * outputs, dtype=torch.float64)[:, None]
    random, per_epoch = torch.Generator().manual_seed(0), len(y) // plan.batch
    for t, factor in enumerate(replace(plan, lr=1.0).rates()):
        if t % per_epoch == 0:
            order = torch.stack([torch.randperm(len(y), generator=random) for _ in range(seeds)])
        batch = order[:, t % per_epoch * plan.batch :][:, : plan.batch]
        (step.grad,) = torch.autograd.grad(losses(X[batch], y[batch], weights).sum(), weights)
        optimizer.step()
        weights.data.addcmul_(step, rates, value=factor)
        step.zero_()
    final = losses(X_judged[None], y_judged[None], weights.detach())
    return final.nan_to_num(np.inf).mean(0).numpy()


def regret(X: Array, y: Array, held_out: bool, seeds: int, **request: Any) -> float:
    """How far the advised plan ends above the sweep's best, as a share of that."""
    rows, judged = split(X, y) if held_out else ((X, y), (X, y))
    loss = "logistic" if y.max() == 1 else "softmax"
    plan = stepsize.advise(*rows, loss=loss, validation=judged if held_out else None, **request).plan
    found = sweep([replace(plan, lr=plan.lr * factor) for factor in FACTORS], rows, judged, seeds)
    return float(found[0] / found.min() - 1)


if __name__ == "__main__":
    torch.set_num_threads(1)
    settings = list(product(["sgd", "adamw"], [8, 128]))
    print(
        "| table | "
        + " | ".join(f"{name}, batch {batch}" for name, batch in settings)
        + " |\n"
        + "|---" * 5
        + "|"
    )
    for path, standardize in product(sorted(Path(sys.argv[1]).glob("*.npz")), [False, True]):
        X, y = np.load(path)["X"], labels(np.load(path)["y"])
        seeds = int(np.clip(2e8 // len(y) ** 2, 3, 64))
        cells = [
            " / ".join(
                f"{regret(X, y, held_out, seeds, standardize=standardize, optimizer=name, batch=batch):.1%}"
                for held_out in (False, True)
            )
            for name, batch in settings
        ]
        print(
            f"| {path.stem}, {'standardised' if standardize else 'raw'} | {' | '.join(cells)} |", flush=True
        )
