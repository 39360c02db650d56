"""Rows that no view can read, such as blank pages or silent clips: a test, and a model.

Such rows make the views agree more than chance would on all the others, and so make every view
look better than it is. They are one more component, in which each view's logits all stand at 0.
"""

import math
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import softmax
from ..._data.estimate import Mean
from ..._data.quantity import Quantity, unstacked
from ..._data.rows import Rows
from ..._targets.classes.scores import FromPosterior
from ...kernels._lazy import (
    Lazy,
    inner,
    kept,
    mean,
    mean_and_variance,
    on_rows,
    outer,
    stack,
    sweep,
)
from ..base import Fit
from .expansion import Expansion
from .fitting import fit_shared
from .mixture import Likelihood, Mixture, Posterior

BLANK_LOGIT = 2.5  # times the statistic that marks blank rows, and the slope: they are certain
SLACK = 0.01  # nats a row, by which freer weights may beat it only by imitating it
# Of the change that the component makes. Its share is added, as a large one is what rows of every
# degree of difficulty look like, and they need less change.
MODEL_DOUBT = 0.1


def shared_difficulty(mixture: Mixture, statistics: list[Lazy]) -> tuple[float, float]:
    """The z of the test that the views are unsure on the same rows, and that correlation.

    A view is unsure by 1 / (1 + sum_c exp(centred logits)). Less its regression on the view's own
    posterior, that has the mean 0 in every class, so that a pair's product has too.
    """
    logits, k = mixture.logits(statistics), len(mixture.columns)
    both = [stack([x - x.sum(1 / k), x[:1].affine(0.0, 0.0)]).softmax()[0] for x in logits]
    (unsure,), q = kept(stack([x[k:] for x in both])), mixture.given(logits, range(len(logits)))
    own = [x.softmax()[0] for x in logits]
    shares, by_class, *crossed = sweep(mean(q), outer(q, unsure), *(outer(q, p) for p in own))
    slopes = [
        np.linalg.lstsq(x / shares[:, None], y / shares, 1e-4)[0]
        for x, y in zip(crossed, by_class.T)
    ]
    (left,) = kept(unsure - stack([p.sum(slope) for p, slope in zip(own, slopes)]))
    spreads, scales = (np.sqrt(mean_and_variance(x)[1]) for x in (left, unsure))
    left *= (spreads > 0.01 * scales) / (spreads + 1e-12)  # votes leave nothing over
    products = (left.sum().squares() - left.squares()) / 2
    first, second = np.ravel(sweep(mean(products), inner(products, products.by_weight())))
    z = first / np.sqrt(max(second - first**2, 1e-6) / left.n_rows)
    return float(z), float(first / math.comb(len(logits), 2))


def readable(statistics: list[Lazy], expansions: list[Expansion]) -> list[Lazy]:
    """Without the rows that are blank in every view, if blanks mostly come so: they would take a
    class for themselves."""
    if not all(each.has_blanks for each in expansions):
        return statistics
    blanks = stack([x[-1:] for x in statistics]).values() > 0
    everywhere = np.asarray(blanks.all(0))
    together = blanks.any(0).sum() < 1.5 * everywhere.sum()
    return on_rows(slice(None), *statistics, factors=~everywhere) if together else statistics


def _extended(statistics: list[Lazy], expansions: list[Expansion], k: int) -> list[Lazy]:
    """With a place for the component in each block."""
    found = []
    for x, expansion in zip(statistics, expansions):
        mark = x[-1:] * (BLANK_LOGIT * expansion.has_blanks)
        blocks = (x[start : start + k] for start in range(0, len(x) - 1, k))
        marks = chain([mark], repeat(0 * mark))
        found.append(stack([*chain(*zip(blocks, marks)), x[-1:]]))
    return found


@dataclass(frozen=True)
class WithUnreadable:
    """Class probabilities for any rows. An unreadable row is taken to be of any class."""

    expansions: list[Expansion]
    mixture: Mixture
    order: Array

    @classmethod
    def fitted(
        cls, base: Posterior, statistics: list[Lazy]
    ) -> "tuple[WithUnreadable, Lazy] | None":
        """And the components' posterior; None if the rows' likelihood falls."""
        k, shares = len(base.mixture.columns), np.exp(base.mixture.log_shares)
        extended = kept(*_extended(statistics, base.expansions, k))
        mixture = fit_shared(extended, k + 1, np.append(shares, 0.1) + 1e-6)
        if Likelihood(mixture, extended).value < Likelihood(base.mixture, statistics).value - SLACK:
            return None
        return cls(base.expansions, mixture, np.arange(k)), mixture.posterior(extended)

    @property
    def share(self) -> float:
        return float(np.exp(self.mixture.log_shares[-1]))

    def __call__(self, rows: Rows) -> Lazy:
        statistics = Posterior(self.expansions, self.mixture).statistics(rows)
        q = self.mixture.posterior(_extended(statistics, self.expansions, rows.width))
        return (q[:-1] + softmax(self.mixture.log_shares[:-1])[:, None] @ q[-1:])[self.order]


class Unreadable(Fit):
    """Means under that posterior. To the plain fit's variance it adds a share of the squared
    difference between the two: 1 / z^2 for the component's own noise, and a doubt."""

    def __init__(self, plain: Fit, predict: WithUnreadable, z: float) -> None:
        self.plain, self.predictor, self.name = plain, FromPosterior(predict), plain.name
        self.population, self.sensitivity = plain.population, plain.sensitivity
        marked = all(x.has_blanks for x in predict.expansions)  # such rows leave no doubt
        self.doubt = 0 if marked else np.hypot(1 / z, MODEL_DOUBT + predict.share)

    def means(self, quantities: list[Quantity]) -> list[Mean]:
        terms = self.on_sample.stacked_terms(quantities)
        values = unstacked(quantities, self.totals.in_place_of(quantities, sweep(mean(terms))[0]))
        found = []
        for quantity, value, plain in zip(quantities, values, self.plain.means(quantities)):
            value = quantity.shaped(value)
            error = np.hypot(plain.error, self.doubt * (value - plain.value))
            found.append(plain._replace(value=value, error=error))
        return found
