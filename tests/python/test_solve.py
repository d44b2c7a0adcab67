import signal
import time
import tracemalloc

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import stepsize

METHODS = ["auto", "direct", "krylov", "kaczmarz", "svrg"]


def reference(X, y, ridge=0.0, intercept=True, weights=None):
    """The least-norm solution by NumPy's SVD."""
    X, y = np.asarray(X, float), np.asarray(y, float)
    share = np.ones(len(X)) / len(X) if weights is None else weights / weights.sum()
    x_mean, y_mean = intercept * (share @ X), intercept * (share @ y)
    A = np.vstack([(X - x_mean) * np.sqrt(share)[:, None], np.sqrt(ridge) * np.eye(X.shape[1])])
    b = np.concatenate([((y - y_mean).T * np.sqrt(share)).T, np.zeros((X.shape[1], *y.shape[1:]))])
    coef = np.linalg.lstsq(A, b, rcond=1e-12)[0]
    return stepsize.Model(coef.T, y_mean - x_mean @ coef)


def relative_excess(fit, X, y):
    """(L - L*) / (L0 - L*), from the predictions of NumPy's solution on scaled columns."""
    Z = (X - X.mean(0, dtype=float)) / np.where(X.std(0) > 0, X.std(0), 1)
    best = reference(Z, y).predict(Z)
    return np.mean((fit.predict(X) - best) ** 2) / best.var()


def problem(rows, columns, seed=0, targets=()):
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((rows, columns)) + 0.5) * (rng.random((rows, columns)) < 0.6)
    return X, X @ rng.standard_normal((columns, *targets)) + rng.standard_normal((rows, *targets)) + 3


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, np.float32, sp.csr_array])
@pytest.mark.parametrize("shape", [(1500, 11), (25, 70)])
@pytest.mark.parametrize("ridge", [0.0, 0.05])
def test_every_method_matches_numpy(method, layout, shape, ridge):
    X, y = problem(*shape, targets=(2,))
    X = np.float32(X).astype(float)
    weights = np.arange(len(X)) % 4.0
    poisoned = np.where(weights[:, None] == 0, np.nan, X)
    for intercept in (True, False):
        fit = stepsize.solve(layout(poisoned), y, ridge, 1e-13, method, intercept, weights=weights)
        expected = reference(X, y, ridge, intercept, weights)
        assert fit.status == "converged", fit.message
        assert fit.method == method.replace("auto", "direct")
        np.testing.assert_allclose(fit.coef, expected.coef, atol=1e-5)
        np.testing.assert_allclose(fit.intercept, expected.intercept, atol=1e-5)
        errors = np.average((X @ fit.coef.T + fit.intercept - y) ** 2, 0, weights).sum()
        assert fit.loss == pytest.approx((errors + ridge * np.sum(fit.coef**2)) / 2, abs=1e-12)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
