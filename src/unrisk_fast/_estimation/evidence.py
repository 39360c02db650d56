"""The question put to every estimator: the mean of some function of a row and its unseen class."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .._arrays import Array
from .._scores.rows import Rows


@dataclass(frozen=True)
class Quantity:
    """The mean of ``gain(rows)[y]``, where gains are (classes, rows) and y is the true class.

    With ``by_class`` there is one mean for each class c: of ``gain[c] * (y == c) + plus[c]``.
    """

    gain: Callable[[Rows], Array]
    by_class: bool = False
    plus: Callable[[Rows], Array] | None = None

    def terms(self, rows: Rows, labels: Array, gain: Array | None = None) -> Array:
        """(means, rows): each row's term under the soft ``labels``."""
        weighted = labels * (self.gain(rows) if gain is None else gain)
        if not self.by_class:
            return weighted.sum(0, keepdims=True)
        return weighted + self.plus(rows) if self.plus else weighted


RISK = Quantity(Rows.loss)
ACCURACY = Quantity(Rows.credit)
PRIOR = Quantity(lambda rows: np.ones((len(rows.schema.classes), len(rows))), by_class=True)


class Evidence(Protocol):
    """What is known of the unseen classes of ``rows``."""

    @property
    def rows(self) -> Rows: ...

    @property
    def labels(self) -> Array:
        """(classes, rows) soft labels, whose weighted means estimate the true labels' means."""

    @property
    def size(self) -> float:
        """How many independent rows the estimates rest on."""

    def mean(self, quantity: Quantity) -> tuple[Array, Array]:
        """The estimates and their standard errors."""

    def by_class(self, columns: Callable[[Rows], Array]) -> Array:
        """(classes, columns): the mean of ``(y == c) * columns(rows)[j]``, corrected as `mean`."""

    def predict(self, rows: Rows) -> Array:
        """(classes, rows) class probabilities of any rows."""


def scalar(evidence: Evidence, quantity: Quantity) -> tuple[float, float]:
    (value,), (error,) = evidence.mean(quantity)
    return float(value), float(error)
