"""A regression's metrics. Ratios get their errors from their linearisation."""

import math
from dataclasses import astuple, dataclass

import numpy as np

from ..._data.estimate import Estimate, Mean
from ..._data.metric import Estimator, Formula, Metric
from ..._data.quantity import Quantity
from ..._data.rows import Rows
from ..._data.target import Target
from ...kernels._lazy import Lazy
from .errors import ABSOLUTE_ERROR, ERROR, IS_ZERO, RELATIVE_ERROR, SQUARED_ERROR, TRUE_VALUE

UNDEFINED = Formula([], lambda *_: None)
# True values count as all the same if their spread is under this share of their size.
ROUNDING = 1e-13
# For normal errors, the mean square is so many times the squared mean size.
NORMAL_RATIO = math.pi / 2
# A mean square's allowance, in its standard errors, runs between these as that ratio grows by half.
# They were set on the tests' skewed, heavy-tailed and often-zero values.
TAIL_ALLOWANCES = 0.2, 1.2


@dataclass(frozen=True)
class ValueMetric(Metric):
    """The mean of its quantity, unless a subclass makes something else of that."""

    higher_is_better: bool = False
    most: float = np.inf
    in_report: bool = True
    can_be_planned: bool = True
    quantity: Quantity = ABSOLUTE_ERROR

    def formula(self, fit: Estimator, target: Target) -> Formula:
        mean = fit.mean_of(self.quantity)
        return Formula([], lambda _, level: mean.interval(level, self.least, self.most))


class MeanSize(ValueMetric):
    def formula(self, fit: Estimator, target: Target) -> Formula:
        return Formula([], lambda _, level: _mean_size(fit, level))


def _mean_size(fit: Estimator, level: float) -> Estimate:
    """A mean size is less sure the larger it is. So the MAE has the score interval for a variance
    in proportion to the mean, which reaches further up than down."""
    mean = fit.mean_of(ABSOLUTE_ERROR)
    slope = mean.error**2 / (max(mean.value, mean.error) + 1e-100)
    down, up = mean.allowance
    return mean._replace(allowance=(down - slope, up + slope)).interval(level, 0, np.inf)


def _with_tails(square: Mean, fit: Estimator) -> Mean:
    """A mean square rests on rare large errors. A sample that lacks them has both a small value
    and a small standard error, so the upper end reaches further where the tails are heavy."""
    ratio = fit.mean_of(SQUARED_ERROR).value / (fit.mean_of(ABSOLUTE_ERROR).value ** 2 + 1e-100)
    size = np.interp(ratio, [NORMAL_RATIO, 1.5 * NORMAL_RATIO], TAIL_ALLOWANCES) * square.error
    down, up = square.allowance
    return square._replace(allowance=(down + size / 4, up + size))


class RootMean(ValueMetric):
    """Heavy tails take the mean square's lower end to 0, but an RMSE is never under the MAE."""

    def formula(self, fit: Estimator, target: Target) -> Formula:
        def combine(_: list[Mean], level: float) -> Estimate:
            least = _mean_size(fit, level).low ** 2
            square = _with_tails(fit.mean_of(self.quantity), fit).interval(level, least, np.inf)
            return Estimate(*map(math.sqrt, astuple(square)))

        return Formula([], combine)


def _ratio(linearised: Mean, value: float, denominator: float, level: float) -> Estimate:
    """The error of a / b is that of a - ratio x b, over b."""
    allowance = tuple(side / denominator for side in linearised.allowance)
    ratio = linearised._replace(value=value, error=linearised.error / denominator)
    return ratio._replace(allowance=allowance).interval(level, 0, np.inf)


class MeanRelativeError(ValueMetric):
    """The mean of |error / y| over the rows whose true value y is not 0."""

    def formula(self, fit: Estimator, target: Target) -> Formula:
        share = min(1, 1 - fit.mean_of(IS_ZERO).value)
        if share * fit.n_rows < 0.5:
            return UNDEFINED
        value = fit.mean_of(RELATIVE_ERROR).value / share

        def linearised(rows: Rows, y: Lazy | None) -> Lazy:
            return RELATIVE_ERROR.g(rows, y) + value * IS_ZERO.g(rows, y)

        return Formula(
            [Quantity(linearised, is_loss=True)],
            lambda means, level: _ratio(means[0], value, share, level),
        )


class ExplainedVariance(ValueMetric):
    """R² = 1 - mean squared error / variance of the true values."""

    def formula(self, fit: Estimator, target: Target) -> Formula:
        centre = float(fit.mean_of(TRUE_VALUE).value)

        def spread(rows: Rows, y: Lazy | None) -> Lazy:
            deviation = TRUE_VALUE.g(rows, y) - centre
            return deviation * deviation

        variance = fit.means([Quantity(spread, is_loss=True)])[0].value
        if variance <= (ROUNDING * centre) ** 2:
            return UNDEFINED
        unexplained = fit.mean_of(SQUARED_ERROR).value / variance

        def linearised(rows: Rows, y: Lazy | None) -> Lazy:
            return SQUARED_ERROR.g(rows, y) - unexplained * spread(rows, y)

        def combine(means: list[Mean], level: float) -> Estimate:
            share = _ratio(_with_tails(means[0], fit), unexplained, variance, level)
            return Estimate(1 - share.value, 1 - share.high, 1 - share.low)

        return Formula([Quantity(linearised, is_loss=True)], combine)


_ALL = [
    MeanSize("mae", "MAE"),
    RootMean("rmse", "RMSE", quantity=SQUARED_ERROR),
    ValueMetric("bias", "bias", least=-np.inf, quantity=ERROR),
    MeanRelativeError("mape", "MAPE", quantity=RELATIVE_ERROR),
    ExplainedVariance("r2", "R2", True, -np.inf, 1, quantity=SQUARED_ERROR),
    ValueMetric("mean", "mean true value", least=-np.inf, quantity=TRUE_VALUE),
]
METRICS = {metric.name: metric for metric in _ALL}
