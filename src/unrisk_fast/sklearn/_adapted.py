"""A linear classifier that is adapted to unlabelled rows."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone

from .._core.arrays import Array
from .._core.errors import InputError, ReliabilityWarning
from .._core.numerics import Seed
from .._learn.adapt import Adaptation, adapt
from .._learn.split import check_softmax, column_groups, group_positions, linear_parts
from ._shared import Classifier, is_fitted, labelled_rows, row_weights


class AdaptedClassifier(Classifier):
    """A linear classifier adapted to unlabelled rows by `unrisk_fast.adapt`.

    After fitting, ``adaptation_`` says whether the seed was kept, and has the risk before and
    after; it is None if every row had a label. ``coef_`` and ``intercept_`` are shaped as the
    estimator's.

    Parameters
    ----------
    estimator
        The seed. If it is unfitted, the labelled rows train it first.
    groups
        Three or more groups of column names or numbers, independent given the class.
    radius, center
        As for `adapt`.
    random_state
        A seed.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> seed, groups = LogisticRegression().fit(x[:30], y[:30]), np.arange(9).reshape(3, 3).tolist()
    >>> AdaptedClassifier(seed, groups).fit(x).score(x, y) > 0.95
    True
    """

    adaptation_: Adaptation | None

    def __init__(
        self,
        estimator: Any,
        groups: Any,
        *,
        radius: float = 10,
        center: str = "origin",
        random_state: Seed = 0,
    ) -> None:
        self.estimator = estimator
        self.groups = groups
        self.radius = radius
        self.center = center
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = False
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "AdaptedClassifier":
        """Adapts to the rows ``X``. In ``y``, None or NaN marks a row without a label. If ``y``
        has neither, -1 does, unless it is one of the estimator's classes. A labelled row joins the
        objective once, unless its ``sample_weight`` is 0."""
        x = self._validated(X, reset=True)
        mass = row_weights(X, y, sample_weight, x.shape[0])
        has_weights = sample_weight is not None
        known, labels = labelled_rows(y, x.shape[0], getattr(self.estimator, "classes_", None))
        unlabelled = ~known
        labels = labels[mass[known] > 0]
        known = known & (mass > 0)

        seed = self._fitted_seed(x[known], labels, mass[known] if has_weights else None)
        weights, intercept, names = self._parts_of(seed, x)
        positions = group_positions(self.groups, names, len(weights))
        self.classes_ = seed.classes_
        if not unlabelled.any():
            message = "Every row has a label, so the estimator is kept; mark the others with None."
            warnings.warn(message, ReliabilityWarning, stacklevel=2)
            self.adaptation_ = None
            self.coef_, self.intercept_ = _as_sklearn(weights.T, intercept)
            return self

        adaptation = adapt(
            column_groups(x[unlabelled], positions),
            [weights[columns] for columns in positions],
            self.radius,
            self.center,
            intercept=intercept if getattr(seed, "fit_intercept", True) else None,
            labelled=(column_groups(x[known], positions), labels) if known.any() else None,
            classes=self.classes_,
            weights=mass[unlabelled] if has_weights else None,
            rng=self.random_state,
        )
        coef = np.vstack(adaptation.theta)[np.argsort(np.concatenate(positions))].T
        if adaptation.intercept is not None:
            intercept = adaptation.intercept
        self.adaptation_ = adaptation
        self.coef_, self.intercept_ = _as_sklearn(coef, intercept)
        return self

    def _fitted_seed(self, x: Any, labels: Array, weights: Array | None) -> Any:
        """Returns the estimator if it is fitted, or else a clone that is fitted to these rows."""
        if is_fitted(self.estimator):
            return self.estimator
        if len(set(labels.tolist())) < 2:
            raise InputError(
                "pass a fitted estimator, or labels of more than one class to fit it on"
            )
        options = {} if weights is None else {"sample_weight": weights}
        return clone(self.estimator).fit(x, labels, **options)

    def _parts_of(self, seed: Any, x: Any) -> tuple[Array, Array, list[Any] | None]:
        """Returns the seed's weights in the order of the columns of ``x``, its intercept, and the
        names of those columns if they have any."""
        weights, intercept = linear_parts(seed)
        names = list(getattr(self, "feature_names_in_", ()))
        seed_names = list(getattr(seed, "feature_names_in_", ()))
        both_named = bool(names and seed_names)
        if len(weights) != x.shape[1] or (both_named and set(names) != set(seed_names)):
            raise InputError("X must have the columns that the estimator was fitted on")
        if both_named:
            x = x[:, [names.index(name) for name in seed_names]]
            weights = weights[[seed_names.index(name) for name in names]]
        check_softmax(seed, x)
        return weights, intercept, names or seed_names or None

    def _logits(self, x: Any) -> Array:
        weights, intercept = linear_parts(self)
        return np.asarray(x @ weights + intercept)


def _as_sklearn(coef: Array, intercept: Array) -> tuple[Array, Array]:
    """With two classes, scikit-learn keeps only the second's weights less the first's."""
    if len(coef) == 2:
        return np.diff(coef, axis=0), np.diff(intercept)
    return coef, intercept
