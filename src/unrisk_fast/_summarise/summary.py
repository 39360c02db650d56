"""All that is kept of any number of rows: their moments, and a sample."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from .._check.scores import Scores
from .._check.weights import check_some_weight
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
from . import sampling
from .extremes import GAP
from .memory import check_memory
from .population import Population, Replay

MAX_TENSOR_CLASSES = 48  # a row costs k^3 products, and the moment equations k^4 a step
SAMPLE_SIZE = 50_000  # gives accuracy to about 0.003, in a sketch of a few MB
SAMPLE_CELLS = 1 << 25  # of features, which is 8,192 rows of the widest; comparing takes no more


@dataclass(frozen=True, eq=False)
class Moments:
    """Sums over rows. ``z`` are the three groups' squashed scores, whose last entry is 1."""

    tensor: Array
    """z1 (x) z2 (x) z3, which holds the lower orders too."""
    cross: Array
    """For each group, the other two groups' scores (x) its z."""
    partition: float
    """A(x)"""
    has_extremes: bool = False
    """For one batch: whether some score is far beyond a few typical rows'. It is not kept."""

    @classmethod
    def of(
        cls, scores: list[Array], squashed: list[Array], partition: Array, weights: Array
    ) -> "Moments":
        """From the groups' scores and squashed scores. The kernel takes no weights."""
        weighted, total = [z * weights[:, None] for z in squashed], np.sum(scores, axis=0)
        cross = np.array([(total - own).T @ z for own, z in zip(scores, weighted)])
        tensor = third_moment(weighted[0], squashed[1], squashed[2]) * len(weights)
        return cls(tensor, cross, float(weights @ partition))

    @property
    def count(self) -> float:
        return float(self.tensor[-1, -1, -1])

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.tensor + other.tensor, self.cross + other.cross, self.partition + other.partition
        )

    def __mul__(self, factor: float) -> "Moments":
        return Moments(self.tensor * factor, self.cross * factor, self.partition * factor)


@dataclass(frozen=True, eq=False)
class Squashing:
    """z = u / sqrt(scale^2 + |u|^2) with u = scores - centre, which heavy tails cannot upset."""

    centre: Array
    scale: Array

    @classmethod
    def standard(cls, n_classes: int) -> "Squashing":
        return cls(np.zeros((3, n_classes)), np.ones(3))

    @classmethod
    def fitted(cls, rows: Rows) -> "Squashing":
        groups = np.array([x.T for x in group_scores(rows.take(thinned(len(rows), 5000)))])
        centre = np.mean(quantiles(groups, 0.1, 0.5, 0.9), axis=0)
        centre -= centre.mean(1, keepdims=True)
        (scale,) = quantiles(np.linalg.norm(groups - centre[:, :, None], axis=1), 0.75)
        return cls(centre, np.where(scale > 1e-15, scale, 1.0))

    def recipe(self, schema: Schema) -> Recipe:
        tolerance = probability_tolerance(schema.target.width)
        limits = schema.kind == "probabilities", PROBABILITY_FLOOR, tolerance, MAX_SCORE
        return Recipe(classes_of(schema).loss, *limits, self.centre, self.scale)

    def apply(self, rows: Rows) -> list[Array]:
        return [squashed(np, *each) for each in zip(group_scores(rows), self.centre, self.scale)]


def group_scores(rows: Rows) -> list[Array]:
    """Independent views stay independent when summed into three groups; (rows, classes) each."""
    return [rows.scores[:, g : rows.n_views : 3].sum(1, np.float64) for g in range(3)]


