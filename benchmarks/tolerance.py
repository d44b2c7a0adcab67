"""The time that `solve` and its peers take to a relative excess loss of 1e-4.

Each iterative peer is given the fewest iterations that reach that loss, found beforehand, and so never
pays to learn when to stop. `solve` is given only `tol`.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from harness import Row, race

TOL = 1e-4

# The search for a peer's iterations gives up on a run that takes this many times as long as `solve`,
# kept within these limits in seconds.
PATIENCE = 10
PATIENCE_LIMITS = (0.1, 6.0)

Fit = tuple[Any, Any]


def fewest_iterations(reaches: Callable[[int], bool], ours: float) -> int | None:
    """The least count that `reaches` the goal, to within a tenth. `solve` takes `ours` seconds."""
    patience = np.clip(PATIENCE * ours, *PATIENCE_LIMITS)
    low, high = 0, 2
    while True:
        start = time.perf_counter()
        if reaches(high):
            break
        if time.perf_counter() - start > patience or high > 10**6:
            return None
        low, high = high, 2 * high
    while high - low > max(1, high // 10):
        middle = (low + high) // 2
        low, high = (low, middle) if reaches(middle) else (middle, high)
    return high


def to_tolerance(
    name: str,
    solve: Callable[..., Any],
    loss: Callable[[Any, Any], float],
    constant_loss: float,
    direct: Mapping[str, Callable[[], Fit]],
    iterative: Mapping[str, Callable[[int], Fit]],
    rounds: int,
) -> Iterator[Row]:
    """One row for each peer, the fastest first. One that falls short is timed to where it gave up."""
    # No peer may end below this, which checks it.
    best = solve(tol=1e-9)
    least = loss(best.coef, best.intercept)

    def reaches(fit: Fit) -> bool:
        excess = (loss(*fit) - least) / (constant_loss - least)
        if excess < -TOL / 100:
            raise AssertionError(f"a peer found a lower loss on {name}")
        return bool(excess <= TOL)

    fit = solve(tol=TOL)
    if not reaches((fit.coef, fit.intercept)):
        raise AssertionError(f"solve missed its tolerance on {name}")
    contenders: dict[str, Callable[[], object]] = {"ours": partial(solve, tol=TOL)}
    ours, spent = race(contenders, 1)["ours"], {}

    def attempt(peer: str, work: Callable[..., Fit], *count: int) -> bool:
        start = time.perf_counter()
        found = work(*count)
        spent[peer] = time.perf_counter() - start
        return reaches(found)

    contenders |= {peer: work for peer, work in direct.items() if attempt(peer, work)}
    for peer, work in iterative.items():
        if count := fewest_iterations(partial(attempt, peer, work), ours):
            contenders[peer] = partial(work, count)
    times = spent | race(contenders, rounds)
    for peer in sorted(spent, key=lambda peer: (peer not in contenders, times[peer])):
        note = f"ours by {fit.method}" if peer in contenders else "the peer had not reached 1e-4 by then"
        yield Row(f"solve to 1e-4, {name}", times["ours"], peer, times[peer], note)
