import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from stepsize.sklearn import Regressor


def stream(X, y, size, model=None, weights=None):
    model = model or Regressor()
    for start in range(0, len(y), size):
        part = slice(start, start + size)
        model.partial_fit(X[part], y[part], None if weights is None else weights[part])
    return model


@parametrize_with_checks([Regressor(), Regressor(alpha=0.01, fit_intercept=False)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_alpha_is_sgd_regressors():
    X, y = load_diabetes(return_X_y=True)
    X, y = scale(X), scale(y)
    theirs = SGDRegressor(alpha=0.5, max_iter=300, tol=None, average=True, random_state=0).fit(X, y)
    np.testing.assert_allclose(Regressor(0.5).fit(X, y).coef_, theirs.coef_, atol=2e-3)


def test_dense_and_sparse_give_the_same_fit():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    dense, sparse = Regressor().fit(X, y), Regressor().fit(sp.csr_array(X), y)
    np.testing.assert_allclose([*sparse.coef_, sparse.intercept_], [*dense.coef_, dense.intercept_])


def test_pipelines_and_searches():
    search = GridSearchCV(make_pipeline(StandardScaler(), Regressor()), {"regressor__alpha": [0.01, 100]})
    assert search.fit(*load_diabetes(return_X_y=True)).best_params_ == {"regressor__alpha": 0.01}


def test_falling_short_warns():
    with pytest.warns(ConvergenceWarning, match="stalled"):
        Regressor(tol=1e-60).fit(*load_diabetes(return_X_y=True))


@pytest.mark.parametrize("size", [1, 7, 500])
@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
def test_partial_fit_is_exact_through_a_fit_and_a_pickle(size, layout):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    y, weights = np.column_stack([y, y**0.5]), np.arange(1, 443) % 3
    model = pickle.loads(pickle.dumps(Regressor(0.1).fit(X[:50], y[:50], weights[:50])))
    stream(layout(X[50:]), y[50:], size, model, weights[50:])
    expected = Ridge(0.1 * weights.sum()).fit(X, y, weights)
    np.testing.assert_allclose(model.coef_, expected.coef_)
    np.testing.assert_allclose(model.intercept_, expected.intercept_)


def test_a_refused_chunk_changes_nothing():
    X, y = load_diabetes(return_X_y=True)
    model = Regressor().partial_fit(X[:200], y[:200])
    with pytest.raises(ValueError, match="targets"):
        model.partial_fit(X, np.column_stack([y, y]))
    np.testing.assert_allclose(model.partial_fit(X[200:], y[200:]).coef_, Regressor().fit(X, y).coef_)


@pytest.mark.parametrize("columns", [1, 1100])
def test_a_stream_of_growing_rows(columns):
    model, X = Regressor(), np.zeros((1, columns))
    for X[0, 0] in range(1, 1001):
        assert abs(model.partial_fit(X, 3 * X[:, 0] + 1).coef_[0]) < 10
    assert model.coef_[0] == pytest.approx(3, rel=1e-3)


@pytest.mark.parametrize("size", [20, 2000])
@pytest.mark.parametrize("sparse", [False, True])
def test_one_pass_over_wide_raw_rows(size, sparse):
    rng = np.random.default_rng(0)
    X = sp.random_array((12000, 1100), density=0.02, rng=rng, format="csr")
    y = X @ rng.standard_normal(1100) + 0.3 * rng.standard_normal(12000) + 50
    X = X if sparse else (X.toarray() + 100) * np.logspace(-3, 3, 1100)
    assert stream(X, y, size).score(X, y) > Regressor().fit(X, y).score(X, y) - 0.05


@pytest.mark.parametrize("size", [37, 1000])
def test_raw_tables(table, size):
    X, y = table
    Z = np.column_stack([scale(X), np.ones(len(y))])
    best = 1 - np.var(Z @ np.linalg.lstsq(Z, y, rcond=1e-10)[0] - y) / y.var()
    order = np.random.default_rng(0).permutation(len(y))
    assert Regressor().fit(X, y).score(X, y) == pytest.approx(best, abs=1e-10)
    assert stream(X[order], y[order], size).score(X, y) == pytest.approx(best, abs=1e-8)
