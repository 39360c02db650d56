"""What the estimators have in common."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .._check.indexes import common_index
from .._check.weights import read_weights
from .._core.arrays import Array
from .._core.errors import InputError
from .._core.names import as_labels, factorize, is_missing
from .._core.numerics import log_softmax

Method = TypeVar("Method", bound=Callable[..., Any])


def also_as_x(method: Method) -> Method:
    """scikit-learn names the rows ``X``, and release 0.1.0 named them ``x``."""

    @functools.wraps(method)
    def either(self: Any, *args: Any, **named: Any) -> Any:
        return method(self, *([named.pop("x")] if "x" in named else []), *args, **named)

    return cast(Method, either)


def is_fitted(estimator: Any) -> bool:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    except TypeError:  # a callable, or a list of them, has nothing to fit
        pass
    return True


def read_target(y: Any) -> Array:
    if hasattr(y, "shape") and len(y.shape) > 1:
        y = column_or_1d(y, warn=True)
    labels = as_labels(y, "y")
    if labels.dtype.kind in "fc":
        check_classification_targets(labels[~np.isnan(labels)])
    return labels


def row_weights(X: Any, y: Any, sample_weight: Any, n_rows: int) -> Array:
    common_index({"X": X, "y": y, "sample_weight": sample_weight})
    weights = read_weights(sample_weight, n_rows)
    if weights is not None and not weights.any():
        raise InputError("sample_weight: every weight is zero")
    return np.ones(n_rows) if weights is None else weights.astype(float)


def labelled_rows(y: Any, n_rows: int, classes: Any) -> tuple[Array, Array]:
    """Which rows have labels, and those. None and NaN mark no label; without those, so does -1,
    unless it is a class."""
    labels = np.full(n_rows, None) if y is None else read_target(y)
    if len(labels) != n_rows:
        raise InputError(f"y has {len(labels)} labels for {n_rows} rows")
    values, codes = factorize(labels, "y")
    markers = {-1, "-1"} - set(() if classes is None else classes)
    markers = set() if any(map(is_missing, values)) else markers
    known = np.array([not is_missing(value) and value not in markers for value in values])[codes]
    return known, np.array(labels[known].tolist())


class Classifier(ClassifierMixin, BaseEstimator):
    """Predicts from ``_logits``; its first argument may be fitted, and ``clone`` keeps it so."""

    classes_: Array

    def _logits(self, x: Any) -> Array:
        raise NotImplementedError

    def _validated(self, x: Any, reset: bool) -> Any:
        try:
            return validate_data(
                self,
                x,
                reset=reset,
                accept_sparse=self.__sklearn_tags__().input_tags.sparse and "csr",
            )
        except ValueError as error:
            raise InputError(str(error)) from None

    def __sklearn_clone__(self) -> "Classifier":
        parameters = self.get_params(deep=False)
        copies = (copy.deepcopy(x) if is_fitted(x) else clone(x) for x in parameters.values())
        return type(self)(**dict(zip(parameters, copies)))

    @also_as_x
    def predict_log_proba(self, X: Any) -> Array:
        check_is_fitted(self)
        return log_softmax(self._logits(self._validated(X, reset=False)), axis=1)

    @also_as_x
    def predict_proba(self, X: Any) -> Array:
        return np.exp(self.predict_log_proba(X))

    @also_as_x
    def predict(self, X: Any) -> Array:
        best = self.predict_log_proba(X).argmax(1)
        return self.classes_[best]

    @also_as_x
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on those rows that have labels."""
        predicted = self.predict(X)
        known, labels = labelled_rows(y, len(predicted), self.classes_)
        if not known.any():
            raise InputError("y has no labels to score")
        weights = row_weights(X, y, sample_weight, len(known))[known]
        return float(accuracy_score(labels, predicted[known], sample_weight=weights))
