"""The Gauss–Newton matrix H = JᵀΛJ at the present weights, from products with the Jacobian J.

Λ is the loss's Hessian in the model's outputs. With random signs s, the row JᵀΛ^½s is a signed sum
of a batch's per-example Jacobian products. Its second moment is H, and it costs one backward pass.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._plan import Plan
from .._profile import Profile
from ..theory import RankEstimate, RankEstimator
from ._loop import Loop
from ._noise import gradients, sketch
from ._step import Supervised, scalar_loss

ROWS_PER_BATCH = 2
# In steps, of which a forward pass is a third.
COST_PER_ROW = 2 / 3 + 1 / 3 / ROWS_PER_BATCH
# The Lanczos root gives tr H without bias after any number of steps; more steps refine r and R.
ROOT_STEPS = 4
# More equal eigenvalues than this change no limit.
MAX_MODES = 10_000


def measure(loop: Loop, rows: int) -> RankEstimate | None:
    """tr H, r and R, or None unless the model gives one tensor and the loss has curvature in it."""
    step, estimator, curved = loop.step, RankEstimator(seed=loop.randomness.first_seed), 0
    assert isinstance(step, Supervised)
    if not loop.model.training:
        loop.model.train()
    for batch in islice(loop.loader.endless(), rows // ROWS_PER_BATCH):
        outputs, targets = loop.run(step.outputs, batch)
        if not isinstance(outputs, Tensor) or not outputs.requires_grad or not outputs.is_floating_point():
            return None
        hessian = _loss_hessian(step, outputs, targets)
        for _ in range(ROWS_PER_BATCH):
            signs = 2 * torch.randint(2, outputs.shape, device=outputs.device) - 1
            direction = _root_times(hessian, signs.to(_widened(outputs).dtype))
            loop.clear_gradients()
            outputs.backward(direction.to(outputs), retain_graph=True)
            row = sketch(gradients(loop))
            if not row.isfinite().all():
                return None
            curved += bool(row.any())
            estimator.update(row.numpy())
    return estimator.estimate() if curved >= 4 else None


def stability_limit(ranks: RankEstimate, plan: Plan) -> float:
    """SGD's limit for Gaussian rows, on λ₁ and enough equal eigenvalues to match tr H and tr H²."""
    top, r, big_r = ranks.trace.value / ranks.r.value, ranks.r.value, ranks.R.value
    rest, rest_square = r - 1, r * r / big_r - 1
    modes = int(np.clip(np.ceil(rest * rest / max(rest_square, 1e-12)), 1, MAX_MODES))
    spectrum = top * np.r_[1, np.full(modes, rest / modes)]
    return Profile.from_spectrum(spectrum).max_lr(plan.batch, plan.momentum)


def _widened(value: Any) -> Any:
    """A second derivative in half precision is mostly rounding."""
    is_real = isinstance(value, Tensor) and value.is_floating_point()
    return value.detach().to(torch.promote_types(value.dtype, torch.float32)) if is_real else value


def _loss_hessian(step: Supervised, outputs: Tensor, targets: list[Any]) -> Callable[[Tensor], Tensor]:
    """The product with Λ, for any loss and reduction."""
    leaf: Tensor = _widened(outputs).requires_grad_()
    # A final log-softmax holds all the curvature of a likelihood loss. Repeating it changes no value.
    rounding = max(1e-4, 4 * torch.finfo(outputs.dtype).eps)
    axes = [axis for axis in range(leaf.ndim) if leaf.shape[axis] > 1]
    classes = [axis for axis in axes if leaf.logsumexp(axis).abs().max() < rounding]

    def times(vector: Tensor) -> Tensor:
        (image,) = torch.autograd.grad(
            slope, leaf, vector.to(slope), retain_graph=True, materialize_grads=True
        )
        return image.to(vector)

    try:
        given = leaf.log_softmax(classes[-1]) if classes else leaf.clone()
        loss = scalar_loss(step.loss(given, list(map(_widened, targets))))
        (slope,) = torch.autograd.grad(loss, leaf, create_graph=True)
        times(slope.detach())
    except RuntimeError:
        # The slope is constant, or PyTorch has no second derivative of this loss, as for a hinge.
        return torch.zeros_like
    return times


def _root_times(matrix: Callable[[Tensor], Tensor], vector: Tensor) -> Tensor:
    """The square root of a symmetric matrix's positive part, times a vector, by Lanczos's method."""
    basis, images = vector.reshape(1, -1) / vector.norm(), []
    while True:
        images.append(matrix(basis[-1].view_as(vector)).flatten())
        rest = images[-1] - (basis @ images[-1]) @ basis
        if len(basis) == ROOT_STEPS or not rest.norm() > 1e-3 * images[-1].norm():
            break
        basis = torch.cat([basis, rest[None] / rest.norm()])
    values, vectors = torch.linalg.eigh((basis @ torch.stack(images).T).cpu())
    root = (vectors @ (values.clamp(min=0).sqrt() * vectors[0])).to(basis)
    return torch.mul(root @ basis, vector.norm()).view_as(vector)
