"""The one gate that scores pass: shapes, kinds and names at once, values as they are read."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._core.arrays import PASS_CELLS, Array, as_matrix, as_numbers, check_finite, row_chunks
from .._core.errors import InputError, check_choice, option
from .._core.names import (
    MISSING,
    Names,
    as_labels,
    as_names,
    brief,
    classes_in,
    encode,
    is_positional,
    read_labels,
)
from .._core.schema import (
    KINDS,
    LOSSES,
    MAX_CLASSES,
    MAX_VIEWS,
    PROBABILITY_FLOOR,
    Schema,
    view_title,
)
from .._read.tables import by_class_name, column, is_table, table_views
from ..kernels._lazy import lazy, stack, stored, sweep
from .features import FeatureTable, concatenated_features, read_feature_table
from .kinds import (
    TELLING_ROWS,
    describe_fault,
    detect_kind,
    invalid_rows,
    is_absent,
    missing_remedy,
    shared_kind,
)
from .rows import Rows
from .weights import read_weights

CACHED_CELLS = 1 << 17  # stay in cache from one check to the next


@dataclass(frozen=True)
class Scores:
    """The caller's arrays, uncopied: the views, then the model. Votes are class positions."""

    schema: Schema
    arrays: list[Array]
    offset: Array | None = None
    weights: Array | None = None
    allow_missing: bool = False
    """Whether a view may be absent from a row. It then scores every class alike."""
    features: FeatureTable | None = None
    places: Array | None = None

    @classmethod
    def of_matrices(cls, schema: Schema, matrices: Iterable[Array]) -> "Scores":
        """From the results of `matrix`, where a vote that is absent is a row of zeros."""
        arrays = [
            np.where(x.any(1), x.argmax(1), MISSING) if kind == "votes" else x
            for x, (_, kind) in zip(matrices, schema.sources)
        ]
        return cls(schema, arrays)

    def __len__(self) -> int:
        return len(self.arrays[0])

    @property
    def n_cells(self) -> int:
        return len(self) * (len(self.arrays) * len(self.schema.classes) + len(self.schema.features))

    def matrix(self, position: int, rows: Array | slice) -> Array:
        """Rows of one array as (rows, classes) float32 or float64; a view of it if it is so."""
        return self.matrix_and_gaps(position, rows)[0]

    def matrix_and_gaps(self, position: int, rows: Array | slice) -> tuple[Array, Array]:
        part, kind = self.arrays[position][rows], self.schema.sources[position][1]
        k = len(self.schema.classes)
        gaps: Any = np.False_
        if kind == "votes" and part.ndim == 1:
            return np.eye(k + 1, k, dtype=np.float32)[part], part == MISSING
        if part.dtype not in (np.float32, np.float64):
            part = part.astype(np.float32 if part.dtype == np.float16 else np.float64)
        if self.allow_missing and position < len(self.schema.views):
            gaps = np.isnan(part).reshape(len(part), -1).all(1)
            part = np.where(gaps, 1 / k if kind == "probabilities" else 0, part.T).T
        if part.ndim == 1:
            part = np.stack([1 - part if kind == "probabilities" else np.zeros_like(part), part]).T
        return part, gaps

    def chunks(self) -> Iterator[slice]:
        return row_chunks(len(self), len(self.schema.classes), CACHED_CELLS)

    def check(self, first: int = 0, first_row: int = 0) -> None:
        """Raises for the first invalid value in the arrays from position ``first`` on."""
        for position, (title, kind) in list(enumerate(self.schema.sources))[first:]:
            for rows in self.chunks():
                part, gaps = self.matrix_and_gaps(position, rows)
                if (bad := invalid_rows(part, kind) & ~gaps).any():
                    row = int(bad.argmax())
                    j, problem = describe_fault(part[row], kind)
                    wide = j is not None and self.arrays[position].ndim == 2
                    place = f"row {first_row + rows.start + row}" + f", column {j}" * wide
                    absent = np.isnan(part[row]).any() and position < len(self.schema.views)
                    raise InputError(
                        f"{title}, {place}: {problem}{missing_remedy() * bool(absent)}"
                    )

    def take(self, index: Array | slice, by_column: bool = False) -> Rows:
        """The rows must have been checked. A run of them always comes ``by_column``."""
        places = range(len(self))[index] if isinstance(index, slice) else index
        rows = Rows.blank(self.schema, len(places), by_column or isinstance(index, slice))
        largest, bare = np.float32(0), self.without_features()
        for block in row_chunks(
            len(places), rows.scores[:1].size, PASS_CELLS // (1 if isinstance(index, slice) else 4)
        ):
            some, results, sizes = places[block], [], []
            part = bare.subset(slice(some.start, some.stop) if isinstance(some, range) else some)
            for position, (_, kind) in enumerate(self.schema.sources):
                scores = lazy(part.matrix(position, slice(None)).T)
                if kind == "probabilities" or rows.constants.size:
                    scores = scores.widened()
                if kind == "probabilities":
                    scores = scores.log(PROBABILITY_FLOOR)
                leads = scores - scores[:1]  # so that equal scores become zeros
                centre = leads.sum(1 / len(leads))
                results += [stored(centred := leads - centre, rows.scores[block, position].T)]
                sizes += [centred, -1.0 * centred]
                if rows.constants.size:
                    results += [stored(scores[:1] + centre, rows.constants[None, block, position])]
            largest = max(largest, np.float32(sweep(stored(stack(sizes).max()), *results)[0].max()))
        if self.offset is not None:
            rows.constants[:, -1] = self.offset[index]
        if self.weights is not None:
            rows = replace(rows, weights=self.weights[index].astype(float))
        if self.places is not None:
            rows = replace(rows, places=self.places[index])
        if self.features:
            features, words = self.features.subset(index).coded()
            rows = replace(rows, features=features, words=words)
        vars(rows)["largest_score"] = float(largest)  # saves it two passes
        return rows

    def subset(self, rows: Array | slice) -> "Scores":
        by_row = self.offset, self.weights, self.places
        offset, weights, places = (None if x is None else x[rows] for x in by_row)
        arrays = [_rows_of(array, rows) for array in self.arrays]
        features = self.features and self.features.subset(rows)
        return Scores(self.schema, arrays, offset, weights, self.allow_missing, features, places)

    def without_features(self) -> "Scores":
        return replace(self, schema=replace(self.schema, features=()), features=None)

    def checked_rows(self) -> Rows:
        self.check()
        return self.take(np.arange(len(self)))

    def labelled(self, y: Any) -> Rows:
        return replace(self.checked_rows(), y=read_labels(y, self.schema.classes, len(self), "y"))


