"""Each row's distribution of its true value: a mean, a standard deviation, and a shared shape."""

from dataclasses import dataclass

import numpy as np

from ..._core.arrays import Array
from ..._data.predictive import Predictive
from ..._data.rows import Rows
from ...kernels._lazy import lazy

N_POINTS = 16
# No point of a positive value lies under this share of its mean. The few true values that do are
# allowed for by the correction on the labelled rows.
LEAST_SHARE = 0.1
# The powers that are tried on the points. The last leaves little but the two outermost ones.
POWERS = np.geomspace(1, 8, 200)


@dataclass(frozen=True)
class Shape:
    """Equally likely points that stand for some labelled rows' standardised residuals."""

    points: Array
    """They have the mean 0 and the mean square 1, unless all are 0."""
    deviation: float
    """The residuals' standard deviation, in units of their scales."""
    least: float
    """The smallest size of a true value that is not 0."""
    is_positive: bool
    """Whether no true value is negative."""
    has_zeros: bool

    @classmethod
    def fitted(cls, y: Array, centres: Array, scales: Array, weights: Array) -> "Shape":
        """A row counts in proportion to its scale, as it does in a mean absolute error."""
        shares = weights * scales
        points = _points((y - centres) / scales, shares / shares.sum())
        deviation = float(np.sqrt(np.mean(points**2)))
        sizes = np.abs(y[y != 0])
        least = float(sizes.min()) if len(sizes) else 0.0
        is_positive = bool((y >= 0).all())
        return cls(points / (deviation or 1), deviation, least, is_positive, len(sizes) < len(y))

    def predictive(self, rows: Rows, means: Array, deviations: Array) -> Predictive:
        support = self._clear_of_zero(means + self.points[:, None] * deviations, means, deviations)
        values = lazy(support, rows.lazy_weights)
        return Predictive(rows, values.affine(0.0, 1 / len(support)), values)

    def _clear_of_zero(self, support: Array, means: Array, deviations: Array) -> Array:
        """A point that lies nearer to 0 than any true value does would swamp a relative error."""
        floors = LEAST_SHARE * means
        if self.is_positive and self.has_zeros:
            floors = np.maximum(floors, self.least)
            return np.where(support < floors / 2, 0, np.maximum(support, floors))
        if self.is_positive:
            # A mean under all the known values may be real, as in the winter after a summer.
            floors = np.maximum(floors, self.least / 2)
            support = np.where(means > self.least, np.maximum(support, floors), support)
        nearest = np.minimum(self.least, deviations / 4)
        return np.copysign(np.maximum(np.abs(support), nearest), support)


def _points(residuals: Array, shares: Array) -> Array:
    """Returns points with the centred residuals' mean size and, if it can be had, mean square.

    The means of equal bins have the mean size, but lack the spread within the outer bins. So their
    sizes are raised to a power, and each side is scaled back to its own sum.
    """
    order = np.argsort(residuals)
    centred = residuals[order] - shares @ residuals
    shares = shares[order]
    edges = np.linspace(0, 1, N_POINTS + 1)
    sums = np.interp(
        edges, np.append(0, shares.cumsum()), np.append(0, (shares * centred).cumsum())
    )
    means = np.diff(sums) * N_POINTS

    tried = np.zeros((len(POWERS), N_POINTS))
    for side in means > 0, means < 0:
        if side.any():
            raised = (np.abs(means[side]) / np.abs(means[side]).max()) ** POWERS[:, None]
            tried[:, side] = raised * means[side].sum() / raised.sum(1, keepdims=True)
    return tried[np.abs((tried**2).mean(1) - shares @ centred**2).argmin()]


def mean_and_deviation(predictive: Predictive) -> tuple[Array, Array]:
    assert predictive.support
    means = predictive.expected_value()
    gaps = predictive.support - means
    deviations = (predictive.weights * gaps * gaps).sum().sqrt()
    return means.values()[0], deviations.values()[0]
