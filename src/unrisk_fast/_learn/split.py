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
from .._read.tables import column_names, is_table, stack
from .linear import LinearModel, as_list, read_features

CHECKED_ROWS, ROUNDING = 500, 1e-3  # for comparing with a model's own probabilities


def group_positions(groups: Any, names: list[Any] | None, width: int, whole: bool) -> list[Array]:
    """Each group's column numbers. No column may serve twice; if ``whole``, each serves once."""
    if width < 3:
        raise InputError(f"three groups need three columns, and there are {width} feature(s)")
    place = {name: j for j, name in enumerate(names or ())}
    found = []
    for v, group in enumerate(as_list(groups, "groups")):
        try:
            group = range(width)[group] if isinstance(group, slice) else group
        except TypeError:
            raise InputError(f"group {v}: a slice must be of column numbers") from None
        columns: list[Any] = [group] if np.isscalar(group) else list(group)
        for column in columns:
            whole_number = isinstance(column, np.integer | int) and not isinstance(column, bool)
            numbered = whole_number and 0 <= column < width
            if not numbered and (isinstance(column, np.bool_ | bool) or column not in place):
                raise InputError(f"group {v}: there is no column {str(column)!r}")
        if not columns:
            raise InputError(f"group {v} has no columns")
        found.append(np.array([place.get(column, column) for column in columns]))
    if len(found) < 3:
        raise InputError(f"need at least three groups of columns; got {len(found)}")
    uses = np.bincount(np.concatenate(found), minlength=width)
    for wrong, fault in (uses > 1, "in two groups"), (whole & (uses == 0), "in no group"):
        if wrong.any():
            titles = (names[j] if names else int(j) for j in np.flatnonzero(wrong))
            raise InputError(f"these columns are {fault}: {brief(titles)}")
    return found


def column_groups(x: Any, positions: list[Array]) -> list[Any]:
    matrix = scipy.sparse.csc_array(x) if scipy.sparse.issparse(x) else x
    return [matrix[:, columns] for columns in positions]


def linear_parts(model: Any) -> tuple[Array, Array]:
    """(features, classes) weights and the intercept, with two columns for two classes."""
    if not hasattr(model, "coef_") and not isinstance(model, tuple):
        raise InputError("model must be a fitted linear classifier, or (coef, intercept)")
    coef, intercept = model if isinstance(model, tuple) else (model.coef_, model.intercept_)
    weights = np.atleast_2d(
        as_numbers(coef.toarray() if scipy.sparse.issparse(coef) else coef, "coef")
    )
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
    """``coef_`` may hold pairs of classes, as an SVC's does, or feed another link than a
    softmax."""
    if not hasattr(model, "predict") or not x.shape[0]:
        return
    (weights, intercept), classes = linear_parts(model), np.asarray(getattr(model, "classes_", ()))
    some = (x.tocsr() if scipy.sparse.issparse(x) else x)[thinned(x.shape[0], CHECKED_ROWS)]
    some = some.toarray() if scipy.sparse.issparse(some) and some.shape[1] < 10_000 else some
    ours = softmax(np.asarray(some @ weights + intercept, float), 1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        agrees = len(classes) == ours.shape[1]
        if agrees and hasattr(model, "predict_proba"):
            agrees = np.allclose(model.predict_proba(some), ours, atol=ROUNDING)
        if agrees:
            chosen = np.asarray(model.predict(some))[:, None] == classes
            agrees = bool(((ours * chosen).sum(1) > ours.max(1) - ROUNDING).all())
    if not agrees:
        raise InputError(
            f"this {type(model).__name__} does not predict by a softmax of its coef_, so that "
            "cannot be split. Pass its scores as model=, with its features= and a reference="
        )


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
    if is_table(x):
        names = names or column_names(x)
        if missing := [name for name in names if name not in column_names(x)]:
            raise InputError(f"x lacks the model's columns {brief(missing)}")
        x = stack(x, names)
    x = x if scipy.sparse.issparse(x) else as_numbers(x, "x")
    if x.ndim != 2 or x.shape[1] != len(weights):
        raise InputError(f"the model has {len(weights)} columns, but x has the shape {x.shape}")
    positions = group_positions(groups, names, len(weights), whole=True)
    parts = LinearModel.checked([weights[columns] for columns in positions], intercept)
    views = parts.views(read_features(column_groups(x, positions)))
    check_softmax(model, x)
    return dict(zip(groups, views)) if isinstance(groups, Mapping) else views
