"""Validated rows in one form, whatever their target and however they were given."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property, wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from .._core.arrays import Array
from .._core.numerics import effective_count, spread_places, thinned
from ..kernels._lazy import Lazy, added, as_weights, lazy
from .features import FeatureTable
from .grouping import Grouping, rough_ranks
from .schema import Schema

# Beyond this size, or its inverse, sums of powers of scores need float64.
ORDINARY_SCORE = 1e5
# A view is like votes if it has at most two distinct rows for each score, and this many more.
FEW_VALUES = 10
# Rows are repeats if they have at most this many times the distinct values of one view.
# Independent views would give the product of their numbers of values.
HARDLY_MORE = 1.5
# A test takes so few rows of each group that they add at most this share to a mean's variance.
TOLERATED_EFFECT = 0.3
FACTORS = ("weights", "stands_for")
BY_ROW = ("y", *FACTORS, "places", "times", "groups")

Derived = TypeVar("Derived")


class Labels(NamedTuple):
    """The true outcomes of rows of which only some may have one."""

    y: Array
    """In the target's coding. It means nothing where ``known`` is false."""
    known: Array

    def take(self, rows: Array | slice) -> "Labels":
        return Labels(self.y[rows], self.known[rows])


def widened(y: Array) -> Array:
    """Returns labels in the type that estimators take. Classes are read into a narrower one."""
    return y if y.dtype.kind == "f" else y.astype(np.intp)


def once_per_view(function: Callable[..., Lazy]) -> Callable[..., Lazy]:
    """Makes ``function(rows, view)`` return the same `Lazy` each time, so that a sweep computes it
    only once."""

    @wraps(function)
    def remembered(rows: "Rows", view: int | None = None) -> Lazy:
        return rows.derived((function, view), lambda: function(rows, view))

    return remembered


