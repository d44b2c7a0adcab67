"""The description of a run, and the loss over one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _display, _native
from ._arrays import Array
from ._files import Path


def plain(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that are given, with NumPy values as Python's own and whole floats as integers."""

    def convert(value: Any) -> Any:
        value = np.asarray(value).tolist()
        return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value

    given = {name: convert(value) for name, value in settings.items() if value is not None}
    for name in given.keys() & {"batch", "steps", "warmup"}:
        if not isinstance(given[name], int) or given[name] < 0:
            raise ValueError(f"{name} is {given[name]!r}; it must be a whole number and not negative")
    return given


@dataclass(frozen=True)
class Plan:
    """A whole run, to forecast or to train.

    Args:
        lr: The rate that the schedule's factors multiply.
        batch: Rows in each step.
        steps: The length in steps. It takes precedence over `epochs`. Where a plan has both, as an advised
            one does, `dataclasses.replace` of its `epochs` or `batch` lets the steps follow.
        epochs: The length in epochs of `rows // batch` steps.
        schedule: "constant", "linear:FLOOR", "cosine:FLOOR", "step:STAGES:FACTOR", "1/t:SCALE",
            "1/sqrt(t):SCALE", "wsd:WARMUP:DECAY" (the numbers are optional), or a list of factors on `lr`.
        warmup: The first steps, over which the rate rises linearly to `lr`.
        momentum: As in `torch.optim.SGD`.
        nesterov: As in `torch.optim.SGD`.
        averaging: "none", "tail:SHARE" or "ema:DECAY": which weights the run returns.
        sampling: "shuffle", "iid" or "row-norm".
        optimizer: "sgd", "adamw:BETA1:BETA2:EPS", "adam:BETA1:BETA2:EPS", "rmsprop:ALPHA:EPS", "adagrad:EPS",
            "adadelta:RHO:EPS:STEP_EPS" (the numbers are optional), or a matrix step: "diagonal" or "newton".
        weight_decay: Decoupled, as in `torch.optim.AdamW`, whatever the optimiser.
        clip: The largest norm of a gradient, as in `torch.nn.utils.clip_grad_norm_`.
        problem: The `loss`, `intercept`, `standardize`, `ridge` and `weighted` that the plan was advised for.
            `train` follows them, and refuses others.
    """

    lr: float
    batch: int = 1
    steps: int | None = None
    epochs: float | None = None
    schedule: str | Sequence[float] = "constant"
    warmup: int = 0
    momentum: float = 0.0
    nesterov: bool = False
    averaging: str = "none"
    sampling: str = "shuffle"
    optimizer: str = "sgd"
    weight_decay: float = 0.0
    clip: float | None = None
    problem: dict[str, Any] | None = field(default=None, kw_only=True, repr=False, compare=False)
    # The steps, epochs and batch of the plan that `dataclasses.replace` made this one from.
    _length: tuple[Any, ...] = field(default=(), kw_only=True, repr=False, compare=False)

    def __post_init__(self) -> None:
        if self._length and self.epochs is not None:
            steps, *rest = self._length
            if steps == self.steps and rest != [self.epochs, self.batch]:
                object.__setattr__(self, "steps", None)
        object.__setattr__(
            self, "_length", () if self.epochs is None else (self.steps, self.epochs, self.batch)
        )
        _native.check_plan(self.to_dict())

    @classmethod
    def from_rates(cls, rates: Sequence[float], batch: int = 1, **rest: Any) -> Plan:
        """The plan that takes one step at each of `rates`."""
        return cls(lr=1.0, batch=batch, steps=len(rates), schedule=tuple(map(float, rates)), **rest)

    def to_dict(self) -> dict[str, Any]:
        """The plan as plain values; `Plan(**values)` restores it."""
        return plain(vars(self) | {"_length": None})

    def save(self, path: Path) -> None:
        """Writes the plan to a versioned file, atomically. The command takes it as `--plan`."""
        _native.save_plan(self.to_dict(), path)

    @classmethod
    def load(cls, path: Path) -> Plan:
        """The plan that `save` or `stepsize advise --save` wrote."""
        saved = _native.load_plan(path)
        if isinstance(saved["schedule"], list):
            saved["schedule"] = tuple(saved["schedule"])
        return cls(**saved)

    def rates(self, rows: int | None = None) -> Array:
        """The rate of every step. A plan in epochs needs the number of `rows`."""
        if rows is None and self.steps is None:
            raise ValueError("the plan's length is in epochs, so give the number of rows")
        return _native.plan_rates(self.to_dict(), rows)

    @property
    def robbins_monro(self) -> bool:
        """Whether the rates, continued for ever, sum to infinity while their squares do not."""
        return _native.robbins_monro(self.to_dict())


def plan_values(plan: object) -> dict[str, Any]:
    """A user's argument as the core takes it."""
    if not isinstance(plan, Plan):
        hint = "; pass its .plan" if hasattr(plan, "plan") else ""
        raise ValueError(f"a Plan is needed, not {type(plan).__name__}{hint}")
    return plan.to_dict()


@dataclass(frozen=True, eq=False)
class Curve:
    """The loss on all rows after some numbers of steps, from 0. It is infinite after a blow-up.

    Attributes:
        method: "theory", "measured" or "fitted". A fitted curve begins where its logs do.
        accuracy: The share of the training rows that are put in their own class, if the targets are classes.
        validation_loss: The loss on the rows that are held out, without the ridge.
        validation_accuracy: The accuracy on those rows.
    """

    steps: NDArray[np.int64]
    loss: Array
    final_loss: float
    method: str = field(default="theory", kw_only=True)
    accuracy: Array | None = field(default=None, kw_only=True, repr=False)
    validation_loss: Array | None = field(default=None, kw_only=True, repr=False)
    validation_accuracy: Array | None = field(default=None, kw_only=True, repr=False)

    def _repr_html_(self) -> str:
        return _display.result("curve", self)


def arrays(result: dict[str, Any]) -> dict[str, Any]:
    """A flat result of the core with its lists as arrays."""
    return {name: np.array(value) if isinstance(value, list) else value for name, value in result.items()}
