"""`solve` for cross-entropy, Poisson and Huber, and its choice of ridge, against SciPy and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from scipy import optimize, sparse, special
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, make_classification
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, PoissonRegressor, Ridge, RidgeCV
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks
from test_command import result, run

import stepsize
from stepsize.sklearn import Classifier

LOSSES = ["logistic", "softmax", "poisson", "huber"]


def rows(loss, count=600, columns=7, seed=0):
    """Correlated columns on unlike scales, away from zero."""
    random = np.random.default_rng(seed)
    x = (
        random.standard_normal((count, columns))
        @ (np.eye(columns) + 0.3)
        * (random.random((count, columns)) < 0.7)
    )
    z = x @ random.standard_normal((columns, 4)) / columns**0.5
    y = {
        "logistic": 1.0 * (z[:, 0] + random.logistic(size=count) > 1),
        "softmax": 10.0 * (z + random.gumbel(size=z.shape)).argmax(1) - 10,
        "poisson": random.poisson(np.exp(0.5 * z[:, 0] + 1)),
        "huber": 3 * z[:, 0] + random.standard_cauchy(count),
    }[loss]
    return x * np.geomspace(0.1, 100, columns) + (np.arange(columns) == 1) * 30, y


def objective(loss, x, y, coef, intercept, ridge=0.0, weights=None, scale=1.0):
    z = x @ np.atleast_2d(coef).T.astype(float) + intercept
    if loss == "softmax":
        each = -special.log_softmax(z, 1)[np.arange(len(y)), np.unique(y, return_inverse=True)[1]]
    else:
        z = z[:, 0]
        with np.errstate(over="ignore"):
            each = {
                "logistic": np.logaddexp(0, z) - y * z,
                "poisson": np.exp(z) - y * z,
                "huber": special.huber(1, z - y),
            }[loss]
    return np.average(each, weights=weights) + 0.5 * ridge * np.sum((coef * scale) ** 2)


def least(loss, x, y, intercept=True, **given):
    """The least loss, by SciPy on numerical gradients."""
    outputs, size = len(np.unique(y)) if loss == "softmax" else 1, np.sqrt((x**2).mean(0)) + 1e-300

    def value(flat):
        weights = flat.reshape(outputs, -1)
        return objective(loss, x, y, weights[:, 1:] / size, intercept * weights[:, 0], **given)

    return optimize.minimize(value, np.zeros(outputs * (x.shape[1] + 1)), jac="3-point", tol=1e-10).fun


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("ridge", [0, 0.01])
@pytest.mark.parametrize(
    ("intercept", "standardize", "weighted"), [(1, 0, 0), (0, 0, 1), (1, 1, 1), (0, 1, 0)]
)
def test_the_loss_is_the_least_in_every_layout(loss, ridge, intercept, standardize, weighted):
    x, y = rows(loss)
    x = x.astype("f4").astype("f8")
    weights = np.random.default_rng(1).integers(0, 4, len(y)) * 1e30 if weighted else None
    deviation = np.sqrt(np.cov(x.T, aweights=weights, ddof=0).diagonal())
    given = {"ridge": ridge, "weights": weights, "scale": deviation if standardize else 1.0}
    best = least(loss, x, y, intercept, **given)
    for layout in (x, np.asfortranarray(x), x.astype("f4"), sparse.csr_array(x)):
        fit = stepsize.solve(layout, y, ridge, 1e-10, "auto", intercept, standardize, weights, loss=loss)
        assert (fit.status, fit.method, fit.ridge) == ("converged", "lbfgs", ridge)
        assert fit.loss == pytest.approx(objective(loss, x, y, fit.coef, fit.intercept, **given), abs=1e-11)
        assert fit.loss == pytest.approx(best, abs=1e-8)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("columns", "dtype", "ridge"),
    [(20, "f8", 0), (20, "f8", 1e-3), (150, "f4", 0), (150, "f4", 1e-3), (2100, "f4", 1e-2)],
)
def test_the_bound_holds(loss, columns, dtype, ridge):
    x, y = rows(loss, 4000 if columns < 1000 else 500, columns)
    x = (x / (x.std(0) if columns > 1000 else 1)).astype(dtype)
    tight = stepsize.solve(x.astype("f8"), y, ridge, 1e-12, loss=loss)
    constant = stepsize.solve(np.zeros((len(y), 1)), y, loss=loss).loss
    for tol in (1e-2, 1e-4, 1e-7):
        fit = stepsize.solve(x, y, ridge, tol, loss=loss)
        excess = objective(loss, x.astype("f8"), y, fit.coef, fit.intercept, ridge) - tight.loss
        assert (
            fit.status == "converged"
            and excess / (constant - tight.loss) <= fit.excess + 1e-12 <= tol + 1e-12
        )


@pytest.mark.parametrize("load", [load_breast_cancer, load_digits, load_iris])
def test_weights_are_those_of_scikit_learn_on_raw_columns(load):
    x, y = load(return_X_y=True)
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-12, max_iter=200).fit(x, y)
    ours = Classifier(1 / len(y), tol=1e-14).fit(x, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5 * np.abs(theirs.coef_).max())
    np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=1e-6)


def test_weights_on_real_tables_are_those_of_scikit_learn(table):
    x, y = table
    labels = y > np.median(y)
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-12, max_iter=200).fit(x, labels)
    ours = stepsize.solve(x, labels, 1 / len(y), 1e-14, loss="logistic")
    np.testing.assert_allclose(ours.coef, theirs.coef_[0], atol=1e-5 * np.abs(theirs.coef_).max())


def test_poisson_weights_are_those_of_scikit_learn_for_counts_of_any_size():
    x, y = rows("poisson")
    for counts in (y, 10_000 * y, 1.0 * (y > 8)):
        theirs = PoissonRegressor(alpha=1e-3, solver="newton-cholesky", tol=1e-12).fit(x, counts)
        ours = stepsize.solve(x, counts, 1e-3, 1e-14, loss="poisson")
        np.testing.assert_allclose(ours.predict(x), theirs.predict(x), rtol=1e-5)


def test_separable_classes_are_called_so():
    x, y = load_digits(return_X_y=True)
    for labels, loss in [(y, "softmax"), (y == 0, "logistic")]:
        fit = stepsize.solve(x, labels, loss=loss)
        assert fit.status == "separable" and "add a ridge" in fit.message
        assert (fit.predict(x) == labels).all()
        assert stepsize.solve(x, labels, 1e-6, loss=loss).status == "converged"


def test_dependent_and_constant_columns_change_no_prediction():
    x, y = rows("logistic")
    expected = stepsize.solve(x, y, loss="logistic", tol=1e-12).predict_proba(x)
    for dtype in ("f8", "f4"):
        more = np.c_[x, 1.8 * x[:, 3] + 32, np.full(len(x), 5.0), x[:, 0]].astype(dtype)
        fit = stepsize.solve(more, y, loss="logistic")
        assert fit.status == "converged" and np.abs(fit.coef).max() < 100
        np.testing.assert_allclose(fit.predict_proba(more), expected, atol=1e-3)


def test_several_targets_are_solved_as_one_by_one():
    x, y = rows("poisson")
    targets = np.c_[y, y[::-1], y**2]
    fit = stepsize.solve(x, targets, loss="poisson", tol=1e-14)
    for coef, target in zip(fit.coef, targets.T, strict=True):
        np.testing.assert_allclose(
            coef, stepsize.solve(x, target, loss="poisson", tol=1e-14).coef, rtol=1e-4, atol=1e-7
        )


def test_a_solve_that_runs_out_says_so():
    fit = stepsize.solve(*rows("softmax"), 1e-3, loss="softmax", max_passes=6)
    assert fit.status == "out-of-budget" and fit.passes <= 7 and fit.excess > 1e-8


@pytest.mark.parametrize(
    ("y", "settings", "cause"),
    [
        ([0, 1, 2, 1], {"loss": "logistic"}, "takes two classes"),
        ([0, 1, 0.5, 1], {"loss": "softmax"}, "0.5 at row 2"),
        ([1, 1, 1, 1], {"loss": "softmax"}, "one class only"),
        ([1, 2, -1, 1], {"loss": "poisson"}, "-1 at row 2"),
        ([0, 0, 0, 0], {"loss": "poisson"}, "0 in every row"),
        ([0, 1, np.nan, 1], {"loss": "logistic"}, "NaN at row 2"),
        ([0, 1, 0, 1], {"loss": "logistic", "method": "direct"}, "for least squares"),
        ([0, 1, 0, 1], {"ridge": "best"}, '"auto"'),
    ],
)
def test_bad_input_is_named(y, settings, cause):
    with pytest.raises(ValueError, match=cause):
        stepsize.solve(np.arange(4.0), y, **settings)


def test_a_file_is_classified_in_memory_and_streamed(tmp_path):
    file, model = ROOT / "examples" / "diamonds.csv.gz", tmp_path / "model.json"
    frame = pd.read_csv(file).head(6000)
    frame.to_csv(file := tmp_path / "diamonds.csv", index=False)
    own = stepsize.solve(frame, "cut", 1e-4, standardize=True)
    for memory in (0, 1000):
        fit = result("solve", file, "-t", "cut", "-s", "--ridge", 1e-4, "--memory", memory, "--save", model)
        assert (fit["data"]["streamed"], fit["classes"]) == (memory == 0, own.classes.tolist())
        assert fit["loss"] == pytest.approx(own.loss, rel=1e-8)
    np.testing.assert_allclose(
        stepsize.Model.load(model).predict_proba(frame), own.predict_proba(frame), atol=1e-3
    )
    chosen = [
        result("solve", file, "-t", "price", "--ridge", "auto", "--memory", memory) for memory in (0, 1000)
    ]
    assert chosen[0]["ridge"] == pytest.approx(chosen[1]["ridge"])
    assert "only `solve` chooses" in run("advise", file, "-t", "cut", "--ridge", "auto", code=1).stderr


@pytest.mark.parametrize("loss", LOSSES)
def test_dask_gives_the_same_fit(loss):
    array = pytest.importorskip("dask.array")
    x, y = rows(loss)
    order = np.argsort(y)  # A partition then lacks some classes.
    fit = stepsize.dask.solve(array.from_array(x[order], (130, -1)), y[order], 1e-3, loss=loss)
    own = stepsize.solve(x, y, 1e-3, loss=loss)
    assert fit.loss == pytest.approx(own.loss, rel=1e-7) and fit.predict(x).shape == y.shape


@pytest.mark.parametrize(("intercept", "weighted"), [(True, False), (False, False), (True, True)])
def test_the_chosen_ridge_has_the_least_leave_one_out_error(intercept, weighted):
    random = np.random.default_rng(0)
    x = random.standard_normal((40, 20)) + 1
    y = x @ random.standard_normal((20, 2)) / 4 + random.standard_normal((40, 2))
    weights = random.uniform(0.2, 3, 40) if weighted else np.ones(40)

    def error(ridge):
        model = Ridge(ridge * weights.sum(), fit_intercept=intercept)
        fits = (model.fit(x, y, weights * (np.arange(40) != i)).predict(x[[i]]) for i in range(40))
        return sum(
            weight * np.sum((fit - target) ** 2) for weight, fit, target in zip(weights, fits, y, strict=True)
        )

    ridge = stepsize.solve(x, y, "auto", intercept=intercept, weights=weights).ridge
    assert error(ridge) < min(error(ridge * 10**0.25), error(ridge / 10**0.25))


@pytest.mark.parametrize("count", [150, 2000])
@pytest.mark.parametrize("standardize", [False, True])
def test_the_chosen_ridge_predicts_as_well_as_ridge_cv(table, count, standardize):
    x, y = table
    x = (x - x.mean(0)) / np.where(x.std(0) > 0, x.std(0), 1) if standardize else x
    own, other = np.split(np.random.default_rng(0).permutation(len(y)), [min(count, len(y) * 3 // 4)])
    theirs = RidgeCV(np.logspace(-6, 8, 57)).fit(x[own], y[own])
    ours = stepsize.solve(x[own], y[own], "auto")
    errors = [np.mean((model.predict(x[other]) - y[other]) ** 2) for model in (ours, theirs)]
    assert errors[0] < 1.02 * errors[1]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("classes", [2, 4])
def test_the_chosen_ridge_classifies_as_well_as_cross_validation(classes):
    x, y = make_classification(3000, 60, n_informative=12, n_classes=classes, flip_y=0.1, random_state=0)
    theirs = LogisticRegressionCV(Cs=17, scoring="neg_log_loss", max_iter=2000).fit(x[:400], y[:400])
    ours = Classifier("auto").fit(x[:400], y[:400])
    assert log_loss(y[400:], ours.predict_proba(x[400:])) < 1.02 * log_loss(
        y[400:], theirs.predict_proba(x[400:])
    )


def test_a_column_of_huge_values_does_not_hide_the_others_from_the_choice():
    x, y = rows("logistic")
    seconds = np.random.default_rng(1).uniform(1.6e9, 1.7e9, len(y))
    plain, timed = (stepsize.solve(columns, y, "auto", loss="logistic") for columns in (x, np.c_[x, seconds]))
    assert timed.loss == pytest.approx(plain.loss, rel=0.02)


def test_the_ridge_of_wide_sparse_data_is_chosen():
    random = np.random.default_rng(0)
    x = sparse.random_array((4000, 2500), density=0.01, rng=random, format="csr")
    y = x @ random.standard_normal(2500) + 2 * random.standard_normal(4000)
    # The best ridge is the noise's variance over the weights', for each row.
    assert stepsize.solve(x, y, "auto").ridge == pytest.approx(4 / 4000, rel=0.3)


@pytest.mark.parametrize("columns", [40, 1500])
def test_sparse_indices_may_come_in_any_order(columns):
    random = np.random.default_rng(0)
    x = sparse.random_array((300, columns), density=0.1, rng=random, format="csr")
    y = x @ random.standard_normal(columns) + random.standard_normal(300)
    order = np.lexsort((random.random(x.nnz), np.repeat(np.arange(300), np.diff(x.indptr))))
    mixed = sparse.csr_array((x.data[order], x.indices[order], x.indptr), x.shape)
    plan = stepsize.Plan(0.01, 4, 200, momentum=0.5)
    answers = [
        *(
            lambda x, method=method: stepsize.solve(x, y, 0.1, method=method).loss
            for method in ("direct", "krylov", "kaczmarz", "svrg")
        ),
        lambda x: stepsize.profile(x, y, standardize=True).max_lr(),
        lambda x: stepsize.train(x, y, plan, standardize=True).curve.final_loss,
        lambda x: stepsize.train(x, y > 0, plan, loss="logistic", optimizer="adamw").curve.final_loss,
        lambda x: stepsize.sklearn.Regressor(0.1).partial_fit(x, y).intercept_,
    ]
    assert [answer(mixed) for answer in answers] == pytest.approx([answer(x) for answer in answers], rel=1e-6)
    assert not mixed.has_sorted_indices


@parametrize_with_checks([Classifier()])
def test_the_classifier_passes_the_checks_of_scikit_learn(estimator, check):
    check(estimator)
