"""Which rows the labels can speak for, and whether their outcome decided who got one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._data.rows import Rows
from ...kernels._lazy import mean, sweep
from ..base import Fit
from .representative import independent_labels

# A range of predictions is left out if a random sample has a smaller chance of missing one so wide.
GAP_CHANCE = 0.001
# Labels that are all the same are suspect if a random sample has a smaller chance of that.
ALIKE_CHANCE = 0.01
# If this share of the covered rows has a label, then nothing chose among them.
NEARLY_ALL = 0.99


class Gap(NamedTuple):
    """The rows on which one of `Target.sort_keys` lies strictly between two values."""

    key: int
    low: float
    high: float


@dataclass(frozen=True)
class Coverage:
    """The predictions that the labels speak for: all but those in the gaps."""

    gaps: tuple[Gap, ...] = ()
    share: float = 1.0
    """Of the rows for which it was found, by their weights."""

    @property
    def is_whole(self) -> bool:
        return not self.gaps

    def __call__(self, rows: Rows) -> Array:
        """Returns a mask of the covered rows. They may be of another window, or of a reference."""
        if self.is_whole:
            return np.ones(len(rows), bool)
        return _outside(self.gaps, rows.schema.target.sort_keys(rows))


def _outside(gaps: tuple[Gap, ...], keys: Array) -> Array:
    is_outside = np.ones(keys.shape[1], bool)
    for key, low, high in gaps:
        is_outside &= (keys[key] <= low) | (keys[key] >= high)
    return is_outside


def coverage_of(rows: Rows, labelled: Rows) -> Coverage:
    """Finds the gaps between labelled rows that are too wide for chance.

    Among n random rows, the chance that some gap holds a share s of all the rows is at most
    (n + 1) (1 - s)^n. Once gaps are taken out, the same test is made of the rows that are left.
    """
    target = rows.schema.target
    keys = target.sort_keys(rows)
    ends = np.sort(target.sort_keys(labelled))
    n_labels = independent_labels(labelled)
    widest = 1 - (GAP_CHANCE / len(keys) / (n_labels + 1)) ** (1 / n_labels)
    # A gap is seen on a sample of the rows, so it must hold several of them too.
    widest = max(widest, -np.log(GAP_CHANCE / (n_labels + 1)) / len(rows))

    counts = np.ones(len(rows)) if rows.stands_for is None else rows.stands_for
    gaps: tuple[Gap, ...] = ()
    while more := _wide_gaps(keys, ends, counts * _outside(gaps, keys), widest):
        gaps += more
    mass = np.bincount(_outside(gaps, keys), rows.mass, 2)
    return Coverage(gaps, float(mass[1] / mass.sum()))


def _wide_gaps(keys: Array, ends: Array, counts: Array, widest: float) -> tuple[Gap, ...]:
    """``ends`` are the labelled rows' keys, in order."""
    gaps = []
    for key, (values, of_labelled) in enumerate(zip(keys, ends)):
        edges = np.concatenate([[-np.inf], of_labelled, [np.inf]])
        above = np.searchsorted(edges, values)
        sizes = np.bincount(above - 1, counts * (edges[above] != values))
        for i in np.flatnonzero(sizes > widest * counts.sum()):
            gaps.append(Gap(key, float(edges[i]), float(edges[i + 1])))
    return tuple(gaps)


def are_of_one_outcome(fit: Fit, labelled: Rows, n_covered: int) -> bool:
    """Returns whether only the rows of one outcome seem to have labels, as with chargebacks.

    A rare outcome alone is never believed. The usual one may have become the only one, and the
    labelled rows' predictions tell which it is: a choice by outcome favours the rows that were
    likely to have it, and a random sample does not.
    """
    y = labelled.labels
    if (y != y[0]).any() or len(y) >= NEARLY_ALL * n_covered or fit.on_sample.support is not None:
        return False
    outcome = fit.target.observed(labelled).weights.values()[:, 0]
    usual = float(outcome @ sweep(mean(fit.on_sample.weights))[0])
    if usual ** independent_labels(labelled) > ALIKE_CHANCE:
        return False
    chances = outcome @ fit.predict(labelled).weights.values()
    return usual < 0.5 or bool(np.log(chances / usual + 1e-30).sum() > 0)