@dataclass(frozen=True, eq=False)
class Summary:
    """Never changed, only replaced: that makes updates atomic and snapshots free."""

    n_rows: int
    sample: Rows
    moments: Moments | None
    squashing: Squashing
    sample_size: int
    replay: Replay | None = None
    """Gives all the rows again, if they can be read again."""

    @classmethod
    def empty(cls, schema: Schema, squashing: Squashing, size: int, moments: bool) -> "Summary":
        k = schema.target.width
        zeros = Moments(np.zeros((k, k, k)), np.zeros((3, k, k)), 0.0) if moments else None
        return cls(0, Rows.blank(schema, 0), zeros if schema.views else None, squashing, size)

    @property
    def schema(self) -> Schema:
        return self.sample.schema

    def population(self) -> Population:
        check_some_weight(self.sample, self.n_rows)
        return Population(self.sample, self.n_rows, self.replay)

    def with_moments(self) -> "Summary":
        """If it can have them, and the sample still holds every row."""
        k = self.sample.width
        if (
            self.moments
            or k > MAX_TENSOR_CLASSES
            or len(self.schema.views) < 3
            or self.n_rows > len(self.sample)
        ):
            return self
        if not self.n_rows:
            return self.empty(self.schema, self.squashing, self.sample_size, moments=True)
        return replace(self, moments=_weighted_moments(self.sample, self.squashing))

    def check_room(self, more_rows: int) -> None:
        check_memory(self.schema, min(self.n_rows + more_rows, self.sample_size))

    def merged(self, other: "Summary") -> "Summary":
        self.check_room(other.n_rows)
        both = self.sample, self.n_rows, other.sample, other.n_rows
        return self._with(other.n_rows, other.moments, sampling.merged(*both, self.sample_size))

    def added(self, scores: Scores) -> "Summary":
        self.check_room(len(scores))
        moments = checked_moments(scores, self.squashing if self.moments else None)
        return self.extended(len(scores), moments, scores.take)

    def extended(self, n_rows: int, moments: Moments | None, fetch: sampling.Fetch) -> "Summary":
        if n_rows == 0:
            return self
        scan = bool(moments and moments.has_extremes)
        sample = sampling.extended(self.sample, self.n_rows, fetch, n_rows, self.sample_size, scan)
        return self._with(n_rows, moments, sample)

    def _with(self, n_rows: int, moments: Moments | None, sample: Rows) -> "Summary":
        total = self.moments + moments if self.moments and moments else None
        return replace(self, n_rows=self.n_rows + n_rows, sample=sample, moments=total)


def checked_moments(scores: Scores, squashing: Squashing | None) -> Moments | None:
    """Validates every row. None without a squashing, or with too many classes for a tensor."""
    schema, count = scores.schema, thread_count(None)
    k, n_views = schema.target.width, len(schema.views)
    if squashing is None or k > MAX_TENSOR_CLASSES or not (len(scores) and n_views):
        scores.check()
        return None
    if scores.weights is not None:
        scores.check()
        parts = (
            _weighted_moments(scores.take(x), squashing) for x in row_chunks(len(scores), 8 * k)
        )
        return reduce(Moments.__add__, parts)
    scores.check(first=0 if schema.kind == "votes" else n_views)
    plain = all(x.ndim == 2 and is_native_float(x) for x in scores.arrays[:n_views])
    in_place = plain and not scores.allow_missing
    total, has_extremes = None, False
    for rows in [slice(None)] if in_place else row_chunks(len(scores), k * n_views):
        views, recipe = [scores.matrix(v, rows) for v in range(n_views)], squashing.recipe(schema)
        # The kernel checks every score's size anyway, so a lower limit finds extremes for free.
        few = thinned(len(views[0]), 256)
        typical = np.max([quantiles(np.abs(x[few]).ravel(), 0.99) for x in views])
        lower = recipe._replace(limit=float(np.fmin(GAP * typical, MAX_SCORE)))
        if (sums := active().score_sums(views, lower, count)) is None:
            sums, has_extremes = active().score_sums(views, recipe, count), True
        if sums is None:
            scores.check()
            raise InputError("a row lies on the very limit of what is valid; clip or rescale it")
        offset = 0.0 if scores.offset is None else scores.offset[rows].sum(dtype=np.float64)
        part = Moments(sums[0], sums[1], sums[2] + offset)
        total = total + part if total else part
    return total and replace(total, has_extremes=has_extremes)


def _weighted_moments(rows: Rows, squashing: Squashing) -> Moments:
    partitions = partition(replace(rows, weights=None)).values()[0]
    return Moments.of(group_scores(rows), squashing.apply(rows), partitions, rows.mass)


def sample_size_for(schema: Schema, size: int) -> int:
    return min(size, SAMPLE_CELLS // max(1, len(schema.features)))


def summarise(
    scores: Scores, size: int, rng: np.random.Generator, moments: bool = False
) -> Summary:
    """With every row at hand, only the paper's own methods need ``moments``, and their squashing
    is fitted to the sample."""
    n, k = len(scores), scores.schema.target.width
    if n == 0:
        raise InputError(f"{scores.schema.sources[0][0]} has no rows")
    size, moments = sample_size_for(scores.schema, size), moments and bool(scores.schema.views)
    check_memory(scores.schema, min(n, size))
    scores.check()
    chosen = np.sort(rng.choice(n, min(n, size), replace=False))
    sample = scores.take(chosen if n > size else slice(None), by_column=True)
    squashing = Squashing.fitted(sample) if moments else Squashing.standard(k)
    sums = checked_moments(scores, squashing) if moments else None
    if not sampling.is_enough(sample, n):
        sample = sampling.favouring(Rows.blank(scores.schema, 0), 0, scores.take, n, size, rng)
    return Summary(n, sample, sums, squashing, size, lambda: [scores.without_features()])