def test_standardize_puts_the_ridge_on_scaled_columns(method, layout):
    X, y = problem(200, 6)
    X *= 10.0 ** np.arange(-3, 3)
    fit = stepsize.solve(layout(X), y, 0.3, 1e-13, method, standardize=True)
    np.testing.assert_allclose(fit.coef * X.std(0), reference(X / X.std(0), y, 0.3).coef, atol=1e-5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rows", [60, 3000])
def test_dependent_constant_and_empty_columns_get_the_least_norm(method, rows):
    X, y = problem(rows, 4)
    levels = np.eye(3)[np.arange(rows) % 3]
    X = np.column_stack([X, 2 * X[:, 0] - X[:, 1], levels, np.full(rows, 7.0), np.zeros(rows)])
    for intercept in (True, False):
        fit = stepsize.solve(X, y, tol=1e-13, method=method, intercept=intercept)
        assert fit.status == "converged", fit.message
        np.testing.assert_allclose(fit.coef, reference(X, y, intercept=intercept).coef, atol=1e-5)
        assert fit.rank == (7 - intercept if fit.method == "direct" else None)


def test_wide_data_with_repeated_rows():
    X, y = problem(20, 50)
    X[7] = X[3]
    fit = stepsize.solve(X, y)
    assert (fit.status, fit.rank) == ("converged", 18)
    np.testing.assert_allclose(fit.coef, reference(X, y).coef, atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_wild_scales(method):
    X, y = problem(400, 9)
    X *= 10.0 ** np.arange(-20, 21, 5)
    fit = stepsize.solve(X, y, method=method)
    assert fit.status == "converged" and relative_excess(fit, X, y) <= 1e-8


def test_a_repeated_column_among_wild_scales_is_shared_evenly():
    X, y = problem(400, 3)
    X = X[:, [0, 1, 2, 2]] * [1e-8, 1, 1e8, 1e8]
    fit = stepsize.solve(X, y)
    assert fit.coef[2] == pytest.approx(fit.coef[3], rel=1e-9) and relative_excess(fit, X, y) < 1e-20


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(300, 20), (4000, 20), (2500, 400)])
@pytest.mark.parametrize("gap, dtype", [(1e-3, np.float32), (1e-7, np.float64)])
def test_a_signal_between_two_nearly_equal_columns_is_not_overlooked(method, shape, gap, dtype):
    X, y = problem(*shape)
    hidden = np.random.default_rng(1).standard_normal(len(X))
    X[:, 1] = X[:, 0] + gap * hidden
    X, y = X.astype(dtype), y + hidden
    fit = stepsize.solve(X, y, tol=1e-4, method=method, max_passes=300)
    assert relative_excess(fit, X, y) <= max(fit.excess, 1e-14)
    assert fit.status == "converged" or method == "kaczmarz"


@pytest.mark.parametrize("method", ["krylov", "kaczmarz", "svrg"])
def test_running_out_of_passes_is_said(method):
    X, y = problem(200, 100)
    fit = stepsize.solve(X, y, method=method, max_passes=8)
    assert fit.status == "out-of-budget" and "raise max_passes" in fit.message
    assert 1e-8 < relative_excess(fit, X, y) <= fit.excess


@pytest.mark.parametrize("method", METHODS)
def test_a_tolerance_below_rounding_stalls(method):
    fit = stepsize.solve(*problem(200, 10), ridge=0.01, tol=1e-60, method=method)
    assert fit.status == "stalled" and "raise tol" in fit.message


@pytest.mark.parametrize("method", METHODS)
def test_nothing_to_fit(method):
    X, y = problem(10, 3)
    for features, target in [(X, np.full(10, 2.0)), (np.zeros((10, 3)), y), (X[:1], y[:1])]:
        for ridge in (0, 1):
            fit = stepsize.solve(features, target, ridge, method=method)
            assert fit.status == "converged" and not fit.coef.any()
            assert fit.intercept == pytest.approx(target.mean())


def test_auto_picks_by_cost():
    rng = np.random.default_rng(0)
    text = sp.random_array((3000, 20000), density=0.002, rng=rng, format="csr") / 4
    fit = stepsize.solve(text, rng.standard_normal(3000), ridge=1 / 3000)
    assert (fit.method, fit.status) == ("kaczmarz", "converged")
    assert fit.rates.observed <= fit.rates.bound
    X = rng.standard_normal((30000, 800), np.float32)
    fit = stepsize.solve(X, X[:, 0], tol=1e-4)
    assert (fit.method, fit.status) == ("krylov", "converged") and fit.passes < 15
    assert np.var(fit.predict(X) - X[:, 0]) < 1e-4


def test_a_small_sparse_problem_with_a_ridge_is_iterated_on():
    rng = np.random.default_rng(0)
    X, y = sp.random_array((1500, 600), density=0.01, rng=rng, format="csr"), rng.standard_normal(1500)
    fit = stepsize.solve(X, y, ridge=1 / 1500)
    assert (fit.method, fit.status) == ("krylov", "converged")
    best = reference(X.toarray(), y, 1 / 1500).predict(X)
    assert np.mean((fit.predict(X) - best) ** 2) <= 1e-8 * y.var()


