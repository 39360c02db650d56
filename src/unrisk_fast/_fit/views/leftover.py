"""Test statistics for the correlation that two views have beyond what the classes explain."""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import thinned
from ...kernels._lazy import Lazy, inner, lazy, mean, on_rows, stored, sweep
from .canonical import Whitened

# The pairs among so many rows give a test's degrees of freedom to a few per cent.
KERNEL_ROWS = 600
# A rough z under this is far enough from any alarm, and is not refined.
ROUGH_Z = 2


class Leftover(NamedTuple):
    z: float
    correlation: float
    """The largest that is left, shrunk by the noise's share of all that are left."""


def any_leftover(
    pair: tuple[Whitened, Whitened],
    correlations: Array,
    n_explained: int,
    on_fewer_rows: tuple[Whitened, Whitened] | None = None,
) -> Leftover:
    """This is Bartlett's test, but with a measured mean and variance, as classes differ in spread.

    Let x and y be the two views' canonical variables past the first ``n_explained``. The statistic
    is rows |mean x (x) y|^2. Like any degenerate V-statistic, it has

        mean = mean over rows of |x|^2 |y|^2
        variance = 2 mean over pairs of rows of ((x . x') (y . y'))^2

    Most pairs of views are plainly independent, so cheap and rough tests come first. They take the
    statistic for a plain chi-square, and the first measures its mean ``on_fewer_rows``.
    """
    left, values, right = np.linalg.svd(correlations)
    first_map = left[:, n_explained:].T @ pair[0].whitener
    second_map = right[n_explained:] @ pair[1].whitener
    n_rows = pair[0].values.n_rows
    total = float((values[n_explained:] ** 2).sum())
    n_cells = len(first_map) * len(second_map)

    for first, second in [on_fewer_rows, pair] if on_fewer_rows else [pair]:
        x = first_map @ first.centred
        y = second_map @ second.centred
        noise = float(sweep(inner(x.squares().by_weight(), y.squares()))[0][0]) + 1e-12
        beyond_noise = max(0, 1 - noise / n_rows / (total + 1e-300))
        largest = float(values[n_explained] * np.sqrt(beyond_noise))
        ratio = n_rows * total / noise
        z = chi_square_z(ratio, n_cells)
        if z < ROUGH_Z:
            return Leftover(z, largest)

    freedom = min(n_cells, noise**2 / (_mean_squared_kernel(x, y) + 1e-24))
    return Leftover(chi_square_z(ratio, freedom), largest)


def _mean_squared_kernel(x: Lazy, y: Lazy) -> float:
    """Returns the mean over pairs of distinct rows of ((x . x') (y . y'))^2."""
    x, y = on_rows(thinned(x.n_rows, KERNEL_ROWS), x.widened(), y.widened())
    x_values, y_values = sweep(stored(x.by_weight()), stored(y))
    kernel = (x_values.T @ lazy(x_values)) * (y_values.T @ lazy(y_values))
    with_itself = ((x_values**2).sum(0) * (y_values**2).sum(0)) ** 2 / len(kernel)
    return max(0, np.mean(sweep(inner(kernel, kernel))[0] - with_itself))


def spread_of_form(a: Whitened, form: Array, b: Whitened) -> float:
    """Returns the standard deviation over rows of a' form b, for the standard error of its mean."""
    terms = (a.centred * (a.whitener @ form @ b.whitener @ b.centred)).sum()
    first, second = sweep(mean(terms), inner(terms, terms.by_weight()))
    return float(np.sqrt(max(0, second[0] - first[0] ** 2)))


def chi_square_z(ratio: float, freedom: float) -> float:
    """Returns Wilson and Hilferty's z for a chi-square that is ``ratio`` times its mean."""
    variance = 2 / (9 * freedom)
    return float((np.cbrt(ratio) - 1 + variance) / np.sqrt(variance))