def _rows_of(array: Array, rows: Array | slice) -> Array:
    if isinstance(rows, np.ndarray) and rows.dtype != bool and array.flags.c_contiguous:
        return array.take(rows, 0)  # which is three times as quick
    return array[rows]


def concatenated(parts: list[Scores]) -> Scores:
    first, positions = parts[0], range(len(parts[0].arrays))
    matrices = (np.concatenate([x.matrix(v, slice(None)) for x in parts]) for v in positions)
    by_row = {name: [getattr(x, name) for x in parts] for name in ("offset", "weights")}
    offset, weights = (None if x[0] is None else np.concatenate(x) for x in by_row.values())
    arrays = Scores.of_matrices(first.schema, matrices).arrays
    features = first.features and concatenated_features([x.features for x in parts if x.features])
    return replace(first, arrays=arrays, offset=offset, weights=weights, features=features)


def check_options(kind: str, loss: str) -> None:
    check_choice("kind", kind, ("auto", *KINDS))
    check_choice("loss", loss, LOSSES)
    if loss != "log" and kind not in ("auto", "logits"):
        raise InputError(
            f"the {loss} loss takes scores as they are, so leave kind out; "
            "report.metrics() has the Brier score of probabilities"
        )


def read_scores(
    views: Any,
    *,
    kind: str = "auto",
    classes: Any = None,
    loss: str = "log",
    model: Any = None,
    offset: Any = None,
    weights: Any = None,
    allow_missing: bool = False,
    features: Any = None,
    like: Schema | None = None,
    n_classes: int | None = None,
    fewest_views: int = 3,
) -> Scores:
    """Settles what the scores are, or, given ``like``, checks that they are like those."""
    if like is not None:
        kind, classes, loss = like.kind, like.classes, like.loss
        if (model is None) != (like.model_kind is None):
            raise InputError("model's scores must come with all the rows, or with none")
    check_options(kind, loss)
    _check_sources(views, model, features, like)
    classes = None if classes is None else as_names(classes, "classes")
    names, values, classes = _named_views(views, classes, like, fewest_views)
    titles = [view_title(name) for name in names] + ["model"] * (model is not None)
    values, classes = by_class_name(values + [model] * (model is not None), classes)
    arrays = [
        as_source(value, title, classes, allow_missing) for value, title in zip(values, titles)
    ]
    for array, title in zip(arrays, titles):
        if len(array) != len(arrays[0]):
            raise InputError(f"{title} has {len(array)} rows, but {titles[0]} has {len(arrays[0])}")

    n = len(names)
    absent = [v for v in range(n) if allow_missing and is_absent(arrays[v])]
    if present := [v for v in range(n) if v not in absent]:  # one of those shows the others' form
        arrays = [arrays[present[0]] if v in absent else x for v, x in enumerate(arrays)]
    elif like and n:
        arrays[:n] = [np.zeros((len(arrays[0]), len(like.classes)))] * n
    if kind == "auto":
        kind = shared_kind(arrays[: n or 1], titles) if loss == "log" else "logits"
    model_kind = like.model_kind if like else None
    if model is not None and like is None:
        model_kind = (detect_kind(arrays[n]) if n else kind) if loss == "log" else "logits"
    kinds = [kind] * n + [str(model_kind)] * (model is not None)
    classes = _settle_classes(arrays, kinds, titles, classes, n_classes)
    for i, (array, title) in enumerate(zip(arrays, titles)):
        if i in absent:
            arrays[i] = np.broadcast_to(np.float32(np.nan), (len(array), len(classes)))
        elif kinds[i] == "votes" and array.ndim == 1:
            arrays[i] = _read_votes(array, classes, title, allow_missing if i < n else None)
        else:
            arrays[i] = as_numbers(array, title)
    n_rows = len(arrays[0])
    inputs = None if features is None else read_feature_table(features, n_rows)
    if inputs and like:
        inputs = inputs.named(like.features, "the earlier rows' table")
    schema = Schema(kind, loss, names, classes, model_kind, inputs.names if inputs else ())
    by_row = _read_offset(offset, loss, n_rows), read_weights(weights, n_rows)
    return Scores(schema, arrays, *by_row, bool(allow_missing), inputs)


