"""Side-by-side timing, and the rows of the table of figures."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One comparison. Each benchmark module has a `run() -> Iterator[Row]`."""

    task: str
    ours: float
    peer: str
    theirs: float
    note: str = ""


def race(contenders: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """The best time of each contender in seconds, run in alternation."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, work in contenders.items():
            # Idle BLAS threads spin for a moment, and would steal a core from the next contender.
            time.sleep(0.15)
            start = time.perf_counter()
            work()
            best[name] = min(best[name], time.perf_counter() - start)
    return best
