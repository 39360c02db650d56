"""Class means from third moments, through the rows: O(rows x k^2), with no k^3 tensor.

With M a view's class means, w = M^-1 z has E[w | y] = onehot(y). From three views' a, b and c,
W = ab + ac + bc - 2abc has E[W | any one view, y] = onehot(y), whatever their distributions.
"""

import numpy as np

from ..._core.arrays import Array

OTHERS = ((1, 2), (0, 2), (0, 1))


def _unmixed(views: Array, start: Array) -> tuple[Array, Array] | None:
    """Each view's w and the other two's product, by tensor power iterations from soft labels.

    They converge quadratically from a good start, so slow progress means a singular view.
    """
    pairs, last = np.array([start] * 3), np.zeros(1)
    for _ in range(8):
        means = views @ pairs.transpose(0, 2, 1) / pairs.sum(2)[:, None]
        if not np.isfinite(means).all() or not (np.linalg.cond(means) < 1e3).all():
            return None
        w = np.linalg.inv(means) @ views
        pairs = np.array([w[u] * w[v] for u, v in OTHERS])
        if np.abs(means - last).max() < 0.05 / np.sqrt(views.shape[2]):
            return w, pairs
        last = means
    return None


def unbiased_terms(views: Array, start: Array, basis: Array) -> Array | None:
    """Per-row terms whose means estimate E[(y == c) basis[c, j]], with the estimate's variance.

    ``views`` is (3, classes, rows). ``basis`` is (classes, 1 + 3m, rows): the constant, then
    functions of views 0, 1, 2, 0, ... None if the third moments do not determine the classes.
    """
    if (found := _unmixed(views, start)) is None:
        return None
    (w, pairs), (k, n) = found, start.shape
    labels = pairs.sum(0) - 2 * w[0] * pairs[0]
    terms, diagonal = basis * labels[:, None], np.arange(k)
    start = start / start.sum(1, keepdims=True)
    for j in range(1, basis.shape[1]):
        # The other views' M are estimates too. Their influence has mean zero, but adds noise.
        own = (j - 1) % 3
        effect = (w[own] * basis[:, j]) @ start.T
        effect[diagonal, diagonal] = (start * basis[:, j]).sum(1) - np.diag(effect)
        for v in OTHERS[own]:
            terms[:, j] -= w[v] * (effect @ pairs[v]) - np.diag(effect)[:, None] * pairs[v]
    # 1 - sum(W) has mean zero and marks the rows on which all views differ: a control variate.
    control = 1 - labels.sum(0)
    if k > 2 and np.allclose(views.sum(1), 1, atol=1e-3):
        terms -= (terms @ control / (control @ control + 1e-6 * n))[:, :, None] * control
    return terms