def _check_sources(views: Any, model: Any, features: Any, like: Schema | None) -> None:
    if views is None and model is None:
        raise InputError("pass one model's scores as model=, or three or more views")
    if hasattr(model, "predict") or hasattr(model, "forward"):
        raise InputError("model= takes the model's scores, such as predict_proba(x), not the model")
    if views is not None and features is not None:
        raise InputError("features= goes with one model's scores, as model=, and without views")
    if like and (views is None) == bool(like.views):
        raise InputError("views must come with all the rows, or with none")
    if like and (features is None) == bool(like.features):
        raise InputError("features must come with all the rows, or with none")


def _read_votes(votes: Array, classes: Names, title: str, allow_missing: bool | None) -> Array:
    """``allow_missing`` is None for the model, which may never abstain."""
    found = encode(votes, classes, title, missing_ok=True)
    if not allow_missing and (absent := found == MISSING).any():
        remedy = "" if allow_missing is None else missing_remedy()
        raise InputError(f"{title}, row {absent.argmax()}: the label is missing{remedy}")
    return found


def _named_views(
    views: Any, classes: Names | None, like: Schema | None, fewest: int
) -> tuple[Names, list[Any], Names | None]:
    if views is None:
        return (), [], classes
    if is_table(views):
        views, classes = table_views(views, like.views if like else None, classes)
    if isinstance(views, Mapping):
        names, values = as_names(views, "view names"), list(views.values())
    elif isinstance(views, list | tuple) or getattr(views, "ndim", 0) == 3:
        names, values = tuple(range(len(views))), views
    elif getattr(views, "ndim", 0) in (1, 2):
        names, values = (0,), [views]
    else:
        raise InputError(f"views must be a list, a mapping or a table; got {type(views).__name__}")
    if len(names) == 1 < fewest:
        raise InputError(
            f"one model's scores cannot make three views. Pass them as {option('model')}, with a "
            f"labelled {option('reference')} and, if you have them, its {option('features')}"
        )
    if not fewest <= len(names) <= MAX_VIEWS:
        raise InputError(
            f"need at least three views and at most {MAX_VIEWS}; got {len(names)}: {brief(names)}"
        )
    if like is None or names == like.views:
        return names, list(values), classes
    if set(names) == set(like.views):
        return like.views, [values[names.index(name)] for name in like.views], classes
    if len(names) == len(like.views) and (is_positional(names) or is_positional(like.views)):
        return like.views, list(values), classes
    raise InputError(f"the views are {brief(names)}, but must be {brief(like.views)}")


