"""What the estimators have in common."""

import copy
from typing import Any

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


def is_fitted(estimator: Any) -> bool:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    except TypeError:  # A callable, or a list of them, has nothing to fit.
        pass
    return True


def row_weights(X: Any, y: Any, sample_weight: Any, n_rows: int) -> Array:
    """Returns the checked weights, which are all 1 if none were given."""
    common_index({"X": X, "y": y, "sample_weight": sample_weight})
    weights = read_weights(sample_weight, n_rows)
    if weights is None:
        return np.ones(n_rows)
    if not weights.any():
        raise InputError("sample_weight: every weight is zero")
    return weights.astype(float)


def labelled_rows(y: Any, n_rows: int, classes: Any) -> tuple[Array, Array]:
    """Returns a mask of the rows that have a label, and their labels.

    None and NaN mark a row without a label. If ``y`` has neither, -1 does, as in scikit-learn's
    semi-supervised estimators, unless it is one of the ``classes``.
    """
    labels = np.full(n_rows, None) if y is None else _read_y(y)
    if len(labels) != n_rows:
        raise InputError(f"y has {len(labels)} labels for {n_rows} rows")
    values, codes = factorize(labels, "y")
    markers = set()
    if not any(map(is_missing, values)):
        markers = {-1, "-1"} - set(() if classes is None else classes)
    is_label = np.array([not is_missing(value) and value not in markers for value in values])
    known = is_label[codes]
    # The list lets NumPy choose a type for the labels, now that the markers are gone.
    return known, np.array(labels[known].tolist())


def _read_y(y: Any) -> Array:
    if hasattr(y, "shape") and len(y.shape) > 1:
        y = column_or_1d(y, warn=True)
    labels = as_labels(y, "y")
    if labels.dtype.kind in "fc":
        check_classification_targets(labels[~np.isnan(labels)])
    return labels


class Classifier(ClassifierMixin, BaseEstimator):
    """Predicts from ``_logits``. An argument may be a fitted estimator, which ``clone`` keeps."""

    classes_: Array

    def _logits(self, x: Any) -> Array:
        raise NotImplementedError

    def _validated(self, x: Any, reset: bool) -> Any:
        accept_sparse = "csr" if self.__sklearn_tags__().input_tags.sparse else False
        try:
            return validate_data(self, x, reset=reset, accept_sparse=accept_sparse)
        except ValueError as error:
            raise InputError(str(error)) from None

    def __sklearn_clone__(self) -> "Classifier":
        parameters = {
            name: copy.deepcopy(value) if is_fitted(value) else clone(value)
            for name, value in self.get_params(deep=False).items()
        }
        return type(self)(**parameters)

    def predict_log_proba(self, X: Any) -> Array:
        check_is_fitted(self)
        return log_softmax(self._logits(self._validated(X, reset=False)), axis=1)

    def predict_proba(self, X: Any) -> Array:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Array:
        best = self.predict_log_proba(X).argmax(1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns the accuracy on those rows that have labels."""
        predicted = self.predict(X)
        known, labels = labelled_rows(y, len(predicted), self.classes_)
        if not known.any():
            raise InputError("y has no labels to score")
        weights = row_weights(X, y, sample_weight, len(known))[known]
        return float(accuracy_score(labels, predicted[known], sample_weight=weights))
