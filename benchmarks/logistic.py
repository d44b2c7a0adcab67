"""`solve` for cross-entropy against its peers, from arrays to a relative excess loss of 1e-4."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import problems
from cyanure.estimators import Classifier
from glum import GeneralizedLinearRegressor
from harness import Row, comparisons
from scipy import special
from sklearn.linear_model import LogisticRegression
from tolerance import Fit, to_tolerance

import stepsize

SOLVERS = ["lbfgs", "newton-cg", "newton-cholesky", "liblinear", "sag", "saga"]
TABLES = ["diabetes", "digits", "wine_quality", "california", "diamonds", "ames"]


def scikit_learn(solver: str, X: Any, y: Any, ridge: float, iterations: int) -> Fit:
    # liblinear penalises its intercept, and a larger constant column makes that slight.
    settings = {"max_iter": iterations, "tol": 1e-30, "intercept_scaling": 10, "random_state": 0}
    model = LogisticRegression(C=1 / (ridge * len(y)), solver=solver, **settings).fit(X, y)
    return model.coef_, model.intercept_


def cyanure(X: Any, y: Any, ridge: float, iterations: int) -> Fit:
    loss = "logistic" if y.max() == 1 else "multiclass-logistic"
    settings = {"lambda_1": ridge, "tol": 1e-30, "duality_gap_interval": 10**6, "verbose": False}
    model = Classifier(loss=loss, penalty="l2", fit_intercept=True, max_iter=iterations, **settings).fit(X, y)
    return np.reshape(model.coef_, (X.shape[1], -1)).T, np.ravel(model.intercept_)


def glum(X: Any, y: Any, ridge: float, iterations: int) -> Fit:
    model = GeneralizedLinearRegressor(
        family="binomial", alpha=ridge, max_iter=iterations, gradient_tol=1e-30
    )
    return model.fit(X, y).coef_, model.intercept_


def compare(name: str, X: Any, y: Any, ridge: float, rounds: int, others: bool = True) -> Iterator[Row]:
    shares = np.bincount(y) / len(y)
    is_binary, has_room = len(shares) == 2, X.shape[1] < 10_000

    def loss(coef: Any, intercept: Any) -> float:
        coef = np.atleast_2d(coef)
        logits = (X @ coef.T.astype(X.dtype)).astype(float) + intercept
        logits = np.pad(logits, ((0, 0), (is_binary * 1, 0)))
        cross_entropy = -special.log_softmax(logits, 1)[np.arange(len(y)), y].mean()
        return float(cross_entropy + ridge * np.sum(np.square(coef, dtype=float)) / 2)

    # liblinear and glum have no softmax. A whole Hessian of 27,271 columns does not fit in memory.
    left_out = ["liblinear"] * (not is_binary) + ["newton-cholesky"] * (not has_room)
    peers = {
        f"LogisticRegression {name}": partial(scikit_learn, name) for name in SOLVERS if name not in left_out
    }
    if others:
        peers |= {"cyanure": partial(cyanure)} | ({"glum": partial(glum)} if is_binary and has_room else {})
    solve = partial(stepsize.solve, X, y, ridge, loss="logistic" if is_binary else "softmax")
    iterative = {name: partial(peer, X, y, ridge) for name, peer in peers.items()}
    return to_tolerance(name, solve, loss, float(special.entr(shares).sum()), {}, iterative, rounds)


def rows() -> Iterator[Row]:
    """Every peer on the large problems, and the fastest solver of scikit-learn on the tables."""
    warnings.simplefilter("ignore")
    X, y = problems.imdb()
    yield from compare("IMDB tf-idf, logistic", X, y.astype(int), 1 / len(y), 3)
    X, y = problems.fashion_mnist()
    yield from compare("Fashion-MNIST, shirts", X, (y == 6).astype(int), 1e-4, 2)
    yield from compare("Fashion-MNIST, softmax", X, y.astype(int), 1e-4, 1)
    for name in TABLES:
        arrays = np.load(problems.ROOT.parent / "shared" / "data" / f"{name}.npz")
        X, y = arrays["X"], problems.labels(arrays["y"])
        standardised = (X - X.mean(0)) / np.where(X.std(0) > 0, X.std(0), 1)
        for kind, columns in [("raw", X), ("standardised", standardised)]:
            yield next(compare(f"{name}, {kind}", columns, y, 1 / len(y), 3, others=False))


def table() -> Iterator[list[str]]:
    return comparisons(rows())
