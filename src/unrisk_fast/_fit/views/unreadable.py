"""Rows that no view can read, such as blank pages or silent clips: a test, and a model.

Such rows make the views agree more than chance would on all the others, and so make every view
look better than it is. They are one more component, whose statistic is 0 in every view.
"""

import math
from dataclasses import dataclass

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

# The component's statistic is this many times the mark of a blank row, which makes it certain.
BLANK_LOGIT = 2.5
# The component's fit starts from about this share of the rows.
START_SHARE = 0.1
# A mixture with freer weights can beat the component by so many nats a row just by imitating it.
SLACK = 0.01
# The systematic error is this share of the change that the component makes, plus the component's
# share of the rows. Rows of every degree of difficulty look like a large component, and they need
# less change.
SYSTEMATIC_ERROR = 0.1
# Blanks come together if the rows with any are at most so many times those that are all blank.
TOGETHER = 1.5


def shared_difficulty(mixture: Mixture, statistics: list[Lazy]) -> tuple[float, float]:
    """Returns the z of the test that the views are unsure on the same rows, and that correlation.

    A view's unsureness, less its regression on the view's class probabilities, has the mean 0 in
    every class. For independent views, so has the product of any two such residuals.
    """
    logits = mixture.logits(statistics)
    (unsureness,) = kept(stack([_unsureness(of_view) for of_view in logits]))
    q = mixture.given(logits, range(mixture.n_views))
    probabilities = [of_view.softmax()[0] for of_view in logits]
    shares, unsureness_sums, *probability_sums = sweep(
        mean(q), outer(q, unsureness), *(outer(q, p) for p in probabilities)
    )
    predicted = []
    for p, inputs, outputs in zip(probabilities, probability_sums, unsureness_sums.T):
        slopes = np.linalg.lstsq(inputs / shares[:, None], outputs / shares, 1e-4)[0]
        predicted.append(p.sum(slopes))
    (residuals,) = kept(unsureness - stack(predicted))

    # The regression explains all of a voter's unsureness, so what is left there is only rounding.
    spreads = np.sqrt(mean_and_variance(residuals)[1])
    is_real = spreads > 0.01 * np.sqrt(mean_and_variance(unsureness)[1])
    residuals *= is_real / (spreads + 1e-12)
    pair_products = (residuals.sum().squares() - residuals.squares()) / 2
    first, second = np.ravel(
        sweep(mean(pair_products), inner(pair_products, pair_products.by_weight()))
    )
    z = first / np.sqrt(max(second - first**2, 1e-6) / residuals.n_rows)
    return float(z), float(first / math.comb(mixture.n_views, 2))


def _unsureness(logits: Lazy) -> Lazy:
    """Returns 1 / (1 + sum_c exp(centred logits))."""
    k = len(logits)
    return stack([logits - logits.sum(1 / k), logits.constant(0.0)]).softmax()[0][k:]


def readable(statistics: list[Lazy], expansions: list[Expansion]) -> list[Lazy]:
    """Gives no weight to the rows that are blank in every view, if most blanks come together. Such
    rows would otherwise take a class for themselves."""
    if not all(expansion.has_blanks for expansion in expansions):
        return statistics
    is_blank = stack([x[-1:] for x in statistics]).values() > 0
    in_every_view = np.asarray(is_blank.all(0))
    if is_blank.any(0).sum() >= TOGETHER * in_every_view.sum():
        return statistics
    return on_rows(slice(None), *statistics, factors=~in_every_view)


def _extended(statistics: list[Lazy], expansions: list[Expansion], k: int) -> list[Lazy]:
    """Adds the component's statistic to each block. It is 0, except that it marks blank rows in
    the first block."""
    extended = []
    for x, expansion in zip(statistics, expansions):
        mark = x[-1:] * (BLANK_LOGIT if expansion.has_blanks else 0.0)
        zero = 0 * mark
        parts = [x[:k], mark]
        for start in range(k, len(x) - 1, k):
            parts += [x[start : start + k], zero]
        extended.append(stack([*parts, x[-1:]]))
    return extended


@dataclass(frozen=True)
class WithUnreadable:
    """Gives any rows' class probabilities. An unreadable row is taken to be of any class."""

    expansions: list[Expansion]
    mixture: Mixture
    """Its last component is the unreadable rows."""
    order: Array
    """The component of each class."""

    @classmethod
    def fitted(
        cls, base: Posterior, statistics: list[Lazy]
    ) -> "tuple[WithUnreadable, Lazy] | None":
        """Returns the fit and these rows' posterior over its components, or None if the rows are
        less likely under it than under ``base``."""
        k = base.mixture.n_classes
        extended = kept(*_extended(statistics, base.expansions, k))
        mixture = fit_shared(extended, k + 1, np.append(base.mixture.shares, START_SHARE) + 1e-6)
        if Likelihood(mixture, extended).value < Likelihood(base.mixture, statistics).value - SLACK:
            return None
        return cls(base.expansions, mixture, np.arange(k)), mixture.posterior(extended)

    @property
    def share(self) -> float:
        return float(np.exp(self.mixture.log_shares[-1]))

    def __call__(self, rows: Rows) -> Lazy:
        statistics = Posterior(self.expansions, self.mixture).statistics(rows)
        q = self.mixture.posterior(_extended(statistics, self.expansions, rows.width))
        class_shares = softmax(self.mixture.log_shares[:-1])
        return (q[:-1] + class_shares[:, None] @ q[-1:])[self.order]


class Unreadable(Fit):
    """Means under a `WithUnreadable` posterior.

    The errors are those of the ``plain`` fit, widened by a share of the difference between the two.
    That share joins 1 / z, for the noise of a component that a test found at z, with a systematic
    error.
    """

    def __init__(self, plain: Fit, posterior: WithUnreadable, z: float) -> None:
        self.plain = plain
        self.predictor = FromPosterior(posterior)
        self.name = plain.name
        self.population = plain.population
        self.sensitivity = plain.sensitivity
        # Blank rows are known for what they are, so they add no error.
        self.error_share = 0.0
        if not all(expansion.has_blanks for expansion in posterior.expansions):
            self.error_share = np.hypot(1 / z, SYSTEMATIC_ERROR + posterior.share)

    def means(self, quantities: list[Quantity]) -> list[Mean]:
        on_sample = sweep(mean(self.on_sample.stacked_terms(quantities)))[0]
        values = unstacked(quantities, self.totals.in_place_of(quantities, on_sample))
        means = []
        for quantity, value, plain in zip(quantities, values, self.plain.means(quantities)):
            value = quantity.shaped(value)
            error = np.hypot(plain.error, self.error_share * (value - plain.value))
            means.append(plain._replace(value=value, error=error))
        return means
