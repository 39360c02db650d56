import warnings
from typing import Any

import numpy as np
from sklearn.base import clone

from .._core.arrays import Array
from .._core.errors import InputError, ReliabilityWarning
from .._core.numerics import Seed
from .._learn.adapt import Adaptation, adapt
from .._learn.split import check_softmax, column_groups, group_positions, linear_parts
from ._shared import Classifier, also_as_x, is_fitted, labelled_rows, row_weights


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
        tags.input_tags.sparse, tags.target_tags.required = True, False
        return tags

    @also_as_x
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> "AdaptedClassifier":
        """Adapts to the rows ``X``. In ``y``, None or NaN marks a row without a label; where there
        are none, -1 does, unless it is one of the estimator's classes. A labelled row joins the
        objective once, unless its ``sample_weight`` is 0."""
        x, seed = self._validated(X, reset=True), self.estimator
        mass = row_weights(X, y, sample_weight, x.shape[0])
        known, labels = labelled_rows(y, x.shape[0], getattr(seed, "classes_", None))
        labels, rest, known = labels[mass[known] > 0], ~known, known & (mass > 0)
        if not is_fitted(seed):
            if len(set(labels.tolist())) < 2:
                raise InputError(
                    "pass a fitted estimator, or labels of more than one class to fit it on"
                )
            seed = clone(seed).fit(
                x[known],
                labels,
                **({} if sample_weight is None else {"sample_weight": mass[known]}),
            )
        weights, intercept = linear_parts(seed)
        ours, theirs = (list(getattr(each, "feature_names_in_", ())) for each in (self, seed))
        if len(weights) != x.shape[1] or (ours and theirs and set(ours) != set(theirs)):
            raise InputError("X must have the columns that the estimator was fitted on")
        check_softmax(seed, x[:, [ours.index(name) for name in theirs]] if ours and theirs else x)
        if ours and theirs:
            weights = weights[[theirs.index(name) for name in ours]]
        positions = group_positions(self.groups, ours or theirs or None, len(weights), whole=True)
        self.classes_ = seed.classes_
        if not rest.any():
            message = "Every row has a label, so the estimator is kept; mark the others with None."
            warnings.warn(message, ReliabilityWarning, stacklevel=3)
            self.adaptation_, self.coef_, self.intercept_ = None, *_as_sklearn(weights.T, intercept)
            return self
        self.adaptation_ = found = adapt(
            column_groups(x[rest], positions),
            [weights[columns] for columns in positions],
            self.radius,
            self.center,
            intercept=intercept if getattr(seed, "fit_intercept", True) else None,
            labelled=(column_groups(x[known], positions), labels) if known.any() else None,
            classes=self.classes_,
            weights=None if sample_weight is None else mass[rest],
            rng=self.random_state,
        )
        coef = np.vstack(found.theta)[np.argsort(np.concatenate(positions))].T
        biases = intercept if found.intercept is None else found.intercept
        self.coef_, self.intercept_ = _as_sklearn(coef, biases)
        return self

    def _logits(self, x: Any) -> Array:
        weights, intercept = linear_parts(self)
        return np.asarray(x @ weights + intercept)


def _as_sklearn(coef: Array, intercept: Array) -> tuple[Array, Array]:
    return (np.diff(coef, axis=0), np.diff(intercept)) if len(coef) == 2 else (coef, intercept)
