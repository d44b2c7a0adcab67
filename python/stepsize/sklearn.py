"""A scikit-learn regressor and classifier that have no learning rate to diverge with."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _native
from ._arrays import Array, numbers
from ._data import Rows, as_given, options
from ._model import Model, model_fields
from ._solve import solution, solve, solve_settings

__all__ = ["Classifier", "Regressor"]

# The core names any value that is not finite, without a pass of its own.
_ARRAYS = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": False}

# A pickle of a `fit` of up to this many columns holds their factor: 32 MB.
_PICKLED_COLUMNS = 2048


def _weights(given: Any, rows: int) -> Array:
    return np.full(rows, given, np.float64) if np.isscalar(given) else np.asarray(numbers(given, "weights"))


class _Fit:
    """The rows seen so far, whose model is worked out only when it is asked for.

    The factor of a wide `fit` costs far more than its solve, so it refers to those rows until more arrive.
    """

    def __init__(self, online: _native.Online, one_target: bool, known: Model | None = None) -> None:
        self.online, self.one_target, self.known = online, one_target, known
        self.ridge = 0.0
        self.unfactored: Rows | None = None

    def factor(self) -> None:
        if self.unfactored is not None and not self.online.recall(self.unfactored):
            warnings.warn(
                "the rows given to fit have changed since, so partial_fit is not exact", stacklevel=4
            )
        self.unfactored = None

    def update(self, data: Rows, ridge: float) -> None:
        self.factor()
        self.online.update(data, ridge)
        self.ridge, self.known = ridge, None

    def model(self) -> Model:
        if self.known is None:
            self.known = Model(**model_fields(self.online.coefficients(self.ridge), self.one_target))
        return self.known

    def __getstate__(self) -> dict[str, Any]:
        if self.unfactored is not None and self.model().coef.shape[-1] <= _PICKLED_COLUMNS:
            self.factor()
        return vars(self) | {"online": self.online.to_bytes(), "unfactored": None, "version": 2}

    def __setstate__(self, state: dict[str, Any]) -> None:
        online = _native.Online.from_bytes(state["online"], state.get("version", 1))
        vars(self).update(state, online=online, unfactored=None)


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Minimises ½ mean (x·w − y)² + ½ alpha ‖w‖², as `SGDRegressor` tries to, on raw columns.

    Args:
        alpha: The strength of the L2 penalty, as in `SGDRegressor`.
        fit_intercept: Whether to fit an intercept, which is not penalised.
        tol: The most that `fit`'s relative excess loss may be; see `stepsize.solve`.
        method: The method of `fit`; see `stepsize.solve`.

    Attributes:
        coef_: Shape (columns,) if y was a vector, and (targets, columns) otherwise.
        intercept_: A number if y was a vector, and one for each target otherwise.
        solution_: The `stepsize.Solution` of the latest `fit`, with its status and method.
    """

    def __init__(
        self, alpha: float = 0.0, *, fit_intercept: bool = True, tol: float = 1e-8, method: str = "auto"
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.method = method

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Regressor:
        """Fits these rows alone. A weight of 3 acts as three copies of its row."""
        data = self._rows(X, y, sample_weight, reset=True)
        problem, settings = (
            options(self.fit_intercept, False, self.alpha),
            solve_settings(self.tol, self.method),
        )
        online, result = _native.Online.solved(data, problem, settings)
        solved = solution(model_fields(result, data.one_target))
        if solved.status != "converged":
            warnings.warn(solved.message, ConvergenceWarning, stacklevel=2)
        self._fit, self.solution_ = _Fit(online, data.one_target, solved), solved
        self._fit.unfactored = None if online.is_exact() else data
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Regressor:
        """Adds these rows to those seen before, in chunks of any size and order.

        With up to about 10,000 columns the result is the exact fit to all rows so far.
        """
        first = not self.__sklearn_is_fitted__()
        data = self._rows(X, y, sample_weight, reset=first)
        fit = _Fit(_native.Online(bool(self.fit_intercept)), data.one_target) if first else self._fit
        fit.update(data, self.alpha)
        self._fit = fit
        return self

    def predict(self, X: Any) -> Array:
        """The predictions, shaped as y was."""
        return self._model().predict(validate_data(self, X, reset=False, **_ARRAYS))

    @property
    def coef_(self) -> Array:
        return self._model().coef

    @property
    def intercept_(self) -> float | Array:
        return self._model().intercept

    def _model(self) -> Model:
        check_is_fitted(self)
        return self._fit.model()

    def _rows(self, X: Any, y: Any, weights: Any, reset: bool) -> Rows:
        if not self.alpha >= 0:
            raise ValueError(f"alpha is {self.alpha}; it must not be negative")
        X, y = validate_data(self, X, y, reset=reset, multi_output=True, y_numeric=True, **_ARRAYS)
        return as_given(X, y, None if weights is None else _weights(weights, len(y)))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Minimises the mean cross-entropy + ½ alpha ‖w‖², as `SGDClassifier` tries to, on raw columns.

    More than two classes get one softmax, as in `LogisticRegression`, whose C is 1 / (alpha × rows).

    Args:
        alpha: The strength of the L2 penalty, or "auto" to choose it by the loss on rows that are left out.
        fit_intercept: Whether to fit an intercept, which is not penalised.
        class_weight: A weight for each class, or "balanced".
        tol: The most that the relative excess loss may be; see `stepsize.solve`.

    Attributes:
        coef_: Shape (1, columns) for two classes, and (classes, columns) otherwise.
        intercept_: One for each row of `coef_`.
        alpha_: The penalty, as given or chosen.
        solution_: The `stepsize.Solution`, with its status. Its classes are places in `classes_`.
    """

    def __init__(
        self,
        alpha: float | str = 1e-4,
        *,
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float = 1e-8,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Classifier:
        """Fits these rows. A weight of 3 acts as three copies of its row."""
        if self.alpha != "auto" and (isinstance(self.alpha, str) or not self.alpha >= 0):
            raise ValueError(f'alpha is {self.alpha!r}; it must be "auto", or a number that is not negative')
        X, y = validate_data(self, X, y, **_ARRAYS)
        check_classification_targets(y)
        weights = np.ones(len(y)) if sample_weight is None else _weights(sample_weight, len(y))
        if np.shape(weights) != y.shape:
            raise ValueError(f"sample_weight has the shape {np.shape(weights)}, but there are {len(y)} rows")
        labels, places = np.unique(y, return_inverse=True)
        if self.class_weight is not None:
            weights = (
                weights
                * compute_class_weight(self.class_weight, classes=labels, y=y, sample_weight=weights)[places]
            )
        loss = "softmax" if np.count_nonzero(np.bincount(places, weights)) > 2 else "logistic"
        is_plain = sample_weight is None and self.class_weight is None
        solved = solve(
            X,
            places,
            self.alpha,
            self.tol,
            "auto",
            self.fit_intercept,
            weights=None if is_plain else weights,
            loss=loss,
        )
        if solved.status != "converged":
            warnings.warn(solved.message, ConvergenceWarning, stacklevel=2)
        self.solution_, self.classes_, self.alpha_ = solved, labels[solved.classes], solved.ridge
        self.coef_, self.intercept_ = np.atleast_2d(solved.coef), np.atleast_1d(solved.intercept)
        return self

    def _outputs(self, X: Any, loss: str, classes: Any) -> Array:
        model = Model(self.coef_, self.intercept_, loss_name=loss, classes=classes)
        X = validate_data(self, X, reset=False, **_ARRAYS)
        return model.predict(X) if classes is None else model.predict_proba(X)

    def decision_function(self, X: Any) -> Array:
        """The logits: of the second class if there are two, and else of each."""
        check_is_fitted(self)
        logits = self._outputs(X, "squared", None)
        return logits[:, 0] if len(self.coef_) == 1 else logits

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`."""
        check_is_fitted(self)
        return self._outputs(X, self.solution_.loss_name, self.classes_)

    def predict_log_proba(self, X: Any) -> Array:
        """Its logarithm."""
        return np.asarray(np.log(self.predict_proba(X)))

    def predict(self, X: Any) -> Any:
        """The likeliest class."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
