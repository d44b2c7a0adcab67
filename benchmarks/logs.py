"""Forecasts from logs: `python benchmarks/logs.py [published] [speed] [networks] [example]`.

`published` fits some runs of public language models and scores the others. `networks` trains small networks
by the advice from their own logs. `example` writes examples/logs again.
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean
from timeit import repeat
from typing import Any

import numpy as np
import pandas as pd

from stepsize import FittedProfile, Plan, Profile

ROOT = Path(__file__).parents[1]
LOGS = ROOT.parent / "shared" / "data" / "logs"
LUO = ["cosine_24000", "constant_24000", "wsdcon_9"]
THREE_RATES = ["cos10_lr0.0005_25000", "linear0.8_lr0.001_25000", "cos0_lr0.002_25000"]
# The folder, the runs that are fitted, and those that are forecast.
Split = tuple[str, list[str], str]
SPLITS: dict[str, Split] = {
    "luo-25m": ("luo-25m", LUO, "*.csv"),
    "luo-100m": ("luo-100m", LUO, "*.csv"),
    "haegele-124m, from one run": ("haegele-124m", ["linear0.8_lr0.001_25000"], "*_lr0.001_*"),
    "haegele-124m, from three rates": ("haegele-124m", THREE_RATES, "*.csv"),
}
FIRST_SCORED_STEP = 2000
NETWORKS = ["transformer on words", "MLP of six layers, Fashion", "pooled CNN, Fashion"]


def fit(split: Split) -> FittedProfile:
    folder, given, _ = split
    return Profile.from_logs([LOGS / folder / f"{name}.csv" for name in given])


def unseen(split: Split) -> pd.DataFrame:
    """Each run that is not fitted, with its forecast's mean error, and its real and forecast ends."""
    (folder, given, pattern), profile, rows = split, fit(split), {}
    for path in sorted((LOGS / folder).glob(pattern)):
        log = pd.read_csv(path)
        rated, scored = (
            log.dropna(subset="lr"),
            log.dropna(subset="loss").query(f"step >= {FIRST_SCORED_STEP}"),
        )
        rates = np.interp(np.arange(scored.step.max()), [0, *rated.step], [0, *rated.lr])
        curve = profile.forecast(Plan.from_rates(rates), at=scored.step)
        error = np.abs(curve.loss / scored.loss - 1).mean()
        rows[path.stem] = (error, scored.loss.iloc[-1], curve.final_loss, *(curve.interval or ()))
    return pd.DataFrame(rows, ["error", "real", "forecast", "low", "high"]).T.drop(given, errors="ignore")


def regret(runs: pd.DataFrame) -> float:
    """How far above the best run of 50,000 steps the one with the lowest forecast ends."""
    long = runs.filter(like="_50000", axis=0)
    return float(long.real[long.forecast.idxmin()] / long.real.min() - 1)


def other_splits() -> Iterator[Split]:
    """One to three runs of about 25,000 steps, with a decay in the first."""
    random = Random(0)
    for folder in 15 * ["luo-25m", "luo-100m", "haegele-124m", "haegele-124m"]:
        short = sorted(path.stem for path in (LOGS / folder).glob("*_2[45]000.csv"))
        first = random.choice([name for name in short if name.startswith(("cos", "linear0.8", "wsd"))])
        given = sorted({first, *random.sample(short, random.randrange(3))})
        rates = {name.split("_")[1] for name in given}
        is_alike = folder.startswith("luo") or {"lr0.0005", "lr0.002"} <= rates
        yield folder, given, "*.csv" if is_alike else f"*_{first.split('_')[1]}_*"


def published() -> None:
    print("| logs | runs | mean error | at the end | in the 80% interval |\n|---|---|---|---|---|")
    scored = {name: unseen(split) for name, split in SPLITS.items()}
    drawn = pd.concat(map(unseen, other_splits()))
    for split, runs in [*scored.items(), ("all", pd.concat(scored.values())), ("60 drawn splits", drawn)]:
        final, held = (runs.forecast / runs.real - 1).abs().mean(), runs.real.between(runs.low, runs.high)
        print(f"| {split} | {len(runs)} | {runs.error.mean():.3%} | {final:.3%} | {held.sum()} |")
    print(
        f"The run that is picked ends {regret(scored['haegele-124m, from three rates']):.3%} above the best."
    )


