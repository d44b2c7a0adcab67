"""Advice, profiles and forecasts against sweeps, epochs and the plain recursion."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import problems
from harness import Row, comparisons, race
from sklearn.linear_model import SGDRegressor

import stepsize

RATES, EPOCHS = 13, 10


def fit(X: Any, y: Any, lr: float, epochs: int) -> None:
    SGDRegressor(penalty=None, learning_rate="constant", eta0=lr, max_iter=epochs, tol=None).fit(X, y)


def sweep(X: Any, y: Any, highest: float) -> None:
    for lr in np.geomspace(highest / 1000, highest, RATES):
        fit(X, y, lr, EPOCHS)


def plain_recursion(dimension: int, steps: int) -> None:
    eigenvalues, errors = 1 / np.arange(1, dimension + 1), np.ones(dimension)
    for rate in np.linspace(0.05, 0, steps):
        noise = eigenvalues * (eigenvalues * errors + eigenvalues @ errors + 1)
        errors = (1 - rate * eigenvalues) ** 2 * errors + rate**2 * noise


def rows() -> Iterator[Row]:
    X, y = problems.fashion_mnist()
    one_batch = partial(stepsize.advise, X, y, epochs=EPOCHS, batch=1, schedule="constant")
    times = race({"one": one_batch, "free": partial(stepsize.advise, X, y), "5": partial(fit, X, y, 1e-4, 5)})
    swept = race({"sweep": partial(sweep, X, y, 3e-3)}, 2)["sweep"]
    rival = f"{RATES} rates x {EPOCHS} SGDRegressor epochs"
    yield Row("`advise` at one batch size, Fashion-MNIST", times["one"], rival, swept)
    yield Row("`advise` with everything free, Fashion-MNIST", times["free"], rival, swept)
    yield Row(
        "`advise` with everything free, Fashion-MNIST", times["free"], "5 SGDRegressor epochs", times["5"]
    )

    for name, (X, y), rounds in [
        ("IMDB tf-idf", problems.imdb(), 5),
        ("50,000 x 4,096", problems.power_law(), 2),
    ]:
        times = race({"ours": partial(stepsize.profile, X, y), "20": partial(fit, X, y, 1e-3, 20)}, rounds)
        yield Row(f"`profile`, {name}", times["ours"], "20 SGDRegressor epochs", times["20"])

    def law() -> None:
        stepsize.Profile.power_law(10**9, 1, noise=1).forecast(
            stepsize.Plan(0.05, 1, 10**9, schedule="linear")
        )

    times = race({"ours": law, "plain": partial(plain_recursion, 3000, 10_000)})
    rival = "NumPy's recursion, 3,000 x 10,000"
    yield Row("`forecast`, 10⁹ dimensions x 10⁹ steps", times["ours"], rival, times["plain"])

    forecast = stepsize.profile(*problems.diamonds(), standardize=True).forecast
    times = race(
        {str(n): partial(forecast, stepsize.Plan(0.01, 32, n, schedule="linear")) for n in (10**4, 10**9)}
    )
    yield Row(
        "`forecast` of 10⁹ steps, diamonds", times[str(10**9)], "the same of 10⁴ steps", times[str(10**4)]
    )


def table() -> Iterator[list[str]]:
    return comparisons(rows())
