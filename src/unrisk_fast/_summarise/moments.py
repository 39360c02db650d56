"""The moments of three or more views' scores, from which the paper's estimator finds the risk.

Views that are independent within a class stay so when they are summed into three groups. Below, h
is a group's sum of scores, and z is h after its `Squashing`.
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from .._check.scores import Scores
from .._core.arrays import Array, row_chunks
from .._core.errors import InputError
from .._core.numerics import quantiles, thinned
from .._data.rows import Rows
from .._data.schema import MAX_SCORE, Schema
from .._targets.classes.scores import (
    PROBABILITY_FLOOR,
    classes_of,
    partition,
    probability_tolerance,
)
from ..kernels._api import is_native_float, third_moment
from ..kernels._backend import active, thread_count
from ..kernels._numpy import Recipe, squashed
from .extremes import GAP

MAX_TENSOR_CLASSES = 48  # A row costs k^3 products, and a step of the moment equations costs k^4.
SQUASHING_ROWS = 5000  # At most so many rows set a centre and a scale.
TYPICAL_ROWS = 256  # So many rows of a batch show how large its ordinary scores are.


@dataclass(frozen=True, eq=False)
class Moments:
    """Sums over rows. The last entry of each z is 1, so they hold the lower orders too."""

    tensor: Array
    """The sum of z1 (x) z2 (x) z3."""
    cross: Array
    """For each group, the sum of the other two groups' h (x) its own z."""
    partition: float
    """The sum of A(x), which is the part of the loss that does not depend on the label."""
    has_extremes: bool = False
    """Whether a batch has a score far beyond those of its typical rows. A sum does not keep it."""

    @classmethod
    def zero(cls, width: int) -> "Moments":
        return cls(np.zeros((width, width, width)), np.zeros((3, width, width)), 0.0)

    @classmethod
    def of(
        cls, scores: list[Array], squashed: list[Array], partition: Array, weights: Array
    ) -> "Moments":
        """Returns the weighted sums, from each group's h and z."""
        weighted = [z * weights[:, None] for z in squashed]
        total = np.sum(scores, axis=0)
        cross = np.array([(total - h).T @ z for h, z in zip(scores, weighted)])
        # The kernel takes no weights, so they go into its first factor.
        tensor = third_moment(weighted[0], squashed[1], squashed[2]) * len(weights)
        return cls(tensor, cross, float(weights @ partition))

    @property
    def count(self) -> float:
        """The rows' total weight."""
        return float(self.tensor[-1, -1, -1])

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.tensor + other.tensor, self.cross + other.cross, self.partition + other.partition
        )

    def __mul__(self, factor: float) -> "Moments":
        return Moments(self.tensor * factor, self.cross * factor, self.partition * factor)


@dataclass(frozen=True, eq=False)
class Squashing:
    """z = u / sqrt(scale^2 + |u|^2), with u = h - centre. It is bounded, so that heavy tails cannot
    upset the moments."""

    centre: Array
    """(groups, classes)"""
    scale: Array
    """(groups,)"""

    @classmethod
    def standard(cls, n_classes: int) -> "Squashing":
        return cls(np.zeros((3, n_classes)), np.ones(3))

    @classmethod
    def fitted(cls, rows: Rows) -> "Squashing":
        """Fits them by quantiles, which outlying rows cannot sway."""
        few = rows.take(thinned(len(rows), SQUASHING_ROWS))
        groups = np.array([h.T for h in group_scores(few)])
        centre = np.mean(quantiles(groups, 0.1, 0.5, 0.9), axis=0)
        centre -= centre.mean(1, keepdims=True)
        (scale,) = quantiles(np.linalg.norm(groups - centre[:, :, None], axis=1), 0.75)
        return cls(centre, np.where(scale > 1e-15, scale, 1.0))

    def equals(self, other: "Squashing") -> bool:
        return np.array_equal(self.centre, other.centre) and np.array_equal(self.scale, other.scale)

    def recipe(self, schema: Schema) -> Recipe:
        """Returns what the kernel needs to check, squash and sum scores of this schema."""
        return Recipe(
            classes_of(schema).loss,
            schema.kind == "probabilities",
            PROBABILITY_FLOOR,
            probability_tolerance(schema.target.width),
            MAX_SCORE,
            self.centre,
            self.scale,
        )

    def apply(self, rows: Rows) -> list[Array]:
        """Returns each group's z, as (rows, classes)."""
        groups = zip(group_scores(rows), self.centre, self.scale)
        return [squashed(np, h, centre, scale) for h, centre, scale in groups]


def can_have_moments(schema: Schema) -> bool:
    return len(schema.views) >= 3 and 2 <= schema.target.width <= MAX_TENSOR_CLASSES


def group_scores(rows: Rows) -> list[Array]:
    """Returns each group's h, as (rows, classes). View v belongs to group v mod 3."""
    return [rows.scores[:, group : rows.n_views : 3].sum(1, np.float64) for group in range(3)]


def moments_of_rows(rows: Rows, squashing: Squashing) -> Moments:
    partitions = partition(replace(rows, weights=None)).values()[0]
    return Moments.of(group_scores(rows), squashing.apply(rows), partitions, rows.mass)


def checked_moments(scores: Scores, squashing: Squashing) -> Moments:
    """Validates every row of a batch that has some, and returns their moments."""
    schema = scores.schema
    width = schema.target.width
    n_views = len(schema.views)
    if scores.weights is not None:
        scores.check()
        chunks = (scores.take(rows) for rows in row_chunks(len(scores), 8 * width))
        return reduce(Moments.__add__, (moments_of_rows(rows, squashing) for rows in chunks))

    # The kernel checks the views' scores as it sums them, but it knows nothing of votes.
    scores.check(first=0 if schema.kind == "votes" else n_views)
    views = scores.arrays[:n_views]
    are_matrices = all(view.ndim == 2 and is_native_float(view) for view in views)
    if are_matrices and not scores.allow_missing:
        return _summed_by_kernel(scores, slice(None), squashing)
    total = Moments.zero(width)
    has_extremes = False
    for rows in row_chunks(len(scores), width * n_views):
        part = _summed_by_kernel(scores, rows, squashing)
        total += part
        has_extremes |= part.has_extremes
    return replace(total, has_extremes=has_extremes)


def _summed_by_kernel(scores: Scores, rows: slice, squashing: Squashing) -> Moments:
    views = [scores.matrix(view, rows) for view in range(len(scores.schema.views))]
    recipe = squashing.recipe(scores.schema)
    n_threads = thread_count(None)

    # The kernel checks every score's size anyway, so a lower limit finds extremes for free.
    few = thinned(len(views[0]), TYPICAL_ROWS)
    ordinary_size = np.max([quantiles(np.abs(view[few]).ravel(), 0.99) for view in views])
    strict = recipe._replace(limit=float(np.fmin(GAP * ordinary_size, MAX_SCORE)))
    sums = active().score_sums(views, strict, n_threads)
    has_extremes = sums is None
    if has_extremes:
        sums = active().score_sums(views, recipe, n_threads)
    if sums is None:
        scores.check()
        raise InputError("a row lies on the very limit of what is valid; clip or rescale it")

    tensor, cross, partition_sum = sums
    offset = 0.0 if scores.offset is None else scores.offset[rows].sum(dtype=np.float64)
    return Moments(tensor, cross, partition_sum + offset, has_extremes)