@pytest.mark.parametrize("gap, ridge, size", [(1, 0.1, 1), (1, 0.1, 1e25), (1, 0.1, 1e-25), (1e-4, 1e-9, 1)])
def test_wide_single_precision_data_is_solved_in_full_precision(gap, ridge, size):
    X, y = problem(60, 300, targets=(2,))
    X[1] = X[0] + gap * X[1]
    X, weights = np.float32(X * size), np.arange(1, 61) % 5 / 2
    fit = stepsize.solve(X, y, ridge * size**2, weights=weights)
    assert (fit.method, fit.status) == ("direct", "converged")
    expected = reference(np.float64(X) / size, y, ridge, weights=weights).coef
    assert np.linalg.norm(fit.coef * size - expected) <= 1e-7 * np.linalg.norm(expected)


@pytest.mark.parametrize("block", [1, 16])
def test_kaczmarz_reports_its_rates(block):
    X, _ = problem(300, 60)
    fit = stepsize.solve(X, X.sum(1), tol=1e-20, method="kaczmarz", intercept=False, block=block)
    assert fit.status == "converged"
    assert fit.rates.demmel == pytest.approx(np.linalg.norm(X) / np.linalg.svdvals(X)[-1])
    assert fit.rates.bound == pytest.approx(1 - fit.rates.demmel**-2)
    assert block > 1 or fit.rates.observed <= fit.rates.bound


def test_bad_input_is_named():
    X, y = problem(10, 3)
    for arguments, words in [
        ({"tol": 0}, "tol is 0"),
        ({"tol": np.nan}, "tol is NaN"),
        ({"ridge": -1}, "ridge is -1"),
        ({"method": "qr"}, "unknown method"),
        ({"block": 0}, "block is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"weights": np.zeros(10)}, "no rows"),
    ]:
        with pytest.raises(ValueError, match=words):
            stepsize.solve(X, y, **arguments)
    with pytest.raises(ValueError, match="use krylov"):
        stepsize.solve(sp.eye_array(9000), np.arange(9000), method="direct")
    fit = stepsize.solve(X, y)
    with pytest.raises(ValueError, match="2 columns but the model has 3"):
        fit.predict(X[:, :2])
    X[4, 2] = np.inf
    for work in (lambda: stepsize.solve(X, y), lambda: fit.predict(X)):
        with pytest.raises(ValueError, match="row 4, column 2"):
            work()


@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, np.float32, sp.csr_array])
def test_predict(layout):
    X, y = problem(700, 13, targets=(3,))
    fit = stepsize.solve(X, y)
    np.testing.assert_allclose(fit.predict(layout(X)), X @ fit.coef.T + fit.intercept, atol=1e-5)
    assert fit.predict(X[:0]).shape == (0, 3) and stepsize.solve(X, y[:, 0]).predict(X).shape == (700,)


def test_ctrl_c_stops_a_long_solve():
    X = np.vander(np.linspace(0, 1, 2000), 12)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        stepsize.solve(X, np.sin(9 * X[:, -2]), tol=1e-15, method="kaczmarz", max_passes=10**7)
    signal.signal(signal.SIGALRM, previous)
    assert time.monotonic() - start < 10


# Inputs that trip other tools.


@pytest.mark.parametrize("method", METHODS)
def test_a_raw_line(method):
    x = np.random.default_rng(0).uniform(0, 1000, 200)
    fit = stepsize.solve(x, 3 * x + 5, method=method)
    assert (fit.coef[0], fit.intercept) == pytest.approx((3, 5))


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 2000))
    y = X @ rng.standard_normal(2000)
    fit = stepsize.solve(X, y)
    np.testing.assert_allclose(fit.predict(X), y, atol=1e-10)
    np.testing.assert_allclose(fit.coef, np.linalg.pinv(X - X.mean(0), 1e-10) @ y, atol=1e-10)


def test_a_column_of_ones_beside_the_intercept():
    X, y = problem(50, 3)
    ones = np.column_stack([np.ones(50), X])
    np.testing.assert_allclose(stepsize.solve(ones, y).predict(ones), reference(X, y).predict(X))


def test_weights_act_as_repeats():
    X, y = problem(50, 3)
    weights = np.array([1000] * 5 + [0] + [1] * 44)
    repeated = stepsize.solve(X.repeat(weights, 0), y.repeat(weights))
    np.testing.assert_allclose(stepsize.solve(X, y, weights=weights).coef, repeated.coef)


