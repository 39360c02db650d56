"""Naming a mixture's components from a few labels.

The estimators are those of Dan, Leqi, Aragam, Ravikumar and Xing (NeurIPS 2018).
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._check.indexes import common_index
from .._core.arrays import Array, as_numbers
from .._core.errors import InputError, check_between, check_choice, check_count
from .._core.names import Names, as_labels, as_names, brief, classes_in, read_labels
from ..kernels._api import MAX_REGRET_SIDE, match_with_regrets

# Some libraries write the log of 0 as -1e308. No finite log odds are as long as this.
IMPOSSIBLE = -1e30


@dataclass(frozen=True)
class Alignment:
    """Which class each component is.

    Examples
    --------
    >>> ur.align([[-9.0, -1.0], [-1.0, -7.0]], ['cat', 'dog']).valid
    True
    """

    classes: tuple[Any, ...]
    """The class of each column of ``log_joint``; None for a column that no class took."""
    components: Array
    """The column of each class of ``class_names``; -1 for a class that has none."""
    class_names: Names
    valid: bool
    """Whether classes and columns are paired one to one."""
    ambiguous: Names
    """The classes that a tie or a lack of labels left open."""
    unlabelled: Names
    """The classes with no label. A single one is settled by elimination under ``"mle"``."""
    margin: float
    """The log-likelihood by which the best matching beats the second best."""
    confidence: float
    """About the posterior probability of this naming, if the densities and the labels are right;
    exact for two classes. It is 0 unless the naming is the likeliest one."""
    method: str


class _Naming(NamedTuple):
    components: Array
    """The column of each class, or -1."""
    owners: Array
    """The class of each column, or -1."""
    is_open: Array
    """Whether the labels leave each class undecided."""


def align(
    log_joint: ArrayLike, y: ArrayLike, method: str = "mle", classes: Any = None
) -> Alignment:
    """Names a mixture's components from a few labels (Dan et al.).

    Parameters
    ----------
    log_joint
        (rows, components): ``log(weight_j * density_j(x_row))``. ``-inf`` is allowed: the matching
        first has as few impossible rows as it can.
    y
        Those rows' classes.
    method
        With ``w[c, j]`` the sum of column j over the rows labelled c: ``"mle"`` is the matching
        that maximises w, ``"greedy"`` gives each class its best column, and ``"vote"`` names each
        column by the commonest label among the rows where it is the likeliest.
    classes
        Needed if some have no label.

    Returns
    -------
    Alignment
        Which class each component is.

    Examples
    --------
    >>> align([[-9.0, -1.0], [-1.0, -7.0]], ["cat", "dog"]).classes
    ('dog', 'cat')
    """
    check_choice("method", method, ("mle", "greedy", "vote"))
    common_index({"log_joint": log_joint, "y": y})
    joint = _checked(log_joint)
    if classes is None:
        names = classes_in([as_labels(y, "y")], "y")
    else:
        names = as_names(classes, "classes")
    codes = read_labels(y, names, len(joint), "y")
    n_columns = joint.shape[1]
    if not 0 < len(names) <= n_columns:
        raise InputError(
            f"{len(names)} classes ({brief(names)}) cannot be matched to {n_columns} components"
        )

    weights, tolerance = _class_sums(joint, codes, len(names))
    best, regrets = match_with_regrets(weights)
    if method == "mle":
        naming = _Naming(best, _owners(best, n_columns), regrets <= tolerance)
    elif method == "greedy":
        naming = _greedy(weights, tolerance)
    else:
        naming = _vote(joint, codes, len(names))

    is_one_to_one = np.array_equal(np.sort(naming.owners), np.arange(n_columns))
    is_likeliest = np.array_equal(naming.components, best)
    return Alignment(
        classes=tuple(names[c] if c >= 0 else None for c in naming.owners),
        components=naming.components,
        class_names=names,
        valid=bool(len(names) == n_columns and is_one_to_one),
        ambiguous=tuple(name for name, is_open in zip(names, naming.is_open) if is_open),
        unlabelled=tuple(names[c] for c in np.setdiff1d(np.arange(len(names)), codes)),
        margin=float(regrets.min()) if regrets.min() > tolerance else 0.0,
        confidence=_confidence(weights, best, regrets) if is_likeliest else 0.0,
        method=method,
    )


def _confidence(weights: Array, best: Array, regrets: Array) -> float:
    """Approximates the posterior probability of the best matching.

    The exact figure needs a matrix's permanent, so this is the lower of two estimates. One takes
    every single exchange as independent. The other weighs only each class's best alternative.
    """
    losses = weights[np.arange(len(best)), best][:, None] - weights
    swaps = (losses[:, best] + losses[:, best].T)[np.triu_indices(len(best), 1)]
    moves_to_free_columns = np.delete(losses, best, axis=1).ravel()
    exchanges = np.r_[swaps, moves_to_free_columns]
    against_exchanges = np.exp(-np.logaddexp(0, -exchanges).sum())
    against_alternatives = 1 / (1 + np.exp(-regrets).sum() / 2)
    return float(min(against_exchanges, against_alternatives))


def _checked(log_joint: ArrayLike) -> Array:
    joint = as_numbers(log_joint, "log_joint")
    if joint.ndim != 2 or not 0 < joint.shape[1] <= MAX_REGRET_SIDE:
        raise InputError(
            f"log_joint must be (rows, components), with at most {MAX_REGRET_SIDE} components; "
            f"its shape is {joint.shape}"
        )
    joint = joint.astype(np.float64, copy=False)
    allowed = joint < np.inf
    if not allowed.all():
        row, column = np.argwhere(~allowed)[0]
        raise InputError(f"log_joint, row {row}, column {column}: {joint[row, column]}")
    return joint


def _class_sums(joint: Array, codes: Array, n_classes: int) -> tuple[Array, float]:
    """Returns w, the sum of each column over each class's rows, and the difference in w that
    counts as a tie."""
    top = joint.max(1, keepdims=True)
    relative = joint - np.where(top > -np.inf, top, 0)
    # One impossible row is made to cost more than all the possible ones could.
    impossible = relative < IMPOSSIBLE
    relative[impossible] = 0
    worst = -relative.min(1).sum()
    relative[impossible] = -(2 * worst + 1e3)

    order = np.argsort(codes, kind="stable")
    present, starts = np.unique(codes[order], return_index=True)
    weights = np.zeros((n_classes, joint.shape[1]))
    for c, part in zip(present, np.split(relative[order], starts[1:])):
        weights[c] = part.sum(0)
    return weights, 1e-13 * float(np.abs(weights).max())


def _owners(components: Array, n_columns: int) -> Array:
    owners = np.full(n_columns, -1)
    taken = components >= 0
    owners[components[taken]] = np.flatnonzero(taken)
    return owners


def _greedy(weights: Array, tolerance: float) -> _Naming:
    """Each class claims its best column. A tie, or a rival's claim, leaves the class open."""
    is_tied = (weights >= weights.max(1, keepdims=True) - tolerance).sum(1) > 1
    components = np.where(is_tied, -1, weights.argmax(1))
    claims = np.bincount(components[~is_tied], minlength=weights.shape[1])
    is_open = is_tied | (claims[components] > 1)
    owners = _owners(np.where(is_open, -1, components), len(claims))
    return _Naming(components, owners, is_open)


