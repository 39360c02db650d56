"""Three views from one linear model, by groups of its columns."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from .._core.arrays import Array, as_numbers
from .._core.errors import InputError
from .._core.names import brief
from .._core.numerics import softmax, thinned
from .._core.series import collected
from .._read.tables import column_names, is_table, stack
from .linear import LinearModel, as_list, read_features

# The split model's probabilities must match the model's own on so many rows, to within ROUNDING.
CHECKED_ROWS = 500
ROUNDING = 1e-3
# Those rows are made dense if they have fewer columns than this.
DENSE_COLUMNS = 10_000


def group_positions(groups: Any, names: list[Any] | None, width: int) -> list[Array]:
    """Returns each group's column numbers. Every column must be in exactly one group."""
    if width < 3:
        raise InputError(f"three groups need three columns, and there are {width} feature(s)")
    numbers = {name: j for j, name in enumerate(names or ())}
    positions = [
        _column_numbers(group, f"group {v}", numbers, width)
        for v, group in enumerate(as_list(groups, "groups"))
    ]
    if len(positions) < 3:
        raise InputError(f"need at least three groups of columns; got {len(positions)}")

    uses = np.bincount(np.concatenate(positions), minlength=width)
    for fault, is_wrong in {"in two groups": uses > 1, "in no group": uses == 0}.items():
        if is_wrong.any():
            titles = (names[j] if names else int(j) for j in np.flatnonzero(is_wrong))
            raise InputError(f"these columns are {fault}: {brief(titles)}")
    return positions


def _column_numbers(group: Any, what: str, numbers: dict[Any, int], width: int) -> Array:
    """A group is a slice, one column, or several. A column is a name or a number."""
    if isinstance(group, slice):
        try:
            group = range(width)[group]
        except TypeError:
            raise InputError(f"{what}: a slice must be of column numbers") from None
    columns: list[Any] = [group] if np.isscalar(group) else list(group)
    if not columns:
        raise InputError(f"{what} has no columns")
    for column in columns:
        is_number = isinstance(column, np.integer | int) and 0 <= column < width
        # A mask of columns would otherwise pass for the numbers 0 and 1.
        if isinstance(column, np.bool_ | bool) or not (is_number or column in numbers):
            raise InputError(f"{what}: there is no column {str(column)!r}")
    return np.array([numbers.get(column, column) for column in columns])


def column_groups(x: Any, positions: list[Array]) -> list[Any]:
    matrix = scipy.sparse.csc_array(x) if scipy.sparse.issparse(x) else x
    return [matrix[:, columns] for columns in positions]


def linear_parts(model: Any) -> tuple[Array, Array]:
    """Returns the (features, classes) weights and the intercept. Two classes get two columns."""
    if not hasattr(model, "coef_") and not isinstance(model, tuple):
        raise InputError("model must be a fitted linear classifier, or (coef, intercept)")
    coef, intercept = model if isinstance(model, tuple) else (model.coef_, model.intercept_)
    if scipy.sparse.issparse(coef):
        coef = coef.toarray()
    weights = np.atleast_2d(as_numbers(coef, "coef"))
    biases = as_numbers(intercept, "intercept")
    if biases.shape not in ((), (len(weights),)):
        raise InputError(
            f"coef has {len(weights)} rows, but the intercept the shape {biases.shape}"
        )
    biases = np.broadcast_to(biases, len(weights))
    if len(weights) == 1:
        return np.vstack([-weights, weights]).T / 2, np.r_[-biases, biases] / 2
    return weights.T, biases


def check_softmax(model: Any, x: Any) -> None:
    """Refuses a model that does not predict by a softmax of its ``coef_``.

    ``coef_`` may hold pairs of classes, as an SVC's does, or feed another link function.
    """
    if not hasattr(model, "predict") or not x.shape[0]:
        return
    rows = thinned(x.shape[0], CHECKED_ROWS)
    if scipy.sparse.issparse(x):
        sample = x.tocsr()[rows]
        if sample.shape[1] < DENSE_COLUMNS:
            sample = sample.toarray()
    else:
        sample = x[rows]

    weights, intercept = linear_parts(model)
    probabilities = softmax(np.asarray(sample @ weights + intercept, float), 1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        agrees = _predicts_as(model, sample, probabilities)
    if not agrees:
        raise InputError(
            f"this {type(model).__name__} does not predict by a softmax of its coef_, so that "
            "cannot be split. Pass its scores as model=, with its features= and a reference="
        )


def _predicts_as(model: Any, x: Any, probabilities: Array) -> bool:
    """Whether the model's probabilities, if it has any, and its classes follow these."""
    classes = np.asarray(getattr(model, "classes_", ()))
    if len(classes) != probabilities.shape[1]:
        return False
    has_probabilities = hasattr(model, "predict_proba")
    if has_probabilities and not np.allclose(model.predict_proba(x), probabilities, atol=ROUNDING):
        return False
    chosen = np.asarray(model.predict(x))[:, None] == classes
    return bool(((probabilities * chosen).sum(1) > probabilities.max(1) - ROUNDING).all())


def split_linear(model: Any, x: Any, groups: Any) -> list[Array] | dict[Any, Array]:
    """Per-view scores that add up exactly to a linear classifier's.

    Parameters
    ----------
    model
        With scikit-learn's ``coef_`` and ``intercept_``, or that pair. One whose predictions are no
        softmax of those is refused.
    x
        Its inputs.
    groups
        A list or mapping of column names, numbers or slices that together hold every column once.

    Returns
    -------
    list or dict
        One (rows, classes) array a group. With two classes, the second column less the first adds
        up to the decision function.

    Examples
    --------
    >>> split_linear(([[1, 2, 3], [0, 0, 0]], [3, 0]), [[1, 1, 1]], [[0], [1], [2]])
    [array([[2., 0.]]), array([[3., 0.]]), array([[4., 0.]])]
    """
    weights, intercept = linear_parts(model)
    names = list(model.feature_names_in_) if hasattr(model, "feature_names_in_") else None
    x = collected(x, "x")
    if is_table(x):
        names = names or column_names(x)
        if missing := [name for name in names if name not in column_names(x)]:
            raise InputError(f"x lacks the model's columns {brief(missing)}")
        x = stack(x, names)
    if not scipy.sparse.issparse(x):
        x = as_numbers(x, "x")
    if x.ndim != 2 or x.shape[1] != len(weights):
        raise InputError(f"the model has {len(weights)} columns, but x has the shape {x.shape}")

    positions = group_positions(groups, names, len(weights))
    parts = LinearModel.checked([weights[columns] for columns in positions], intercept)
    views = parts.views(read_features(column_groups(x, positions)))
    check_softmax(model, x)
    return dict(zip(groups, views)) if isinstance(groups, Mapping) else views
