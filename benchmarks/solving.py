"""`solve` against its peers, from arrays to a relative excess loss of 1e-4."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import kaczmarz
import numpy as np
import problems
import scipy.linalg
import scipy.sparse.linalg
from cyanure.estimators import Regression
from harness import Row, comparisons, race
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from tolerance import TOL, Fit, fewest_iterations, to_tolerance

import stepsize


def gram_cholesky(X: Any, y: Any, ridge: float) -> Fit:
    rows = len(X)
    mean, y_mean = np.ones(rows, X.dtype) @ X / rows, y.mean()
    gram = X.T @ X / rows - np.outer(mean, mean)
    gram[np.diag_indices_from(gram)] += ridge
    factor = scipy.linalg.cho_factor(gram, overwrite_a=True, check_finite=False)
    coef = scipy.linalg.cho_solve(factor, (y - y_mean) @ X / rows, check_finite=False)
    return coef, y_mean - mean @ coef


def scipy_lsqr(X: Any, y: Any, ridge: float, iterations: int) -> Fit:
    rows = X.shape[0]
    mean = np.ones(rows, X.dtype) @ X / rows

    def times(w: Any) -> Any:
        return X @ w.astype(X.dtype) - mean @ w

    def transposed_times(r: Any) -> Any:
        return X.T @ r.astype(X.dtype) - mean * r.sum()

    centred = scipy.sparse.linalg.LinearOperator(X.shape, times, transposed_times, dtype=X.dtype)
    coef = scipy.sparse.linalg.lsqr(centred, y - y.mean(), (rows * ridge) ** 0.5, 0, 0, 0, iterations)[0]
    return coef, y.mean() - mean @ coef


def ridge_solver(solver: str, X: Any, y: Any, ridge: float, iterations: int = 1) -> Fit:
    stop = {"max_iter": iterations, "tol": 0}
    if solver == "sparse_cg":
        # On wide data it ignores max_iter, so its tolerance is tightened instead.
        stop = {"tol": max(0.7**iterations, 1e-10)}
    model = Ridge(X.shape[0] * ridge, solver=solver, random_state=0, **stop).fit(X, y)
    return model.coef_, model.intercept_


def cyanure(X: Any, y: Any, ridge: float, iterations: int) -> Fit:
    # It needs some ridge. This one moves the loss far less than the tolerance.
    settings = {"lambda_1": ridge or 1e-8, "tol": 1e-30, "duality_gap_interval": 10**6, "verbose": False}
    model = Regression(penalty="l2", fit_intercept=True, max_iter=iterations, **settings).fit(X, y)
    return np.ravel(model.coef_), np.ravel(model.intercept_)[0]


DIRECT = {"NumPy Gram + Cholesky": gram_cholesky} | {
    f"Ridge {solver}": partial(ridge_solver, solver) for solver in ("cholesky", "svd")
}
ITERATIVE = {"SciPy LSQR": scipy_lsqr, "cyanure": cyanure} | {
    f"Ridge {solver}": partial(ridge_solver, solver) for solver in ("lsqr", "sparse_cg", "sag", "saga")
}


def compare(name: str, X: Any, y: Any, ridge: float, peers: list[str], rounds: int) -> Iterator[Row]:
    def loss(coef: Any, intercept: Any) -> float:
        errors = X @ np.asarray(coef, X.dtype) + np.float64(intercept) - y
        return float(np.mean(errors**2) + ridge * np.sum(np.square(coef, dtype=float))) / 2

    direct, iterative = (
        {name: partial(kind[name], X, y, ridge) for name in peers if name in kind}
        for kind in (DIRECT, ITERATIVE)
    )
    solve = partial(stepsize.solve, X, y, ridge)
    return to_tolerance(name, solve, loss, float(np.var(y, dtype=float)) / 2, direct, iterative, rounds)


def against_kaczmarz_algorithms() -> Row:
    rng = np.random.default_rng(0)
    A = rng.standard_normal((2000, 200))
    b = A @ rng.standard_normal(200)

    def theirs(steps: int) -> Any:
        np.random.seed(0)
        return kaczmarz.SVRandom.solve(A, b, maxiter=steps, tol=None)

    def reaches(coef: Any) -> bool:
        return bool(np.mean((A @ coef - b) ** 2) <= TOL * b.var())

    ours = partial(stepsize.solve, A, b, tol=TOL, method="kaczmarz", intercept=False)
    steps = fewest_iterations(lambda steps: reaches(theirs(steps)), np.inf)
    if steps is None or not reaches(ours().coef):
        raise AssertionError("Kaczmarz missed the tolerance on a consistent system")
    times = race({"ours": ours, "theirs": partial(theirs, steps)})
    task = "Kaczmarz to 1e-4, 2,000 x 200, consistent"
    return Row(task, times["ours"], "kaczmarz-algorithms", times["theirs"], "ours with the Demmel number")


def against_the_machine() -> Iterator[Row]:
    X, y = problems.fashion_mnist()
    square = np.ones((3000, 3000), np.float32)
    solve = partial(stepsize.solve, X, y, tol=TOL)
    times = race(
        {
            "auto": solve,
            "direct": partial(solve, method="direct"),
            "memory": X.max,
            "peak": lambda: square @ square,
        }
    )
    yield Row(
        "solve to 1e-4, Fashion-MNIST",
        times["auto"],
        "one pass over memory",
        times["memory"],
        "the machine's limit",
    )
    gram_at_peak = times["peak"] * X.size * X.shape[1] / 2 / len(square) ** 3
    task = "direct solve, Fashion-MNIST"
    yield Row(
        task,
        times["direct"],
        "its Gram matrix at peak matrix multiplication",
        gram_at_peak,
        "the machine's limit",
    )


def rows() -> Iterator[Row]:
    warnings.simplefilter("ignore")
    X, y = problems.imdb()
    sparse_peers = ["Ridge lsqr", "Ridge sparse_cg", "SciPy LSQR", "cyanure"]
    yield from compare("IMDB tf-idf, ridge", X, y, 1 / len(y), sparse_peers, 5)
    large_peers = ["NumPy Gram + Cholesky", "SciPy LSQR", "cyanure"]
    yield from compare("50,000 x 4,096 f32", *problems.power_law(), 0.0, large_peers, 2)
    yield from compare(
        "Fashion-MNIST f32", *problems.fashion_mnist(), 0.0, [*large_peers, "Ridge cholesky"], 3
    )
    yield from compare(
        "diamonds",
        *problems.diamonds(),
        0.0,
        [*DIRECT, "Ridge lsqr", "Ridge sparse_cg", "Ridge sag", "Ridge saga"],
        7,
    )
    yield from compare("diabetes, 442 x 10", *load_diabetes(return_X_y=True), 0.0, [*DIRECT], 7)
    yield against_kaczmarz_algorithms()
    yield from against_the_machine()


def table() -> Iterator[list[str]]:
    return comparisons(rows())