def test_float32_is_not_copied_and_agrees_with_float64():
    X, y = problem(100_000, 50)
    X = np.float32(X)
    tracemalloc.start()
    fit = stepsize.solve(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 10
    np.testing.assert_allclose(fit.coef, stepsize.solve(X.astype(float), y).coef, rtol=1e-10)


@pytest.mark.parametrize("method", METHODS)
def test_the_scale_of_y_changes_nothing(method):
    X, y = problem(200, 10)
    fits = {scale: stepsize.solve(X, scale * y, method=method) for scale in (1e-6, 1, 1e6)}
    for scale, fit in fits.items():
        assert fit.status == "converged" and relative_excess(fit, X, scale * y) <= 1e-8
        np.testing.assert_allclose(fit.coef / scale, fits[1].coef)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("lengths", [(1, 1, 1), (1, 10, 0.1)])
def test_inconsistent_equations(method, lengths):
    x = np.array(lengths, float)
    y = x * [0, 1, 5]
    fit = stepsize.solve(x, y, method=method, intercept=False)
    assert fit.status == "converged" and fit.coef[0] == pytest.approx(x @ y / (x @ x), rel=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
def test_a_row_of_zeros(method, layout):
    fit = stepsize.solve(layout([[1.0, 0], [0, 0], [0, 1]]), [1, 7, 2], method=method, intercept=False)
    assert fit.status == "converged" and fit.coef == pytest.approx([1, 2], rel=1e-4)


# Real data.


@pytest.mark.parametrize("method", ["auto", "krylov"])
@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
def test_raw_tables(table, method, layout):
    X, y = table
    fit = stepsize.solve(layout(X), y, method=method)
    assert fit.status == "converged" and relative_excess(fit, X, y) <= (1e-16 if method == "auto" else 1e-8)


@pytest.mark.parametrize("method", ["auto", "krylov"])
@pytest.mark.parametrize("name, norm", [("well1850", 1.27813935), ("illc1033", 0.75215787)])
def test_known_residual_norms(shared, method, name, norm):
    A, b = (scipy.io.mmread(shared / "harwell-boeing" / f"{name}{part}.mtx") for part in ("", "_b"))
    fit = stepsize.solve(
        A, b.ravel(), intercept=False, method=method, tol=1e-8 if method == "auto" else 1e-16
    )
    assert fit.status == "converged" and np.linalg.norm(A @ fit.coef - b.ravel()) == pytest.approx(
        norm, abs=1e-8
    )


@pytest.mark.parametrize("name", ["Filip", "Longley", "NoInt1", "Norris", "Pontius", "Wampler1", "Wampler5"])
def test_certified_values(shared, name):
    arrays = np.load(shared / "nist" / f"{name}.npz")
    X, y, beta = arrays["X"], arrays["y"], arrays["beta"]

    def digits(coef):
        return -np.log10(np.abs(coef / beta - 1).max() + 1e-15)

    norms = np.linalg.norm(X, axis=0)
    theirs = digits(np.linalg.lstsq(X / norms, y)[0] / norms)
    fit = stepsize.solve(X, y, intercept=False)
    assert fit.status == "converged" and digits(fit.coef) >= theirs - 1
    if name != "NoInt1":
        fit = stepsize.solve(X[:, 1:], y)
        assert fit.status == "converged" and digits(np.append(fit.intercept, fit.coef)) >= theirs - 1


@pytest.mark.parametrize("ridge", [0.0, 0.01])
@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"standardize": True}])
def test_very_sparse_wide_rows_give_the_answer_of_their_dense_copy(options, ridge):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(43, 900)) * (rng.random((43, 900)) < 0.02)
    y, weights = rng.normal(size=(43, 2)), rng.integers(0, 4, 43)
    dense, sparse = (
        stepsize.solve(form(X), y, ridge, method="direct", weights=weights, **options)
        for form in (np.asarray, sp.csr_array)
    )
    assert sparse.coef == pytest.approx(dense.coef, abs=1e-10) and sparse.passes <= dense.passes + 2
