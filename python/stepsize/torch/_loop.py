"""The user's training loop, on the user's own objects."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ._batches import Batches
from ._lightning import Lightning
from ._optimizers import Factory, parameters
from ._state import Randomness, Snapshot
from ._step import Step, scalar_loss

# GradScaler's own first scale is so high that it skips the first steps, which a short pilot cannot spare.
LOSS_SCALE = 1024.0


@dataclass
class Loop:
    """One way to train a model. Use it inside `borrowed`, and `rewind` it before each run."""

    model: nn.Module
    step: Step
    loader: Batches
    randomness: Randomness
    accumulate: int = 1
    clip: float | None = None
    autocast: torch.dtype | None = None
    lightning: Lightning | None = None
    snapshot: Snapshot = field(default_factory=Snapshot)
    make_optimizer: Factory = field(init=False)

    @contextmanager
    def borrowed(self, *others: Any) -> Iterator[None]:
        """On leaving, however that happens, the model and any `others` are as they were."""
        with ExitStack() as stack:
            stack.enter_context(self.randomness.borrowed())
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
            if torch.is_autocast_enabled(self.loader.device.type):
                stack.enter_context(torch.autocast(self.loader.device.type, enabled=False))
            stack.callback(self.snapshot.restore)
            for owner in (self.model, *others):
                if isinstance(owner, nn.Module):
                    self.snapshot.add_module(owner)
            yield

    def rewind(self) -> None:
        """Returns to the user's weights, and to the first batch and dropout mask."""
        self.snapshot.rewind()
        if not self.model.training:
            self.model.train()
        if self.lightning:
            self.lightning.attach(self.model)
        self.randomness.seed()

    def start(self, lr: float) -> None:
        """Begins a run, with a new optimiser."""
        self.optimizer: Optimizer | None = None  # The last run's state goes before the next is made.
        self.rewind()
        made = self.make_optimizer(self.model, lr)
        if not hasattr(made, "param_groups"):
            raise ValueError(
                f"the function for the optimizer gave a {type(made).__name__}, not one optimiser"
            )
        self.optimizer, self.parameters, self.lr = made, parameters(made), lr
        self.snapshot.add_tensors(self.parameters)
        self.peak_rates = [float(group["lr"]) for group in made.param_groups]
        is_scaled = self.autocast == torch.float16
        self.scaler = torch.amp.GradScaler(self.loader.device.type, LOSS_SCALE, enabled=is_scaled)
        closure = inspect.signature(made.step).parameters.get("closure")
        self.needs_closure = closure is not None and closure.default is inspect.Parameter.empty
        getattr(made, "train", lambda: None)()  # Schedule-free optimisers have modes.

    def check_first(self, batch: Any) -> None:
        """Finds all that the step touches, and refuses a step that cannot learn."""
        with self.snapshot.adding_what_runs():
            loss = self.loss(batch)
        if not loss.isfinite():
            raise ValueError(f"the loss of the first batch is {loss.item()}; it must be finite")
        if not loss.requires_grad:
            raise ValueError("the loss does not depend on any parameter; look for a detach or a no_grad")
        self.snapshot.add_leaves(loss)

    def run(self, step: Callable[[Any, Any], Any], batch: Any) -> Any:
        if self.autocast is None:
            return step(self.model, batch)
        with torch.autocast(self.loader.device.type, self.autocast):
            return step(self.model, batch)

    def loss(self, batch: Any) -> Tensor:
        return scalar_loss(self.run(self.step, batch))

    def clear_gradients(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def gradient(self, batches: Iterator[Any]) -> float:
        """Leaves one step's gradient in the parameters, and gives its loss."""
        self.clear_gradients()
        total = 0.0
        for batch in islice(batches, self.accumulate):
            loss = self.loss(batch)
            self.scaler.scale(loss / self.accumulate if self.accumulate > 1 else loss).backward()
            total += loss.item()
        return total / self.accumulate

    def learn(self, batches: Iterator[Any], factor: float) -> float:
        """Takes one step at that factor on the rates, and gives the loss before it."""
        assert self.optimizer is not None
        for group, peak in zip(self.optimizer.param_groups, self.peak_rates, strict=True):
            group["lr"] = peak * factor
        if self.needs_closure:
            held, losses = list(islice(batches, self.accumulate)), list[float]()

            def closure() -> float:
                torch.clear_autocast_cache()
                losses.append(self._clipped_gradient(map(self.loader.moved, held)))
                return losses[-1]

            self.optimizer.step(closure)
            loss = losses[0]
        else:
            loss = self._clipped_gradient(batches)
            self.scaler.step(self.optimizer)
            self.scaler.update()
        # Inside an outer autocast, the casts of the weights would outlive the step.
        torch.clear_autocast_cache()
        return loss

    def _clipped_gradient(self, batches: Iterator[Any]) -> float:
        loss = self.gradient(batches)
        if self.clip is not None and self.optimizer is not None:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.parameters, self.clip)
        return loss

    @contextmanager
    def scoring(self, is_eval: bool) -> Iterator[None]:
        """Ends a run. The training loss is taken in training mode, which some steps need."""
        getattr(self.optimizer, "eval", lambda: None)()
        if is_eval:
            self.model.eval()
        self.randomness.seed(1)
        with torch.no_grad():
            yield
