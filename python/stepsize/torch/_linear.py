"""A linear layer under squared error, forecast exactly if the loop is the one that the core assumes."""

from __future__ import annotations

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from .._model import Model
from .._profile import profile
from ._advice import Advice, exact_advice
from ._assemble import Job
from ._loop import Loop
from ._step import Supervised, scalar_loss

# More input values than this, 1 GB in single precision, are left to pilots.
MAX_VALUES = 1 << 28
# The share by which a loss or a gradient may differ from that of least squares.
ROUNDING = 1e-3
LONGEST_PILOT = 500


@dataclass(frozen=True)
class LeastSquares:
    """SGD on one `layer`, under a loss that seems to be `scale` times ½ mean ‖outputs − targets‖²."""

    layer: nn.Linear
    step: Supervised
    scale: float


def least_squares(job: Job) -> LeastSquares | None:
    loop, step, layer = job.loop, job.loop.step, _trained_layer(job.loop)
    is_sgd = job.plan.optimizer == "sgd" and not loop.autocast
    if not (layer and is_sgd and isinstance(step, Supervised) and step.has_targets):
        return None
    scale = _squared_error_scale(loop, step, layer)
    return LeastSquares(layer, step, scale) if scale else None


def linear_advice(job: Job, found: LeastSquares) -> Advice | None:
    """The core's advice, if the loop is plain SGD on least squares. That is checked on every row."""
    loop, plan, layer, scale = job.loop, job.plan, found.layer, found.scale
    sampling, is_plain = loop.loader.sampling(), not (plan.weight_decay or plan.clip or job.validation)
    is_even = set(loop.peak_rates) == {loop.lr} and loop.loader.length % loop.accumulate == 0
    if not (sampling and is_plain and is_even):
        return None
    rows = len(loop.loader.loader.dataset)  # type: ignore[attr-defined]
    if rows * layer.in_features > MAX_VALUES:
        return None
    weight = layer.weight.detach().cpu().double().clone()
    bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias.detach().cpu().double().clone()
    table = _every_row(loop, found.step, layer, rows, plan.batch // loop.accumulate, scale)
    if table is None:
        return None
    (x, y), intercept = table, len(loop.parameters) == 2
    made = profile(
        x.numpy(),
        (y.double() if intercept else y.double() - bias).numpy(),
        intercept=intercept,
        horizon=(plan.steps or 1) * plan.batch / rows,
        start=Model(weight.numpy(), (bias * intercept).numpy()),
    )
    return exact_advice(made, replace(plan, sampling=sampling), scale, job.recipe)


def linear_pilot_steps(job: Job) -> int | None:
    """The length of a pilot for SGD on one layer under squared error, in a loop that is not forecast.

    Its steps are cheap, and rare heavy batches set its limit, so they run in full.
    """
    is_alone = len(list(job.loop.model.parameters())) == len(job.loop.parameters)
    return min(job.plan.steps or 1, LONGEST_PILOT) if is_alone else None


def _trained_layer(loop: Loop) -> nn.Linear | None:
    """The linear layer whose weight trains, if nothing trains but that and its bias."""
    trained = set(map(id, loop.parameters))
    for layer in loop.model.modules():
        is_linear = type(layer) is nn.Linear and layer.weight.dtype in (torch.float32, torch.float64)
        if is_linear and {id(layer.weight)} <= trained <= {id(layer.weight), id(layer.bias)}:
            return layer  # type: ignore[return-value]
    return None


def _forward(loop: Loop, step: Supervised, layer: nn.Linear, batch: Any) -> tuple[Tensor, Any, Any]:
    """What the layer is last given, what the model returns, and the targets."""
    seen = [torch.empty(0)]
    with layer.register_forward_pre_hook(lambda _, inputs: seen.extend(x.detach().clone() for x in inputs)):
        outputs, (targets,) = step.outputs(loop.model, batch)
    return seen[-1], outputs, targets


@torch.no_grad()
def _squared_error_scale(loop: Loop, step: Supervised, layer: nn.Linear) -> float | None:
    """The loss over ½ mean ‖outputs − targets‖², if that is one number for small errors and large."""
    x, outputs, targets = _forward(loop, step, layer, next(loop.loader.epoch()))
    if x.ndim != 2 or x.is_sparse or x.is_sparse_csr:
        return None
    for part in (outputs, targets):
        if not (
            isinstance(part, Tensor)
            and part.is_floating_point()
            and part.numel() == len(x) * layer.out_features
        ):
            return None
    scales, wanted = [], targets.reshape(outputs.shape)
    for size in (1.0, 1e-2, 1e3):
        guess = wanted + size * (1 + wanted.abs()) * torch.randn_like(outputs)
        plain = 0.5 * (guess - wanted).double().square().sum() / len(x)
        scales.append(float(scalar_loss(step.loss(guess, [targets])) / plain))
    return float(f"{scales[0]:.6g}") if max(scales) - min(scales) < 1e-4 * scales[0] else None


def _every_row(
    loop: Loop, step: Supervised, layer: nn.Linear, rows: int, size: int, scale: float
) -> tuple[Tensor, Tensor] | None:
    """The layer's inputs and the targets, if every batch has the gradient of least squares on them."""

    def checked(indices: list[list[int]]) -> Iterator[tuple[Tensor, Tensor]]:
        for turn, batch in enumerate(loop.loader.load(indices)):
            # Other weights, small and large, expose a ReLU or a clamp that the user's own would pass.
            nn.init.normal_(layer.weight, std=100.0 if turn % 2 else 1.0)
            layer.zero_grad()
            x, outputs, targets = _forward(loop, step, layer, batch)
            if x.shape != (size, layer.in_features):
                return
            scalar_loss(step.loss(outputs, [targets])).backward()
            y = targets.detach().reshape(size, -1)
            slope = scale / size * (nn.functional.linear(x, layer.weight, layer.bias).detach() - y).to(x)
            expected = {id(layer.weight): slope.T @ x, id(layer.bias): slope.sum(0)}
            sizes = {id(layer.weight): slope.abs().T @ x.abs(), id(layer.bias): slope.abs().sum(0)}
            for part in loop.parameters:
                if part.grad is None or not _is_near(part.grad, expected[id(part)], sizes[id(part)]):
                    return
            yield x.cpu(), y.cpu()

    # The last batch overlaps the one before, so that all are full.
    starts = [min(start, rows - size) for start in range(0, rows, size)]
    # A last one of mixed rows exposes dropout, augmentation, and inputs that depend on other rows.
    mixed = random.sample(range(rows), size)
    parts = list(checked([*(list(range(start, start + size)) for start in starts), mixed]))
    if len(parts) <= len(starts):
        return None
    again, overlap = parts.pop(), -rows % size
    parts[-1] = parts[-1][0][overlap:], parts[-1][1][overlap:]
    x, y = (torch.cat(column) for column in zip(*parts, strict=True))
    pairs = zip(again, (x[mixed], y[mixed]), strict=True)
    return (x, y) if all(_is_near(new, old, old.abs().amax(0)) for new, old in pairs) else None


def _is_near(found: Tensor, expected: Tensor, size: Tensor) -> bool:
    return bool(((found - expected).abs() <= ROUNDING * size).all())
