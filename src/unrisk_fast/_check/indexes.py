"""Rows are paired by position, so pandas indexes that say otherwise are refused."""

import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError


class Indexed(NamedTuple):
    title: str
    labels: Any


def index_of(value: Any) -> Any:
    index = getattr(value, "index", None)
    return index if hasattr(index, "get_indexer") else None


def is_fresh(index: Any) -> bool:
    """Whether it is 0, 1, ..., as pandas numbers rows that came from an array."""
    return bool(index.equals(index.to_frame(index=False).index))


def common_index(values: Mapping[str, Any], known: Indexed | None = None) -> Indexed | None:
    """The one that they share. A fresh index names no rows, so it goes with any but a reordering of
    itself, which may be a shuffled table or a sorted one."""
    for other in _indexed(values):
        if (
            known
            and len(known.labels) == len(other.labels)
            and not known.labels.equals(other.labels)
        ):
            own, fresh = sorted([known, other], key=lambda each: is_fresh(each.labels))
            if not is_fresh(fresh.labels) or fresh.labels.isin(own.labels).all():
                raise InputError(
                    f"{other.title} and {known.title} have different indexes, and rows are paired "
                    "by position. Align them with .loc or, if their order is right, pass "
                    ".to_numpy()"
                )
            known = own
        known = known or other
    return known


def check_labels_index(y: Any, rows: Array, index: Indexed | None) -> None:
    """Labels that carry an index must not name other rows than the positions beside them."""
    if (own := index_of(y)) is None:
        return
    meant = index.labels[rows] if index else rows
    if own.tolist() == meant.tolist() or (is_fresh(own) and own.tolist() != rows.tolist()):
        return
    if own.isin(index.labels if index else rows).all():
        raise InputError(
            "the labels' index names other rows than those that they are given for. Put them in "
            "the rows' order or, if they are in it, pass their .to_numpy()"
        )


def checksums(labels: Any) -> Array:
    """What a plan stores of an index, whose labels may be of any type."""
    return np.array([zlib.crc32(str(x).encode(errors="replace")) for x in labels], np.int64)


def check_planned_index(y: Any, rows: Array, meant: Array | None) -> None:
    """``meant`` are the `checksums` of the rows' own labels, unless those are their positions."""
    if meant is None or (own := index_of(y)) is None:
        check_labels_index(y, rows, None)
    elif not np.array_equal(checksums(own), meant) and (
        not is_fresh(own) or own.tolist() == rows.tolist()
    ):
        raise InputError(
            "the labels' index is not that of the plan's rows, which are positions. Take them "
            "with .iloc[plan.rows] or, if they are right, pass their .to_numpy()"
        )


def _indexed(values: Mapping[str, Any]) -> Iterator[Indexed]:
    for title, value in values.items():
        if isinstance(value, Mapping):
            yield from _indexed({f"{title}[{name!r}]": x for name, x in value.items()})
        elif (index := index_of(value)) is not None:
            yield Indexed(title, index)
