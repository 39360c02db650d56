"""What the estimators have in common."""

import copy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core.arrays import Array
from .._core.errors import InputError
from .._core.names import as_labels, factorize, is_missing
from .._core.numerics import log_softmax


def is_fitted(estimator: Any) -> bool:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    except TypeError:  # a callable, or a list of them, has nothing to fit
        pass
    return True


def labelled_rows(y: Any, n_rows: int, classes: Any) -> tuple[Array, Array]:
    """Which rows have labels, and those. None and NaN mark no label; without those, so does -1,
    unless it is a class."""
    labels = np.full(n_rows, None) if y is None else as_labels(y, "y")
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
            return validate_data(self, x, reset=reset, accept_sparse="csr")
        except ValueError as error:
            raise InputError(str(error)) from None

    def __sklearn_clone__(self) -> "Classifier":
        parameters = self.get_params(deep=False)
        copies = (copy.deepcopy(x) if is_fitted(x) else clone(x) for x in parameters.values())
        return type(self)(**dict(zip(parameters, copies)))

    def predict_log_proba(self, x: Any) -> Array:
        check_is_fitted(self)
        return log_softmax(self._logits(self._validated(x, reset=False)), axis=1)

    def predict_proba(self, x: Any) -> Array:
        return np.exp(self.predict_log_proba(x))

    def predict(self, x: Any) -> Array:
        best = self.predict_log_proba(x).argmax(1)
        return self.classes_[best]
