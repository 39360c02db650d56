from typing import Any

import numpy as np
from sklearn.base import clone

from .._core.arrays import Array
from .._core.errors import InputError
from .._core.numerics import Seed
from .._learn.adapt import adapt
from .._learn.split import column_groups, group_positions, linear_parts
from ._shared import Classifier, is_fitted, labelled_rows


class AdaptedClassifier(Classifier):
    """A linear classifier adapted to unlabelled rows by `unrisk_fast.adapt`.

    ``groups`` holds three or more groups of column names or numbers, independent given the class.
    ``fit(X)`` adapts a fitted ``estimator``. In ``fit(X, y)``, None or NaN marks a row without
    a label; where there are none, -1 does, unless it is one of the estimator's classes.
    The labelled rows join the objective, and first train ``estimator`` if it is unfitted.

    After fitting, ``adaptation_`` says whether the seed was kept and has the risk before and
    after. ``coef_`` and ``intercept_`` are shaped as the estimator's.
    """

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

    def fit(self, x: Any, y: Any = None) -> "AdaptedClassifier":
        x, seed = self._validated(x, reset=True), self.estimator
        known, labels = labelled_rows(y, x.shape[0], getattr(seed, "classes_", None))
        if known.all():
            raise InputError("every row has a label; mark the others with None, or leave y out")
        if not is_fitted(seed):
            if len(set(labels.tolist())) < 2:
                raise InputError("pass a fitted estimator, or labels of two classes to fit it on")
            seed = clone(seed).fit(x[known], labels)
        weights, intercept = linear_parts(seed)
        ours, theirs = (list(getattr(each, "feature_names_in_", ())) for each in (self, seed))
        if len(weights) != x.shape[1] or (ours and theirs and set(ours) != set(theirs)):
            raise InputError("X must have the columns that the estimator was fitted on")
        if ours and theirs:
            weights = weights[[theirs.index(name) for name in ours]]
        positions = group_positions(self.groups, ours or theirs or None, len(weights), whole=True)
        self.classes_ = seed.classes_
        self.adaptation_ = found = adapt(
            column_groups(x[~known], positions),
            [weights[columns] for columns in positions],
            self.radius,
            self.center,
            intercept=intercept if getattr(seed, "fit_intercept", True) else None,
            labelled=(column_groups(x[known], positions), labels) if known.any() else None,
            classes=self.classes_,
            rng=self.random_state,
        )
        coef = np.vstack(found.theta)[np.argsort(np.concatenate(positions))].T
        biases = intercept if found.intercept is None else found.intercept
        binary = len(coef) == 2
        self.coef_, self.intercept_ = (np.diff(v, axis=0) if binary else v for v in (coef, biases))
        return self

    def _logits(self, x: Any) -> Array:
        weights, intercept = linear_parts(self)
        return np.asarray(x @ weights + intercept)
