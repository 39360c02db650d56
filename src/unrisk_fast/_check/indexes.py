"""Rows are paired by position, so pandas indexes that say otherwise are refused."""

import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError


class Indexed(NamedTuple):
    """A pandas index, with the title of the argument that had it."""

    title: str
    labels: Any


def index_of(value: Any) -> Any:
    index = getattr(value, "index", None)
    return index if hasattr(index, "get_indexer") else None


def is_fresh(index: Any) -> bool:
    """Returns whether it is 0, 1, 2 and so on, as pandas numbers rows that came from an array."""
    return bool(index.equals(index.to_frame(index=False).index))


def common_index(values: Mapping[str, Any], known: Indexed | None = None) -> Indexed | None:
    """Returns the index that the values share with each other, and with one that is ``known``."""
    for other in _indexes_in(values):
        known = _agreed(known, other) if known else other
    return known


def _agreed(known: Indexed, other: Indexed) -> Indexed:
    """A fresh index names no rows, so it gives way to any other. The exception is an index with the
    same numbers in another order, for then one of the two tables was shuffled or sorted."""
    # Different lengths get a plainer error later.
    if len(known.labels) != len(other.labels) or known.labels.equals(other.labels):
        return known
    for fresh, named in (other, known), (known, other):
        if is_fresh(fresh.labels) and not fresh.labels.isin(named.labels).all():
            return named
    raise InputError(
        f"{other.title} and {known.title} have different indexes, and rows are paired by position. "
        "Align them with .loc or, if their order is right, pass .to_numpy()"
    )


def _indexes_in(values: Mapping[str, Any]) -> Iterator[Indexed]:
    for title, value in values.items():
        if isinstance(value, Mapping):
            yield from _indexes_in({f"{title}[{name!r}]": part for name, part in value.items()})
        elif (index := index_of(value)) is not None:
            yield Indexed(title, index)


def check_labels_index(y: Any, rows: Array, index: Indexed | None) -> None:
    """Labels that carry an index must not name other rows than the positions beside them."""
    of_labels = index_of(y)
    if of_labels is None:
        return
    of_rows = index.labels[rows] if index else rows
    if of_labels.tolist() == of_rows.tolist() or _names_no_rows(of_labels, rows):
        return
    if of_labels.isin(index.labels if index else rows).all():
        raise InputError(
            "the labels' index names other rows than those that they are given for. Put them in "
            "the rows' order or, if they are in it, pass their .to_numpy()"
        )


def _names_no_rows(of_labels: Any, rows: Array) -> bool:
    """A fresh index that equals the positions may have come from looking them up as labels."""
    return is_fresh(of_labels) and of_labels.tolist() != rows.tolist()


def checksums(labels: Any) -> Array:
    """Returns what a plan stores of an index, whose labels may be of any type."""
    return np.array([zlib.crc32(str(label).encode(errors="replace")) for label in labels], np.int64)


def check_planned_index(y: Any, rows: Array, meant: Array | None) -> None:
    """``meant`` are the `checksums` of the planned rows' index, unless that is their positions."""
    of_labels = index_of(y)
    if meant is None or of_labels is None:
        check_labels_index(y, rows, None)
    elif not np.array_equal(checksums(of_labels), meant) and not _names_no_rows(of_labels, rows):
        raise InputError(
            "the labels' index is not that of the plan's rows, which are positions. Take them "
            "with .iloc[plan.rows] or, if they are right, pass their .to_numpy()"
        )
