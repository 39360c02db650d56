from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import scipy
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .._check.indexes import common_index
from .._core.arrays import Array, as_rectangle
from .._core.errors import InputError, check_count
from .._core.names import brief, classes_in, factorize, is_missing, read_labels
from .._jobs.reference import Reference
from .._learn.split import group_positions
from .._read.tables import column_names, is_table
from ._shared import also_as_x, read_target, row_weights

MAX_PROPOSED_COLUMNS = 2000


class Witnesses(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Three views from any table: one small model on each of three groups of its columns.

    Text columns and missing values are allowed. To judge a deployed model,
    ``estimate_risk(model=..., features=...)`` is more accurate, and names the column at fault.

    Parameters
    ----------
    groups
        By default it proposes three that are informative, and as little dependent within a class as
        it can find.
    estimator
        The model for each; small boosted trees by default.
    cv
        The folds by which `reference` scores the fitting rows.
    random_state
        A seed.

    Examples
    --------
    >>> witnesses = Witnesses(cv=2).fit(x[:1500], y[:1500])
    >>> report = ur.estimate_risk(witnesses.transform(x[1500:]), reference=witnesses.reference())
    """

    def __init__(
        self,
        groups: Any = None,
        *,
        estimator: Any = None,
        cv: int = 5,
        random_state: int | None = 0,
    ) -> None:
        self.groups = groups
        self.estimator = estimator
        self.cv = cv
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    @also_as_x
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "Witnesses":
        """Fits the witnesses to the table ``X``, its classes ``y`` and any ``sample_weight``."""
        check_count("cv", self.cv, 2)
        self.columns_ = column_names(X) if is_table(X) else None
        columns = self._columns(X)
        validate_data(
            self, X if is_table(X) else np.empty((0, len(columns))), y, skip_check_array=True
        )
        self._weights = (
            None if sample_weight is None else row_weights(X, y, sample_weight, len(columns[0]))
        )
        common_index({"X": X, "y": y})
        self.classes_ = classes_in([y := read_target(y)], "y")
        self._y = read_labels(y, self.classes_, len(columns[0]), "y")
        counts = np.bincount(self._y)
        if len(counts) < 2 or counts.min() < self.cv:
            raise InputError(f"y needs more than one class, with at least {self.cv} rows of each")
        self._codes = [_category_codes(column) for column in columns]
        matrix = self._matrix(columns, fitting=True)
        if self.groups is None:
            self._positions = propose_groups(matrix, self._y)
        else:
            self._positions = group_positions(self.groups, self.columns_, len(columns), whole=False)
        titles = self.columns_ or range(len(columns))
        names = (
            list(self.groups) if isinstance(self.groups, Mapping) else range(len(self._positions))
        )
        self.groups_ = {name: [titles[j] for j in at] for name, at in zip(names, self._positions)}

        model = self.estimator
        if model is None:
            model = HistGradientBoostingClassifier(
                max_iter=50, max_leaf_nodes=8, l2_regularization=1.0, random_state=self.random_state
            )
        folds = StratifiedKFold(self.cv, shuffle=True, random_state=self.random_state)
        more = {} if self._weights is None else {"sample_weight": self._weights}
        predict = partial(
            cross_val_predict, model, y=self._y, cv=folds, params=more, method="predict_proba"
        )
        self._cross_fitted = {x: predict(matrix[:, at]) for x, at in zip(names, self._positions)}
        self.estimators_ = [
            clone(model).fit(matrix[:, each], self._y, **more) for each in self._positions
        ]
        return self

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """``<view>_<class>``, for the views side by side; ``input_features`` is not needed."""
        check_is_fitted(self)
        return np.array([f"{view}_{c}" for view in self.groups_ for c in self.classes_], object)

    @also_as_x
    def transform(self, X: Any) -> dict[Any, Array]:
        """Each witness's probabilities for ``X``: views for `unrisk_fast.estimate_risk`."""
        check_is_fitted(self)
        matrix = self._matrix(self._columns(X))
        parts = zip(self.groups_, self.estimators_, self._positions)
        return {name: model.predict_proba(matrix[:, each]) for name, model, each in parts}

    def reference(self, model: Any = None) -> Reference:
        """The fitting rows as a reference, each scored by witnesses that did not see it.

        ``model`` is the deployed model's scores on those rows, in the order of ``classes_``.
        """
        check_is_fitted(self)
        y = [self.classes_[c] for c in self._y]
        return Reference(
            self._cross_fitted,
            y,
            model=model,
            kind="probabilities",
            classes=self.classes_,
            weights=getattr(self, "_weights", None),
        )

    def _columns(self, x: Any) -> list[Array]:
        if is_table(x):
            names = self.columns_ or column_names(x)
            if missing := [name for name in names if name not in column_names(x)]:
                raise InputError(f"x lacks the columns {brief(missing)}")
            return [np.asarray(x[name]) for name in names]
        matrix = as_rectangle(x, "x")
        try:
            check_array(matrix, dtype=None, ensure_all_finite=False)
        except ValueError as error:
            raise InputError(str(error)) from None
        return list(matrix.T)

    def _matrix(self, columns: list[Array], fitting: bool = False) -> Array:
        if not len(columns[0]):
            raise InputError("x has no rows")
        if len(columns) != len(self._codes):
            raise InputError(
                f"X has {len(columns)} features, but Witnesses is expecting {len(self._codes)} "
                "features as input"
            )
        matrix = np.empty((len(columns[0]), len(columns)))
        for j, (column, codes) in enumerate(zip(columns, self._codes)):
            if codes is None and column.dtype.kind in "biuf":
                matrix[:, j] = column
                continue
            values, rows = factorize(column, f"column {j}")
            if codes is None and not all(map(_is_numeric, values)):
                raise InputError(f"column {j} held numbers when it was fitted, and now holds text")
            codes = codes or {value: value for value in values if not is_missing(value)}
            matrix[:, j] = np.array([codes.get(value, np.nan) for value in values], float)[rows]
        matrix[:, np.isnan(matrix).all(0) & fitting] = 0  # trees cannot bin an empty column
        return matrix


def _is_numeric(value: Any) -> bool:
    return is_missing(value) or isinstance(value, int | float)


def _category_codes(column: Array) -> dict[Any, int] | None:
    """Commonest first, so that a tree can split the rare values off together."""
    if column.dtype.kind in "biuf":
        return None
    values, rows = factorize(column, "x")
    if all(map(_is_numeric, values)):
        return None
    order = np.argsort(-np.bincount(rows), kind="stable")
    return {values[i]: code for code, i in enumerate(order) if not is_missing(values[i])}


def propose_groups(matrix: Array, y: Array) -> list[Array]:
    """Joins the columns that are most correlated within a class, while no group holds much more
    than a third of what the columns say about the class."""
    if not 3 <= matrix.shape[1] <= MAX_PROPOSED_COLUMNS:
        raise InputError(
            f"a proposal takes 3 to {MAX_PROPOSED_COLUMNS} columns, and X has {matrix.shape[1]} "
            "feature(s); pass groups="
        )
    ranks = scipy.stats.rankdata(np.nan_to_num(matrix, nan=-np.inf), axis=0)
    members = np.eye(y.max() + 1)[y]
    residual = ranks - (members.T @ ranks / members.sum(0)[:, None])[y]
    information = np.log((ranks.var(0) + 1e-9) / (residual.var(0) + 1e-9)).clip(0, 3) + 1e-9
    residual /= np.linalg.norm(residual, axis=0) + 1e-9
    links = (residual.T @ residual) ** 2
    # The most informative columns seed the groups; noise columns follow wherever they are tied.
    useful = information >= min(0.02 * information.max(), np.sort(information)[-3])
    groups = [[j] for j in np.flatnonzero(useful)]
    ties, mass = links[np.ix_(useful, useful)], information[useful] / information[useful].sum()
    while len(groups) > 3:
        sizes, joint = np.array([len(each) for each in groups]), mass[:, None] + mass
        appeal = np.where(joint <= 0.45, ties / np.outer(sizes, sizes), -joint)
        np.fill_diagonal(appeal, -np.inf)
        a, b = sorted(np.unravel_index(appeal.argmax(), appeal.shape))
        groups[a] += groups.pop(b)
        ties[a] += ties[b]
        ties[:, a] += ties[:, b]
        mass[a] += mass[b]
        ties, mass = np.delete(np.delete(ties, b, 0), b, 1), np.delete(mass, b)
    for j in np.flatnonzero(~useful):
        max(groups, key=lambda each: links[j, each].max()).append(j)
    return [np.sort(each) for each in groups]
