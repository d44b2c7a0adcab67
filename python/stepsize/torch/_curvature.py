"""The Gauss–Newton matrix H = JᵀΛJ at the present weights, from products with the Jacobian J.

Λ is the loss's Hessian in the model's outputs. With random signs s, the row JᵀΛ^½s is a signed sum
of a batch's per-example Jacobian products. Its second moment is H, and it costs one backward pass.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice

import torch
from torch import Tensor

from ..theory import RankEstimate, RankEstimator
from ._task import Batch, Task

ROWS_PER_BATCH = 2
# The Lanczos root gives tr H without bias after any number of steps; more steps refine r and R.
ROOT_STEPS = 4


def measure(task: Task, rows: int, loss_scale: float = 1.0) -> RankEstimate | None:
    """tr H, r and R of `loss_scale` times the loss, or None if that has no curvature in the outputs."""
    estimator, curved = RankEstimator(seed=task.seed), 0
    for batch in islice(task.batches(), rows // ROWS_PER_BATCH):
        outputs = task.outputs(batch)
        hessian = _loss_hessian(task, outputs, batch)
        for _ in range(ROWS_PER_BATCH):
            signs = 2 * torch.randint(2, outputs.shape, device=outputs.device) - 1
            direction = _root_times(hessian, signs.to(torch.promote_types(outputs.dtype, torch.float32)))
            parts = torch.autograd.grad(
                outputs, task.parameters, direction.to(outputs), retain_graph=True, materialize_grads=True
            )
            row = torch.cat([part.to_dense().flatten().float().cpu() for part in parts])
            if not row.isfinite().all():
                raise ValueError("the model's gradient is not finite on some batches; check their values")
            curved += bool(row.any())
            estimator.update(row.mul_(loss_scale**0.5).numpy())
    return estimator.estimate() if curved >= 4 else None


def _loss_hessian(task: Task, outputs: Tensor, batch: Batch) -> Callable[[Tensor], Tensor]:
    """The product with Λ, for any loss and reduction."""
    leaf = outputs.detach().requires_grad_()
    # A final log-softmax holds all the curvature of a likelihood loss. Repeating it changes no value.
    normalised = leaf.ndim > 1 and leaf.shape[1] > 1 and leaf.logsumexp(1).abs().max() < 1e-4
    loss = task.loss_fn(leaf.log_softmax(1) if normalised else leaf, batch.targets)
    (slope,) = torch.autograd.grad(loss, leaf, create_graph=True)

    def times(vector: Tensor) -> Tensor:
        (image,) = torch.autograd.grad(
            slope, leaf, vector.to(slope), retain_graph=True, materialize_grads=True
        )
        return image.to(vector)

    try:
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
