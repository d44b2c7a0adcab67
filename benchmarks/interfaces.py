"""Every feature through Rust, Python and the command, on generated inputs of many shapes."""

from __future__ import annotations

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import problems
import scipy.sparse
from harness import command, duration, race

import stepsize

EPOCHS, BATCHES, ROUNDS = 3, (1, 32, 4096), 3


@dataclass(frozen=True)
class Input:
    name: str
    make: Callable[[], problems.Problem]
    ridge: float = 0.0


def dense(rows: int, columns: int, kind: str, order: str = "C", targets: int = 1) -> Input:
    name = f"{rows:,} x {columns:,} {kind}" + ", column-major" * (order == "F")
    name += f", {targets} targets" * (targets > 1)
    make = partial(problems.heavy_tailed, rows, columns, targets, {"f32": "f4", "f64": "f8"}[kind], order)
    return Input(name, make, 0.01 * (rows <= columns))


def sparse(rows: int, columns: int, each: int, targets: int = 1) -> Input:
    name = f"{rows:,} x {columns:,} sparse, {each} a row" + f", {targets} targets" * (targets > 1)
    return Input(name, partial(problems.words, rows, columns, each, targets), 1 / rows)


INPUTS = [
    dense(300, 8, "f64"),
    dense(1_000_000, 20, "f64"),
    dense(1_000_000, 20, "f64", "F"),
    dense(100_000, 300, "f64"),
    dense(100_000, 300, "f32"),
    dense(100_000, 300, "f32", "F"),
    dense(100_000, 300, "f32", targets=10),
    dense(20_000, 2_000, "f64"),
    dense(2_000, 20_000, "f32"),
    sparse(500_000, 300, 10),
    sparse(100_000, 50_000, 40),
    sparse(100_000, 50_000, 40, targets=10),
]


@dataclass(frozen=True)
class Job:
    """One input, with a plan to forecast and the plans to train."""

    X: Any
    y: Any
    ridge: float
    profile: stepsize.Profile
    model: stepsize.Model
    plans: dict[str, stepsize.Plan]

    @staticmethod
    def of(given: Input) -> Job:
        X, y = given.make()
        profile = stepsize.profile(X, y, ridge=given.ridge)
        sizes = {f"train, batch {batch:,}": min(batch, X.shape[0]) for batch in BATCHES}
        plans = {
            name: stepsize.Plan(0.3 * profile.max_lr(batch), batch, epochs=EPOCHS, schedule="linear")
            for name, batch in sizes.items()
        }
        return Job(X, y, given.ridge, profile, stepsize.solve(X, y, given.ridge), plans)

    @property
    def forecast(self) -> stepsize.Plan:
        return list(self.plans.values())[1]


def python_features(job: Job) -> dict[str, Callable[[], object]]:
    X, y, ridge = job.X, job.y, job.ridge
    return {
        "profile": partial(stepsize.profile, X, y, ridge=ridge),
        "forecast": partial(job.profile.forecast, job.forecast),
        "advise": job.profile.advise,
        **{name: partial(stepsize.train, X, y, plan, ridge=ridge) for name, plan in job.plans.items()},
        "solve": partial(stepsize.solve, X, y, ridge),
        "predict": partial(job.model.predict, X),
    }


def through_python(job: Job, _: Path) -> dict[str, float]:
    return race(python_features(job), ROUNDS, rest=0)


def through_rust(job: Job, folder: Path) -> dict[str, float]:
    X = job.X
    if scipy.sparse.issparse(X):
        layout, values = "sparse", X.data
        X.indptr.astype(np.uintp).tofile(folder / "starts")
        X.indices.astype(np.uint32).tofile(folder / "indices")
    else:
        layout, values = ("rows", X) if X.flags.c_contiguous else ("columns", X.T)
    values.tofile(folder / "values")
    job.y.astype(float).tofile(folder / "y")
    settings = {
        "rows": X.shape[0],
        "columns": X.shape[1],
        "targets": job.y.size // X.shape[0],
        "single": X.dtype == np.float32,
        "layout": layout,
        "options": {"ridge": job.ridge},
        "forecast": job.forecast.to_dict(),
        "train": {name: plan.to_dict() for name, plan in job.plans.items()},
        "rounds": ROUNDS,
    }
    (folder / "job.json").write_text(json.dumps(settings))
    bench = [
        "cargo",
        "bench",
        "--quiet",
        "--workspace",
        "--bench",
        "features",
        "--",
        str(folder / "job.json"),
    ]
    return dict(json.loads(subprocess.check_output(bench, cwd=problems.ROOT)))


def through_the_command(job: Job, folder: Path) -> dict[str, float]:
    """Each is a fresh process, which reads the rows from a NumPy file or the profile from a saved one."""
    if scipy.sparse.issparse(job.X):
        file = "X.npz"
        scipy.sparse.save_npz(folder / file, job.X, compressed=False)
    else:
        file = "X.npy"
        np.save(folder / file, job.X)
    np.save(folder / "y.npy", job.y)
    job.profile.save(folder / "profile.json")
    for name, plan in (job.plans | {"forecast": job.forecast}).items():
        plan.save(folder / name)
    data = [file, "--targets-from", "y.npy", "--ridge", str(job.ridge)]
    lines = {
        "profile": ["profile", *data],
        "forecast": ["forecast", "profile.json", "--plan", "forecast"],
        "advise": ["advise", "profile.json"],
        **{name: ["train", *data, "--plan", name] for name in job.plans},
        "solve": ["solve", *data, "--save", "model.json"],
        "predict": ["predict", "model.json", file],
    }
    start = partial(subprocess.run, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return race({name: partial(start, [command(), *line]) for name, line in lines.items()}, ROUNDS, rest=0)


INTERFACES = {"Rust": through_rust, "Python": through_python, "command": through_the_command}


def table() -> Iterator[list[str]]:
    for given in INPUTS:
        job = Job.of(given)
        features = list(python_features(job))
        if given is INPUTS[0]:
            yield ["input", "through", *features]
        with tempfile.TemporaryDirectory() as folder:
            for place, (name, interface) in enumerate(INTERFACES.items()):
                times = interface(job, Path(folder))
                yield [given.name if place == 0 else "", name, *(duration(times[name]) for name in features)]
