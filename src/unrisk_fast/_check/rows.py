"""Validated rows in one form, whatever their kind; and a uniform sample of them."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.arrays import Array
from .._core.schema import Schema
from ..kernels._lazy import Lazy, added, lazy, mean, stack, sweep

TIE = 4e-7  # sums this close, relative to their terms, differ by float32 rounding alone
ORDINARY_SCORE = 1e5  # beyond it, or its inverse, sums of powers of scores need float64
FEW_VALUES = 10  # beyond two for each class, a view with no more distinct rows is like votes
HARDLY_MORE = 1.5  # times a view's distinct rows; independent views give their product


@dataclass(frozen=True, eq=False)
class Rows:
    """Whatever is derived from the rows is a `Lazy` with one value for each class."""

    schema: Schema
    scores: Array
    """(rows, sources, classes) float32 logits, less each row's mean."""
    constants: Array
    """(rows, sources + 1): those means, then the additive loss's offset. Empty for log loss."""
    y: Array | None = None
    """The true classes' positions, if these rows are labelled."""

    def to_stored(self) -> dict[str, Array]:
        labels = {} if self.y is None else {"y": self.y.astype(np.int64)}
        return {"scores": self.scores, "levels": self.constants} | labels

    @classmethod
    def from_stored(cls, schema: Schema, arrays: Mapping[str, Array]) -> "Rows":
        scores, y = arrays["scores"].astype(np.float32, copy=False), arrays.get("y")
        rows, empty = cls(schema, scores, arrays["levels"], y), cls.blank(schema, 0)
        shapes = [(len(rows), *x.shape[1:]) for x in (empty.scores, empty.constants)]
        if [rows.scores.shape, rows.constants.shape] != shapes:
            raise ValueError("the rows do not fit the schema")
        if y is not None and (y.shape != (len(rows),) or y.max() >= len(schema.classes)):
            raise ValueError("the labels do not fit the rows")
        return rows

    @classmethod
    def blank(cls, schema: Schema, n: int) -> "Rows":
        width = len(schema.sources)
        scores = np.empty((n, width, len(schema.classes)), np.float32)
        return cls(schema, scores, np.zeros((n, 0 if schema.loss == "log" else width + 1)))

    def __len__(self) -> int:
        return len(self.scores)

    def _by_row(self) -> list[Array]:
        return [each for each in (self.scores, self.constants, self.y) if each is not None]

    def take(self, index: Array | slice) -> "Rows":
        return Rows(self.schema, *(each[index] for each in self._by_row()))

    @property
    def n_classes(self) -> int:
        return len(self.schema.classes)

    @property
    def labels(self) -> Array:
        """``y``, for code that is only given labelled rows."""
        assert self.y is not None
        return self.y

    def one_hot(self) -> Lazy:
        y = lazy(self.labels)
        distance = stack([y] * self.n_classes) - np.arange(self.n_classes)
        return y.affine(0.0, 0.0).at_least(distance * distance)

    @cached_property
    def largest_score(self) -> float:
        return float(max(self.scores.max(initial=0), -self.scores.min(initial=0)))

    @cached_property
    def sources(self) -> list[Lazy]:
        """The centred scores of each view, then the model's."""
        found = [lazy(self.scores[:, v].T) for v in range(self.scores.shape[1])]
        ordinary = 1 / ORDINARY_SCORE < self.largest_score < ORDINARY_SCORE
        return found if ordinary else [x.widened() for x in found]

    @property
    def n_views(self) -> int:
        return len(self.schema.views)

    def _judged(self, view: int | None) -> slice:
        if view is not None:
            return slice(view, view + 1)
        n = self.n_views
        return slice(n, n + 1) if self.schema.model_kind else slice(n)

    def total(self, view: int | None = None) -> Lazy:
        """The judged model's centred scores, or one view's."""
        return added(self.sources[self._judged(view)])

    def credit(self, view: int | None = None) -> Lazy:
        """The 0/1 gain if each class were the true one. Tied classes share it."""
        total, size = self.total(view), added([x.max() for x in self.sources[self._judged(view)]])
        best = total.at_least(total.max() - TIE * size)
        return best * (1 / best.sum())

    def accuracy(self) -> float:
        return float(sweep(mean((self.credit() * self.one_hot()).sum()))[0][0])

    def partition(self) -> Lazy:
        """One value a row: A(x), where the loss is ``A(x) - slope * total[y]``."""
        return self.loss()[:1] + self.schema.slope * self.total()[:1]

    def loss(self, view: int | None = None) -> Lazy:
        """The loss if each class were the true one."""
        schema, total = self.schema, self.total(view)
        if schema.judges_votes if view is None else schema.kind == "votes":
            return 1 - self.credit(view)
        if schema.loss == "log":
            total = total - total.max()  # keeps a small loss exact beside large scores
            return total.softmax()[1] - total
        constants = lazy(self.constants.T)
        total = total + constants[self._judged(view)].sum()
        if schema.loss == "squared":
            return total.squares() + total.affine(-2.0, 1.0)
        # A(x) belongs to the whole model, so a view's own risk is its part of the linear term.
        return constants[-1:] - total if view is None else -1.0 * total

    @cached_property
    def originals(self) -> Array:
        """For each row, the first row that it repeats, or itself.

        Rows that agree because each view has few values, as votes do, are not repeats: in a log
        with repeats, some view has many values, and whole rows have hardly more.
        """
        n, width, k = self.scores.shape
        mixer = np.random.default_rng(0).integers(1 << 62, size=(width, k), dtype=np.uint64)
        keys = np.einsum("nvk,vk->vn", np.ascontiguousarray(self.scores).view(np.uint32), mixer)
        if np.diff(np.sort(keys.sum(0))).all():
            return np.arange(n)
        _, first, inverse = np.unique(keys.sum(0), return_index=True, return_inverse=True)
        values = max(len(np.unique(key)) for key in keys)
        repeats = values > 2 * k + FEW_VALUES and len(first) < HARDLY_MORE * values
        return first[inverse] if repeats else np.arange(n)


def joined(parts: list[Rows]) -> Rows:
    return Rows(parts[0].schema, *map(np.concatenate, zip(*(part._by_row() for part in parts))))


def merge_samples(
    left: Rows, n_left: int, right: Callable[[Array], Rows], n_held: int, n_right: int, size: int
) -> Rows:
    """A uniform sample of ``n_left + n_right`` rows from uniform samples of each.

    ``right`` fetches by index from ``n_held`` rows. The draws never look at a row's content or
    place, so sorted and repeated rows cannot skew them; the checksum only varies the seed.
    """
    total = n_left + n_right
    if total <= size:
        return joined([left, right(np.arange(n_held))])
    rng = np.random.default_rng([n_left, n_right, zlib.crc32(right(np.arange(1)).scores.tobytes())])
    if total < 10**9:
        new = int(rng.hypergeometric(n_right, n_left, size))
    else:  # past NumPy's limit, where drawing with replacement is the same for every purpose
        new = int(np.clip(rng.binomial(size, n_right / total), size - len(left), n_held))
    if new == 0:
        return left
    entering = right(np.sort(rng.choice(n_held, new, replace=False)))
    if new == size:
        return entering
    if len(left) < size:
        return joined([left.take(rng.choice(len(left), size - new, replace=False)), entering])
    arrays, leaving = left._by_row(), rng.choice(size, new, replace=False, shuffle=False)
    for i, arriving in enumerate(entering._by_row()):
        arrays[i] = arrays[i].copy()
        arrays[i][leaving] = arriving
    return Rows(left.schema, *arrays)
