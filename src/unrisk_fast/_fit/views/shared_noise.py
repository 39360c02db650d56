"""How the rows' distribution would change if the views shared some of their noise."""

import numpy as np

from ..._core.numerics import inverse_root
from ...kernels._lazy import Lazy, added, inner, kept, mean, outer, stack, sweep, sweep_groups
from .canonical import COLLINEAR


def density_change(statistics: list[Lazy], posterior: Lazy) -> Lazy:
    """Returns each class's relative change in density at each row, to first order, for a unit of
    within-class correlation between every pair of views.

    With r[v] a view's whitened distance from its class mean, that change is the sum over pairs of
    r[u] . r[v], as it is for Gaussians.
    """
    k = len(posterior)
    scores = [x[:k] - x[:k].sum(1 / k) for x in statistics]
    (shares,), class_sums, scatters = sweep_groups(
        [mean(posterior)], [outer(x, posterior) for x in scores], [outer(x, x) for x in scores]
    )
    whitened = []
    class_means = []
    for x, sums, scatter in zip(scores, class_sums, scatters):
        whitener = inverse_root(scatter - sums / shares @ sums.T, COLLINEAR)
        whitened.append(whitener @ x)
        class_means.append(whitener @ sums / shares)

    # The sum has a part that all classes share, a part that is linear in each view, and a constant.
    pair_products = (added(whitened).squares() - added([x.squares() for x in whitened])) / 2
    means_of_others = np.vstack(np.sum(class_means, axis=0) - class_means)
    (change,) = kept(pair_products - means_of_others.T @ stack(whitened))
    # The constant is whatever keeps each class's share as it is.
    return change - sweep(inner(posterior, change))[0] / shares
