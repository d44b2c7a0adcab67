"""Side-by-side timing, and the cells of the tables of figures."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from problems import ROOT


@dataclass(frozen=True)
class Row:
    """One comparison with a peer, in seconds."""

    task: str
    ours: float
    peer: str
    theirs: float
    note: str = ""


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def comparisons(rows: Iterable[Row]) -> Iterator[list[str]]:
    """A table's head, and then its rows."""
    yield ["task", "ours", "against", "theirs", "theirs / ours", "note"]
    for row in rows:
        ratio = f"{float(f'{row.theirs / row.ours:.3g}'):,g}"
        yield [row.task, duration(row.ours), row.peer, duration(row.theirs), ratio, row.note]


def race(
    contenders: Mapping[str, Callable[[], object]], rounds: int = 5, rest: float = 0.15
) -> dict[str, float]:
    """The best time of each contender in seconds, run in alternation.

    Idle BLAS threads spin for a moment, and without a `rest` would steal a core from the next contender.
    """
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, work in contenders.items():
            time.sleep(rest)
            start = time.perf_counter()
            work()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


@cache
def command() -> Path:
    """The command as Cargo builds it, which starts sooner than the one that pip installs."""
    subprocess.run(["cargo", "build", "--quiet", "--release", "--workspace"], cwd=ROOT, check=True)
    return ROOT / "target" / "release" / "stepsize"