def _vote(joint: Array, codes: Array, n_classes: int) -> _Naming:
    """Each row gives its label to its likeliest column, and the commonest label wins a column."""
    likeliest = joint == joint.max(1, keepdims=True)
    counts = np.zeros((n_classes, joint.shape[1]))
    np.add.at(counts, codes, likeliest / likeliest.sum(1, keepdims=True))
    leaders = (counts >= counts.max(0) - 1e-9) & (counts > 0)
    owners = np.where(leaders.sum(0) == 1, leaders.argmax(0), -1)
    won = owners == np.arange(n_classes)[:, None]
    components = np.where(won.any(1), (counts * won).argmax(1), -1)
    is_open = (won.sum(1) != 1) | (leaders & ~won).any(1)
    return _Naming(components, owners, is_open)


def labels_needed(shares: int | ArrayLike, delta: float = 0.05, vote_gap: float = 1.0) -> int:
    """How many random labels name every component of a mixture rightly. For the labels that an
    estimate of accuracy needs, see `Plan.labels_for`.

    With K components, the region where each is the likeliest needs
    m = 2 log(2K(K - 1) / delta) / vote_gap^2 labels (Hoeffding), or one if the gap is 1. Every
    region gets that many from n = 2 (log(2K / delta) + m) / min(shares) labels (Dan et al.'s Lemma
    D.2, corrected).

    Parameters
    ----------
    shares
        The class shares, or the number of equally common classes.
    delta
        The chance of failing.
    vote_gap
        The least lead, over the components' regions, of the right label's share on any other's: 1
        for components that do not overlap.

    Returns
    -------
    int
        A bound for voting; the MLE usually needs fewer.

    Examples
    --------
    >>> labels_needed(10)
    140
    """
    check_between("delta", delta, 0, 1)
    check_between("vote_gap", vote_gap, 0, np.nextafter(1, 2))
    if np.ndim(shares) == 0:
        check_count("the number of classes", shares, 2)
        k = int(np.asarray(shares))
        smallest = 1 / k
    else:
        values = as_numbers(shares, "shares")
        if values.ndim != 1 or len(values) < 2 or not (np.isfinite(values) & (values > 0)).all():
            raise InputError("shares must be two or more positive numbers")
        k = len(values)
        smallest = float(values.min() / values.sum())
    per_region = 1 if vote_gap == 1 else 2 * math.log(2 * k * (k - 1) / delta) / vote_gap**2
    return math.ceil(2 * (math.log(2 * k / delta) + per_region) / smallest)
