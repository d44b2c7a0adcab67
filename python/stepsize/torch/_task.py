"""A private copy of the user's model, with their loss and a repeatable stream of their batches."""

from __future__ import annotations

import copy
import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

Loss = Callable[[Tensor, Any], Tensor]


class Batch(NamedTuple):
    inputs: list[Any]
    targets: Any


class Task:
    """What advice is about. Use it inside `borrowed_randomness`."""

    def __init__(self, model: nn.Module, loss_fn: Loss, loader: Iterable[Any], accumulate: int, seed: int):
        if isinstance(loader, Iterator):
            raise ValueError("the loader can be read only once; pass a DataLoader or a list of batches")
        self.loader, self.accumulate, self.seed = loader, accumulate, seed
        self.model = copy.deepcopy(model) if model.training else copy.deepcopy(model).train()
        self.parameters = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        for parameter in self.parameters:
            if not parameter.is_leaf:  # TorchScript's copies still hang on the originals.
                parameter.detach_().requires_grad_()
        if not self.parameters:
            raise ValueError("the model has no parameter that requires a gradient")
        self.loss_fn = loss_fn
        self.first = next(self.batches())
        with torch.no_grad():
            outputs = self.outputs(self.first)
        loss = loss_fn(outputs, self.first.targets)
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            raise ValueError("loss_fn must return one number; use reduction='mean' or 'sum'")
        if not loss.isfinite():
            raise ValueError(f"the loss of the first batch is {loss.item()}; it must be finite")
        self.batch = len(outputs) * accumulate
        self.loss_scale = 1.0
        if getattr(loss_fn, "reduction", None) == "sum" and loss != 0:
            # Working on the mean makes the two reductions' advice differ by their ratio and nothing else.
            self.loss_fn = copy.copy(loss_fn)
            vars(self.loss_fn)["reduction"] = "mean"
            self.loss_scale = float(f"{loss / self.loss_fn(outputs, self.first.targets):.6g}")
        self.start = copy.deepcopy(self.model.state_dict())

    def reset(self) -> None:
        """Returns the copy to the user's weights."""
        self.model.load_state_dict(self.start)

    def epoch(self, loader: Iterable[Any]) -> Iterator[Batch]:
        """One pass over a loader, on the model's device."""
        device = self.parameters[0].device
        for items in loader:
            if not isinstance(items, tuple | list) or len(items) < 2:
                raise ValueError("each batch of the loader must be (inputs, targets)")
            *inputs, targets = tree_map_only(Tensor, lambda tensor: tensor.to(device), list(items))
            yield Batch(inputs, targets)

    def batches(self) -> Iterator[Batch]:
        """Batches without end. Every call gives the same ones, with the same dropout masks."""
        random.seed(self.seed)
        np.random.seed(self.seed % 2**32)
        for generator in _generators(self.loader):
            generator.manual_seed(self.seed)
        torch.manual_seed(self.seed)
        while True:
            batch = None
            for batch in self.epoch(self.loader):
                yield batch
            if batch is None:
                raise ValueError("the loader gives no batches")

    def outputs(self, batch: Batch) -> Tensor:
        outputs = self.model(*batch.inputs)
        if not isinstance(outputs, Tensor) or outputs.ndim == 0:
            raise ValueError("the model must return one tensor whose first dimension is the batch")
        return outputs

    def loss(self, batch: Batch) -> Tensor:
        return self.loss_fn(self.outputs(batch), batch.targets)


def _generators(loader: Any) -> list[torch.Generator]:
    """The random generators that a DataLoader and its samplers own."""
    samplers = [getattr(owner, "sampler", None) for owner in (loader, getattr(loader, "batch_sampler", None))]
    found = [getattr(owner, "generator", None) for owner in (loader, *samplers)]
    return [generator for generator in found if isinstance(generator, torch.Generator)]


@contextmanager
def borrowed_randomness(loader: Any) -> Iterator[None]:
    """Restores the random state of PyTorch on every device, NumPy, Python and the loader on leaving."""
    python, numpy = random.getstate(), np.random.get_state()
    owned = [(generator, generator.get_state()) for generator in _generators(loader)]
    accelerator = torch.accelerator.current_accelerator()
    devices = range(torch.accelerator.device_count())
    try:
        with torch.random.fork_rng(devices, device_type=accelerator.type if accelerator else "cuda"):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        for generator, state in owned:
            generator.set_state(state)