@dataclass(frozen=True, eq=False)
class Rows:
    schema: Schema
    scores: Array
    """(rows, sources, width) in float32: each source's predictions in the target's own form."""
    constants: Array
    """(rows, some): what else the target keeps of each row, to compute its loss."""
    features: FeatureTable
    """The model's inputs. It has no columns if none were given."""
    y: Array | None = None
    """The true outcomes, if these rows are labelled."""
    weights: Array | None = None
    """The user's sampling weights."""
    stands_for: Array | None = None
    """For a sample that is not uniform: one over each row's chance of being in it."""
    places: Array | None = None
    """Each row's position among all that were given, where a plan or a join needs it."""
    times: Array | None = None
    """When each row was predicted, in whole seconds since 1970 (UTC)."""
    groups: Array | None = None
    """A 64-bit code that rows share if they belong together, as one customer's do."""

    @classmethod
    def blank(cls, schema: Schema, n_rows: int, by_column: bool = False) -> "Rows":
        """Returns rows to be filled in. Those laid out ``by_column`` are quicker to sweep, and
        slower to pick rows from."""
        shape = n_rows, len(schema.sources), schema.target.width
        scores = np.empty(shape, np.float32, "F" if by_column else "C")
        constants = np.zeros((n_rows, schema.target.n_constants(len(schema.sources))))
        return cls(schema, scores, constants, FeatureTable.blank(n_rows, len(schema.features)))

    def to_stored(self) -> dict[str, Array]:
        arrays = {"scores": self.scores, "levels": self.constants}
        for name, values in self._by_row().items():
            arrays[name] = values.astype(np.int64) if values.dtype.kind == "i" else values
        return arrays | self.features.to_stored() if self.schema.features else arrays

    @classmethod
    def from_stored(cls, schema: Schema, arrays: Mapping[str, Array]) -> "Rows":
        scores = arrays["scores"].astype(np.float32, copy=False)
        n_rows = len(scores)
        empty = cls.blank(schema, 0)
        shapes = scores.shape[1:], arrays["levels"].shape
        if shapes != (empty.scores.shape[1:], (n_rows, empty.constants.shape[1])):
            raise ValueError("the rows do not fit the schema")

        by_row = {name: arrays[name] for name in BY_ROW if name in arrays}
        if any(values.shape != (n_rows,) for values in by_row.values()):
            raise ValueError("the labels or weights do not fit the rows")
        if any((by_row[name] < 0).any() for name in (*FACTORS, "places") if name in by_row):
            raise ValueError("a weight or a position is negative")
        if "y" in by_row and not schema.target.are_outcomes(by_row["y"]):
            raise ValueError("a label is not one of the target's outcomes")

        features = FeatureTable.blank(n_rows, 0)
        if schema.features:
            features = FeatureTable.from_stored(arrays, (n_rows, len(schema.features)))
        return cls(schema, scores, arrays["levels"], features, **by_row)

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out what was derived, which would be pickled as copies of the scores."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __len__(self) -> int:
        return len(self.scores)

    def _by_row(self) -> dict[str, Array]:
        return {name: values for name in BY_ROW if (values := getattr(self, name)) is not None}

    def _arrays(self) -> dict[str, Array]:
        return {"scores": self.scores, "constants": self.constants} | self._by_row()

    @property
    def n_bytes(self) -> int:
        return self.features.cells.nbytes + sum(array.nbytes for array in self._arrays().values())

    def take(self, index: Array | slice) -> "Rows":
        arrays = {name: array[index] for name, array in self._arrays().items()}
        return Rows(self.schema, features=self.features.take(index), **arrays)

    def can_swap_with(self, other: "Rows") -> bool:
        """Whether both have the same optional arrays, as `replaced` needs."""
        return self._by_row().keys() == other._by_row().keys()

    def replaced(self, index: Array, entering: "Rows") -> "Rows":
        """Returns a copy in which the ``entering`` rows stand at those positions."""
        arrays = {name: array.copy() for name, array in self._arrays().items()}
        for name, array in entering._arrays().items():
            arrays[name][index] = array
        features = self.features.replaced(index, entering.features)
        return Rows(self.schema, features=features, **arrays)

    def deciding(self, threshold: float | None) -> "Rows":
        return replace(self, schema=self.schema.deciding(threshold))

    def standing_for(self, count: Array | float) -> "Rows":
        """Each row then stands for this many times what it did."""
        before = np.ones(len(self)) if self.stands_for is None else self.stands_for
        return replace(self, stands_for=before * count)

    def without_features(self) -> "Rows":
        schema = replace(self.schema, features=())
        return replace(self, schema=schema, features=FeatureTable.blank(len(self), 0))

    def unweighted(self) -> "Rows":
        return replace(self, weights=None, stands_for=None)

    @cached_property
    def mass(self) -> Array:
        """Each row's weight in a mean."""
        factors = (factor for factor in (self.weights, self.stands_for) if factor is not None)
        return math.prod(factors, start=np.ones(len(self)))

    @cached_property
    def lazy_weights(self) -> Lazy | None:
        is_uniform = self.weights is None and self.stands_for is None
        return None if is_uniform else as_weights(self.mass)

    def typical(self, at_most: int) -> Array | slice:
        """Returns evenly spaced rows that need no weights. A heavy row may come several times."""
        if not self.lazy_weights:
            return thinned(len(self), at_most)
        ends = self.mass.cumsum()
        return np.searchsorted(ends, spread_places(min(len(self), at_most)) * ends[-1], "right")

    def typical_rows(self, at_most: int) -> "Rows":
        """Returns those rows. They are the same object each time, so that whatever is derived from
        them is derived once."""
        if len(self) <= at_most and not self.lazy_weights:
            return self
        return self.derived(at_most, lambda: self.take(self.typical(at_most)).unweighted())

    def derived(self, key: Hashable, compute: Callable[[], Derived]) -> Derived:
        """Returns what ``compute`` gave when it was first called for these rows and this key."""
        known = vars(self).setdefault("_derived", {})
        if key not in known:
            known[key] = compute()
        return cast(Derived, known[key])

    @cached_property
    def effective_rows(self) -> float:
        """As many independent rows of equal weight would tell as much. With groups, that holds for
        the column that is most alike within them, so it is cautious for any other."""
        if self.grouping is None:
            return effective_count(np.bincount(self.originals, self.mass))
        return 1 / (1 / effective_count(self.mass) + self.group_correlation * self.grouping.pairs)

    @cached_property
    def grouping(self) -> Grouping | None:
        return None if self.groups is None else Grouping(self.groups, self.mass)

    @cached_property
    def group_correlation(self) -> float:
        """The largest correlation within a group of any score, any feature, or the labels."""
        assert self.grouping
        tables = [self.scores.reshape(len(self), -1), self.features.cells]
        if self.y is not None:
            tables.append(self.y[:, None])
        return self.grouping.correlation(np.concatenate([rough_ranks(table) for table in tables]))

    @property
    def units(self) -> Array:
        """For each row, a number below the count of rows that it shares with its group, or else
        with its repeats. A split of the rows must keep those together."""
        return self.grouping.numbers if self.grouping else self.originals

    @cached_property
    def are_independent(self) -> Array:
        """Marks as many rows as a test may take for independent ones."""
        is_original = self.originals == np.arange(len(self))
        if self.grouping is None:
            return is_original
        count = 1 + int(TOLERATED_EFFECT / self.group_correlation)
        return is_original & self.grouping.a_few_of_each(count)

    @property
    def width(self) -> int:
        """How many numbers each source gives for a row."""
        return self.scores.shape[2]

    @property
    def n_views(self) -> int:
        return len(self.schema.views)

    @property
    def labels(self) -> Array:
        """``y``, for code that is only given labelled rows."""
        assert self.y is not None
        return self.y

    @cached_property
    def largest_score(self) -> float:
        return float(max(self.scores.max(initial=0), -self.scores.min(initial=0)))

    @cached_property
    def sources(self) -> list[Lazy]:
        """The scores of each view, and then the model's."""
        sources = [lazy(scores, self.lazy_weights) for scores in self.scores.transpose(1, 2, 0)]
        if 1 / ORDINARY_SCORE < self.largest_score < ORDINARY_SCORE:
            return sources
        return [source.widened() for source in sources]

    def judged(self, view: int | None = None) -> slice:
        """Returns which sources sum to the judged model, or to one view."""
        if view is not None:
            return slice(view, view + 1)
        if self.schema.model_kind:
            return slice(self.n_views, self.n_views + 1)
        return slice(self.n_views)

    @once_per_view
    def total(self, view: int | None = None) -> Lazy:
        """Returns the judged model's scores, or one view's."""
        return added(self.sources[self.judged(view)])

    @cached_property
    def originals(self) -> Array:
        """For each row, the first row that it repeats, or itself.

        Rows that agree because each view has few values, as votes do, are not repeats. In a log
        with repeats, some view has many values, and whole rows have hardly more. One model often
        gives distinct rows the same scores, so its rows never count as repeats.
        """
        n_rows, n_sources, width = self.scores.shape
        distinct = np.arange(n_rows)
        if not self.n_views:
            return distinct
        # Two scores of each row usually show at once that no row repeats.
        corners = np.stack([self.scores[:, 0, 0], self.scores[:, -1, -1]], axis=1)
        if np.diff(np.sort(np.ascontiguousarray(corners).view(np.uint64), axis=None)).all():
            return distinct

        mixer = np.random.default_rng(0).integers(1 << 62, size=(n_sources, width), dtype=np.uint64)
        hashes = np.einsum("nvk,vk->vn", np.ascontiguousarray(self.scores).view(np.uint32), mixer)
        if np.diff(np.sort(hashes.sum(0))).all():
            return distinct

        # Rows from which every view is absent are no copies of one another.
        is_blank = ~self.scores.any((1, 2))
        hashes[0, is_blank] = np.flatnonzero(is_blank)
        hashes[1:, is_blank] = 0
        _, first, inverse = np.unique(hashes.sum(0), return_index=True, return_inverse=True)
        n_values = max(len(np.unique(of_view)) for of_view in hashes)
        has_repeats = n_values > 2 * width + FEW_VALUES and len(first) < HARDLY_MORE * n_values
        return first[inverse] if has_repeats else distinct


def joined(*parts: Rows) -> Rows:
    """Where only some parts have weights, the others' are 1. Any other array is kept only if
    every part with rows has it."""
    filled = [part._arrays() for part in parts if len(part)] or [parts[-1]._arrays()]
    arrays = {}
    for name in set().union(*filled):
        if name in FACTORS:
            ones = [np.ones(len(part["scores"])) for part in filled]
            arrays[name] = np.concatenate([part.get(name, one) for part, one in zip(filled, ones)])
        elif all(name in part for part in filled):
            arrays[name] = np.concatenate([part[name] for part in filled])
    features = FeatureTable.joined([part.features for part in parts])
    return Rows(parts[0].schema, features=features, **arrays)
