"""Time and peak memory at ten times the rows. Memory is read as Linux and glibc give it."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import problems
from harness import duration, race
from interfaces import ROUNDS, Input, Job, dense, python_features, sparse

FEATURES = ["profile", "train, batch 32", "solve"]
PAIRS = [
    (dense(500_000, 20, "f64"), dense(5_000_000, 20, "f64")),
    (dense(50_000, 300, "f32"), dense(500_000, 300, "f32")),
    (sparse(100_000, 50_000, 40), sparse(1_000_000, 50_000, 40)),
]


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def extra_megabytes(work: Callable[[], object]) -> float:
    """How far the work raises the resident memory."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_megabytes()
    work()
    return peak_megabytes() - before


def measure(given: Input) -> dict[str, tuple[float, float]]:
    features = {name: work for name, work in python_features(Job.of(given)).items() if name in FEATURES}
    times = race(features, ROUNDS, rest=0)
    return {name: (times[name], extra_megabytes(work)) for name, work in features.items()}


def table() -> Iterator[list[str]]:
    yield ["input", "feature", "time", "at 10 times the rows", "ratio", "memory", "at 10 times the rows"]
    for small, large in PAIRS:
        few, many = measure(small), measure(large)
        for name in FEATURES:
            times, sizes = zip(few[name], many[name], strict=True)
            ratio = f"{times[1] / times[0]:.1f}"
            label = small.name if name == FEATURES[0] else ""
            yield [label, name, *map(duration, times), ratio, *(f"{size:.0f} MB" for size in sizes)]
    fashion = measure(Input("", problems.fashion_mnist))
    for name, (time, size) in fashion.items():
        label = "Fashion-MNIST, 188 MB" if name == FEATURES[0] else ""
        yield [label, name, duration(time), "", "", f"{size:.0f} MB", ""]