def as_source(value: Any, title: str, classes: Names | None, allow_missing: bool) -> Array:
    if hasattr(value, "detach"):  # a PyTorch tensor, perhaps of a type that NumPy lacks
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() and value.itemsize < 4 else value
    if np.ma.is_masked(value) and allow_missing and value.dtype.kind in "iuf":
        value = value.astype(np.float64).filled(np.nan)
    if np.ma.is_masked(value):
        as_numbers(value, title)
    if hasattr(value, "to_numpy"):  # a column of some table, perhaps of lists
        value = column(value, title)
    first = next((x for x in value if x is not None), None) if isinstance(value, list) else None
    is_label = isinstance(first, str) or (type(first) is tuple and first in (classes or ()))
    flat = isinstance(value, list) and (is_label or not hasattr(first, "__len__"))
    array = as_labels(value, title) if flat else as_matrix(value, title)
    if array.ndim not in (1, 2):
        raise InputError(f"{title} must have the shape (rows, classes); it has {array.shape}")
    return array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array


def _settle_classes(
    arrays: list[Array], kinds: list[str], titles: list[str], classes: Names | None, k: int | None
) -> Names:
    if classes is None and k is not None:
        classes = tuple(range(k))  # a stream's first votes may not show every class
    if k is not None and classes is not None and len(classes) != k:
        raise InputError(f"{titles[0]} scores {len(classes)} classes, but there are {k}")
    scored = [i for i, array in enumerate(arrays) if array.ndim == 2 or kinds[i] != "votes"]
    widths = [(titles[i], 2 if arrays[i].ndim == 1 else arrays[i].shape[1]) for i in scored]
    expected = f"{widths[0][0]} has" if classes is None and widths else "there are"
    if classes is None:
        classes = tuple(range(widths[0][1])) if widths else classes_in(arrays, "the views")
    for title, width in widths:
        if width != len(classes):
            raise InputError(f"{title} scores {width} classes, but {expected} {len(classes)}")
    if not len(arrays[0]) and not classes:
        raise InputError(f"{titles[0]} has no rows")
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"need at least two classes and at most {MAX_CLASSES}; {titles[0]} has {len(classes)}"
        )
    return classes


def _read_offset(offset: Any, loss: str, n_rows: int) -> Array | None:
    if (offset is None) == (loss == "additive"):
        raise InputError(f"the additive loss and {option('offset')}, each row's A(x), go together")
    if offset is None:
        return None
    values = as_numbers(offset, "offset")
    if values.shape not in ((), (n_rows,)):
        raise InputError(f"offset needs one value for each of {n_rows} rows; got {values.shape}")
    values = np.broadcast_to(values, n_rows)
    check_finite(values, "offset")
    return values


def check_kind(scores: Scores) -> None:
    """Probabilities are valid logits too, so only their look can show that the kind changed."""
    if scores.schema.loss == "log" and len(scores) >= TELLING_ROWS:
        for array, (title, kind) in zip(scores.arrays, scores.schema.sources):
            if kind == "logits" and detect_kind(array[: 8 * TELLING_ROWS]) == "probabilities":
                raise InputError(f"{title} holds probabilities, but the other rows hold logits")
