"""What follows from a classifier's scores. Each function gives a value for each class of each row,
for the judged model or for one view.

`Rows.scores` holds logits less each row's mean. For losses that are not the log loss,
`Rows.constants` holds those means, and then the additive loss's offset.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from ..._data.predictive import Predictive
from ..._data.quantity import Quantity
from ..._data.rows import Rows, once_per_view
from ..._data.schema import Schema
from ...kernels._lazy import Lazy, added, lazy, mean, stack, sweep

if TYPE_CHECKING:
    from .target import Classes

PROBABILITY_FLOOR = 1e-12  # A probability of 0 would make the log loss infinite.
TIE = 4e-7  # Sums this close, relative to their terms, differ by float32 rounding alone.


def classes_of(schema: Schema) -> "Classes":
    """Returns the schema's target, for code that only a classifier reaches."""
    return cast("Classes", schema.target)


def probability_tolerance(n_classes: int) -> float:
    """Returns how far a row's sum may be from 1. It suits probabilities logged to two decimals."""
    return min(0.1, 0.01 + 0.005 * n_classes)


def one_hot(labelled: Rows) -> Lazy:
    y = lazy(labelled.labels, labelled.lazy_weights)
    distance = stack([y] * labelled.width) - np.arange(labelled.width)
    return y.affine(0.0, 0.0).at_least(distance * distance)


@once_per_view
def credit(rows: Rows, view: int | None = None) -> Lazy:
    """Returns 1 for the predicted class and 0 for the others. Tied classes share the 1."""
    threshold = classes_of(rows.schema).threshold
    if view is None and threshold is not None:
        # The two scores sum to 0, so the second is half the log odds.
        edge = math.log(threshold / (1 - threshold)) / 2
        score = rows.total()[1:]
        is_flagged = score.at_least(score.affine(0.0, edge - TIE * (1 + abs(edge))))
        return stack([1 - is_flagged, is_flagged])
    summed = range(len(rows.sources))[rows.judged(view)]
    size = added([_top(rows, source) for source in summed])
    is_best = rows.total(view).at_least(_top(rows, view) - TIE * size)
    return is_best * (1 / is_best.sum())


@once_per_view
def _top(rows: Rows, view: int | None) -> Lazy:
    return rows.total(view).max()


@once_per_view
def _leads(rows: Rows, view: int | None) -> Lazy:
    """Scores less the top one keep a small loss exact beside large scores."""
    return rows.total(view) - _top(rows, view)


@once_per_view
def _softmax(rows: Rows, view: int | None) -> Lazy:
    """Returns the probabilities, and last their log normaliser less the top score."""
    return stack(_leads(rows, view).softmax())


@once_per_view
def loss(rows: Rows, view: int | None = None) -> Lazy:
    """Returns the loss if each class were the true one. That of votes is the error rate."""
    schema = rows.schema
    name = classes_of(schema).loss
    if (schema.judged_kind if view is None else schema.kind) == "votes":
        return 1 - credit(rows, view)
    if name == "log":
        return _softmax(rows, view)[-1:] - _leads(rows, view)
    constants = lazy(rows.constants.T)
    scores = rows.total(view) + constants[rows.judged(view)].sum()
    if name == "squared":
        return scores.squares() + scores.affine(-2.0, 1.0)
    # A(x) belongs to the whole model, so a view's own risk is its part of the linear term.
    return constants[-1:] - scores if view is None else -1.0 * scores


def partition(rows: Rows) -> Lazy:
    """Returns one value a row: A(x), where the loss is ``A(x) - slope * total[y]``."""
    return loss(rows)[:1] + classes_of(rows.schema).slope * rows.total()[:1]


def probabilities(rows: Rows) -> Lazy:
    return credit(rows) if rows.schema.judged_kind == "votes" else _softmax(rows, None)[:-1]


def true_accuracy(labelled: Rows) -> float:
    return float(sweep(mean((credit(labelled) * one_hot(labelled)).sum()))[0][0])


@dataclass(frozen=True)
class OfScores:
    """Makes one of this module's functions the g of a quantity. The classes need no support."""

    function: Callable[[Rows, int | None], Lazy]
    view: int | None = None

    def __call__(self, rows: Rows, support: Lazy | None = None) -> Lazy:
        return self.function(rows, self.view)


def _ones(rows: Rows, support: Lazy | None) -> Lazy:
    return rows.sources[0].affine(0.0, 1.0)


def _brier(rows: Rows, support: Lazy | None) -> Lazy:
    """Returns the squared distance from the model's probabilities to each class."""
    claimed = probabilities(rows)
    return claimed.squares() + claimed.affine(-2.0, 1.0)


def risk_of(view: int | None) -> Quantity:
    return Quantity(OfScores(loss, view), is_loss=True)


def accuracy_of(view: int | None) -> Quantity:
    return Quantity(OfScores(credit, view))


RISK = risk_of(None)
ACCURACY = accuracy_of(None)
PRIOR = Quantity(_ones, by_outcome=True)
BRIER = Quantity(_brier)


@dataclass(frozen=True)
class FromPosterior:
    """Makes a predictor of a function that gives the rows' class probabilities as a `Lazy`."""

    posterior: Callable[[Rows], Lazy]

    def __call__(self, rows: Rows) -> Predictive:
        return Predictive(rows, self.posterior(rows))
