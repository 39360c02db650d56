"""Validated rows in one form, whatever their kind."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, cast

import numpy as np

from .._core.arrays import Array
from .._core.names import Names
from .._core.numerics import effective_count, spread_places, thinned
from .schema import Schema
from ..kernels._lazy import Lazy, added, as_weights, lazy, mean, stack, sweep
from .._check.features import Words, feature_order, is_text

TIE = 4e-7  # sums this close, relative to their terms, differ by float32 rounding alone
ORDINARY_SCORE = 1e5  # beyond it, or its inverse, sums of powers of scores need float64
FEW_VALUES = 10  # beyond two for each class, a view with no more distinct rows is like votes
OPTIONAL = ("y", "weights", "stands_for", "places")
MOST_WORDS = 20_000
HARDLY_MORE = 1.5  # times a view's distinct rows; independent views give their product


def _once(method: Callable[..., Lazy]) -> Callable[..., Lazy]:
    """Gives the same `Lazy` for the same view, which a sweep then computes only once."""

    @wraps(method)
    def remembered(rows: "Rows", view: int | None = None) -> Lazy:
        if (key := (method.__name__, view)) not in (known := vars(rows).setdefault("_known", {})):
            known[key] = method(rows, view)
        return cast(Lazy, known[key])

    return remembered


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
    weights: Array | None = None
    """The user's sampling weights."""
    stands_for: Array | None = None
    """For a sample that is not uniform: one over each row's chance of being in it."""
    places: Array | None = None
    """Each row's position among all that were given, where a plan or a join needs it."""
    features: Array | None = None
    """(rows, columns): the model's inputs, as `FeatureTable` codes them."""
    words: Words = field(default_factory=dict)

    def to_stored(self) -> dict[str, Array]:
        arrays = self.arrays()
        arrays = {"scores": arrays.pop("scores"), "levels": arrays.pop("constants")} | arrays
        if self.words:  # as bytes, so that the rows are whole without the header
            text = json.dumps(list(self.words.items())).encode()
            arrays["words"] = np.frombuffer(text + b" " * (-len(text) % 8), "<i8")
        return arrays if self.y is None else arrays | {"y": self.y.astype(np.int64)}

    @classmethod
    def from_stored(cls, schema: Schema, arrays: Mapping[str, Array]) -> "Rows":
        scores = arrays["scores"].astype(np.float32, copy=False)
        optional: dict[str, Any] = {name: arrays.get(name) for name in OPTIONAL}
        rows = cls(schema, scores, arrays["levels"], **optional)
        empty = cls.blank(schema, 0)
        if schema.features:
            words = json.loads(arrays["words"].astype("<i8").tobytes()) if "words" in arrays else ()
            features = (
                arrays["features"].astype(np.float32).reshape(len(rows), len(schema.features))
            )
            rows = replace(rows, features=features, words={x: str(text) for x, text in words})
        shapes = [(len(rows), *x.shape[1:]) for x in (empty.scores, empty.constants)]
        if [rows.scores.shape, rows.constants.shape] != shapes:
            raise ValueError("the rows do not fit the schema")
        if any(x.shape != (len(rows),) or (x < 0).any() for x in rows._optional().values()):
            raise ValueError("the labels or weights do not fit the rows")
        if rows.y is not None and rows.y.max() >= len(schema.classes):
            raise ValueError("a label is not one of the classes")
        return rows

    @classmethod
    def blank(cls, schema: Schema, n: int, by_column: bool = False) -> "Rows":
        """``by_column`` is quicker to sweep, and slower to pick rows from."""
        width = len(schema.sources)
        scores = np.empty((n, width, len(schema.classes)), np.float32, "F" if by_column else "C")
        constants = np.zeros((n, 0 if schema.loss == "log" else width + 1))
        features = np.empty((0, len(schema.features)), np.float32)
        return cls(
            schema, scores, constants, features=features if features.shape[1] and not n else None
        )

    def __getstate__(self) -> dict[str, object]:
        """Without what was derived, which would be pickled as copies of the scores."""
        return {"schema": self.schema, "words": self.words, **self.arrays()}

    def __len__(self) -> int:
        return len(self.scores)

    def _optional(self) -> dict[str, Array]:
        return {name: x for name in OPTIONAL if (x := getattr(self, name)) is not None}

    def arrays(self) -> dict[str, Array]:
        features = {} if self.features is None else {"features": self.features}
        return {"scores": self.scores, "constants": self.constants} | self._optional() | features

    def take(self, index: Array | slice) -> "Rows":
        arrays = {name: x[index] for name, x in self.arrays().items()}
        return Rows(self.schema, words=self.words, **arrays)

    def deciding(self, threshold: float | None) -> "Rows":
        return replace(self, schema=replace(self.schema, threshold=threshold))

    def with_features(self, names: Names, whose: str) -> "Rows":
        """Only those columns, in that order. Columns without names take these."""
        schema = replace(self.schema, features=names)
        if not names or names == self.schema.features:
            return replace(self, schema=schema, features=self.features if names else None)
        order = feature_order(self.schema.features, names, whose)
        return replace(self, schema=schema, features=self.inputs.take(order, 1))  # row by row too

    @property
    def inputs(self) -> Array:
        """``features``, with no columns if there are none."""
        return np.empty((len(self), 0), np.float32) if self.features is None else self.features

    def standing_for(self, count: Array | float) -> "Rows":
        """Each row stands for this many times what it did."""
        before = np.ones(len(self)) if self.stands_for is None else self.stands_for
        return replace(self, stands_for=before * count)

    @cached_property
    def mass(self) -> Array:
        """Each row's weight in a mean."""
        factors = (x for x in (self.weights, self.stands_for) if x is not None)
        return math.prod(factors, start=np.ones(len(self)))

    @cached_property
    def lazy_weights(self) -> Lazy | None:
        uniform = self.weights is None and self.stands_for is None
        return None if uniform else as_weights(self.mass)

    def typical(self, at_most: int) -> Array | slice:
        """Evenly spaced rows that need no weights: a heavy one may come several times."""
        if not self.lazy_weights:
            return thinned(len(self), at_most)
        count, ends = min(len(self), at_most), self.mass.cumsum()
        return np.searchsorted(ends, spread_places(count) * ends[-1], "right")

    @cached_property
    def effective_rows(self) -> float:
        """As many independent rows of equal weight would tell as much."""
        return effective_count(np.bincount(self.originals, self.mass))

    @property
    def n_classes(self) -> int:
        return len(self.schema.classes)

    @property
    def labels(self) -> Array:
        """``y``, for code that is only given labelled rows."""
        assert self.y is not None
        return self.y

    def one_hot(self) -> Lazy:
        y = lazy(self.labels, self.lazy_weights)
        distance = stack([y] * self.n_classes) - np.arange(self.n_classes)
        return y.affine(0.0, 0.0).at_least(distance * distance)

    @cached_property
    def largest_score(self) -> float:
        return float(max(self.scores.max(initial=0), -self.scores.min(initial=0)))

    @cached_property
    def sources(self) -> list[Lazy]:
        """The centred scores of each view, then the model's."""
        found = [lazy(self.scores[:, v].T, self.lazy_weights) for v in range(self.scores.shape[1])]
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

    @_once
    def total(self, view: int | None = None) -> Lazy:
        """The judged model's centred scores, or one view's."""
        return added(self.sources[self._judged(view)])

    @_once
    def credit(self, view: int | None = None) -> Lazy:
        """The 0/1 gain if each class were the true one. Tied classes share it."""
        if view is None and (threshold := self.schema.threshold) is not None:
            edge = math.log(threshold / (1 - threshold)) / 2  # as the two scores sum to 0
            second = self.total()[1:]
            second = second.at_least(second.affine(0.0, edge - TIE * (1 + abs(edge))))
            return stack([1 - second, second])
        views = range(len(self.sources))[self._judged(view)]
        size = added([self._top(v) for v in views])
        best = self.total(view).at_least(self._top(view) - TIE * size)
        return best * (1 / best.sum())

    @_once
    def _top(self, view: int | None) -> Lazy:
        return self.total(view).max()

    @_once
    def _softmax(self, view: int | None) -> Lazy:
        """The probabilities; and last, their log normaliser over the top score."""
        return stack(self._leads(view).softmax())

    @_once
    def _leads(self, view: int | None) -> Lazy:
        return self.total(view) - self._top(view)  # keeps a small loss exact beside large scores

    def accuracy(self) -> float:
        return float(sweep(mean((self.credit() * self.one_hot()).sum()))[0][0])

    def partition(self) -> Lazy:
        """One value a row: A(x), where the loss is ``A(x) - slope * total[y]``."""
        return self.loss()[:1] + self.schema.slope * self.total()[:1]

    @_once
    def loss(self, view: int | None = None) -> Lazy:
        """The loss if each class were the true one."""
        schema, total = self.schema, self.total(view)
        if schema.judges_votes if view is None else schema.kind == "votes":
            return 1 - self.credit(view)
        if schema.loss == "log":
            return self._softmax(view)[-1:] - self._leads(view)
        constants = lazy(self.constants.T)
        total = total + constants[self._judged(view)].sum()
        if schema.loss == "squared":
            return total.squares() + total.affine(-2.0, 1.0)
        # A(x) belongs to the whole model, so a view's own risk is its part of the linear term.
        return constants[-1:] - total if view is None else -1.0 * total

    def probabilities(self) -> Lazy:
        return self.credit() if self.schema.judges_votes else self._softmax(None)[:-1]

    def brier(self) -> Lazy:
        """The squared distance from the model's probabilities to each class."""
        p = self.probabilities()
        return p.squares() + p.affine(-2.0, 1.0)

    @cached_property
    def originals(self) -> Array:
        """For each row, the first row that it repeats, or itself.

        Rows that agree because each view has few values, as votes do, are not repeats: in a log
        with repeats, some view has many values, and whole rows have hardly more.
        """
        n, width, k = self.scores.shape
        if not self.n_views:  # one model gives many rows the same scores
            return np.arange(n)
        ends = np.stack([self.scores[:, 0, 0], self.scores[:, -1, -1]], axis=1)
        if np.diff(np.sort(np.ascontiguousarray(ends).view(np.uint64), axis=None)).all():
            return np.arange(n)
        mixer = np.random.default_rng(0).integers(1 << 62, size=(width, k), dtype=np.uint64)
        keys = np.einsum("nvk,vk->vn", np.ascontiguousarray(self.scores).view(np.uint32), mixer)
        if np.diff(np.sort(keys.sum(0))).all():
            return np.arange(n)
        blank = ~self.scores.any((1, 2))  # such rows are no copies of one another
        keys[0, blank] = np.flatnonzero(blank)
        keys[1:, blank] = 0
        _, first, inverse = np.unique(keys.sum(0), return_index=True, return_inverse=True)
        values = max(len(np.unique(key)) for key in keys)
        repeats = values > 2 * k + FEW_VALUES and len(first) < HARDLY_MORE * values
        return first[inverse] if repeats else np.arange(n)


def joined(*parts: Rows) -> Rows:
    """Where only some have weights, the others' are 1."""
    arrays = [part.arrays() for part in parts]
    filled = {
        name: [x.get(name, np.ones(len(x["scores"]), int)) for x in arrays]
        for name in set().union(*arrays)
    }
    whole = {name: np.concatenate(each) for name, each in filled.items()}
    return with_words(Rows(parts[0].schema, words={}, **whole), *parts)


def with_words(rows: Rows, *sources: Rows) -> Rows:
    """A stream of ids would add words for ever, so past a limit those that do not repeat go."""
    words = {code: text for each in sources for code, text in each.words.items()}
    if len(words) > MOST_WORDS:
        codes, counts = np.unique(rows.inputs[is_text(rows.inputs)], return_counts=True)
        commonest = codes[np.argsort(-counts)[: MOST_WORDS // 2]].tolist()
        words = {code: words[code] for code in commonest if code in words}
    return replace(rows, words=words)