def speed() -> None:
    def report(name: str, work: Any) -> None:
        print(f"{name}: {1e3 * min(repeat(work, number=1, repeat=5)):.0f} ms")

    for name, split in SPLITS.items():
        report(f"fit, {name}", partial(fit, split))
    report("fit, all 52 runs of haegele-124m", partial(Profile.from_logs, LOGS / "haegele-124m"))
    report("advice", partial(fit(SPLITS["haegele-124m, from three rates"]).advise, steps=50_000))
    step = np.arange(1, 1_000_001)
    lr = Plan(3e-4, steps=len(step), schedule="cosine", warmup=2000).rates()
    noise = 0.1 * np.random.default_rng(0).standard_normal(len(step))
    log = pd.DataFrame(
        {"step": step, "lr": lr, "loss": 2.5 + 4 * (1 + lr.cumsum()) ** -0.5 + 300 * lr + noise}
    )
    report("a million rows in a frame", partial(Profile.from_logs, log))
    with tempfile.TemporaryDirectory() as folder:
        table, lines = Path(folder, "log.csv"), Path(folder, "log.jsonl")
        log.to_csv(table, index=False)
        log.to_json(lines, orient="records", lines=True)
        for path in (table, lines):
            report(f"a million rows in {path.name}", partial(Profile.from_logs, path))


def logged_run(setup: Any, plan: Plan, seed: int, evaluations: int = 200) -> pd.DataFrame:
    setup = replace(setup, steps=plan.steps, schedule=plan.schedule, warmup=plan.warmup)
    model, rates, rows = setup.model(seed), plan.rates(), []
    for step, _ in enumerate(setup.losses(model, setup.adamw(model, plan.lr)), 1):
        rows.append({"step": step, "lr": rates[step - 1]})
        if step % (setup.steps // evaluations) == 0:
            rows[-1]["val_loss"] = setup.held_out_loss(model)
            model.train()
    return pd.DataFrame(rows)


def first_plans(lr: float, steps: int) -> list[Plan]:
    """Three runs that one might have at hand."""
    tried = [(lr / 2, "cosine"), (lr, "wsd:0:0.3"), (2 * lr, "cosine")]
    return [Plan(rate, steps=steps, schedule=schedule, warmup=steps // 20) for rate, schedule in tried]


def networks() -> None:
    """Advice for twice the length of three logged runs. A real loss is the mean of four new seeds."""
    import adamw_problems
    import torch

    torch.set_num_threads(1)
    print("| network | advice | forecast | real | off by | against cosine |\n|---|---|---|---|---|---|")
    # Language models see each row once, as large ones do.
    fresh = [
        adamw_problems.language("post-norm transformer on letters", False, 48, 1, 1000, post=True),
        adamw_problems.language("LSTM on words", True, 32, 0, 1000),
    ]
    for setup in [*(setup for setup in adamw_problems.put_aside() if setup.name in NETWORKS), *fresh]:
        logs = [logged_run(setup, plan, seed) for seed, plan in enumerate(first_plans(4e-3, setup.steps))]
        advice = Profile.from_logs(logs).advise(steps=2 * setup.steps)
        plan, forecast, high = advice.plan, advice.curve.final_loss, advice.curve.high[-1]
        real, cosine = (
            fmean(logged_run(setup, each, seed, 1).val_loss.iloc[-1] for seed in range(3, 7))
            for each in (plan, replace(plan, schedule="cosine"))
        )
        print(
            f"| {setup.name} | {plan.lr:.2g}, {plan.schedule} "
            f"| {forecast:.4g} ± {high / forecast - 1:.1%} | {real:.4g} "
            f"| {real / forecast - 1:+.1%} | {real / cosine - 1:+.2%} |",
            flush=True,
        )


def example() -> None:
    import adamw_problems

    setup = next(setup for setup in adamw_problems.development() if setup.name == "transformer on letters")
    plans = [*first_plans(8e-3, 1500)[::2], Plan(8e-3, steps=1000, warmup=75)]
    for name, plan in zip(["cosine-low", "cosine-high", "constant"], plans, strict=True):
        log = logged_run(setup, plan, 0, plan.steps // 25).dropna()
        log.to_csv(ROOT / "examples" / "logs" / f"{name}.csv", index=False, float_format="%.5g")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (published, speed, networks, example)}
    for name in sys.argv[1:] or ["published", "speed", "networks"]:
        parts[name]()
