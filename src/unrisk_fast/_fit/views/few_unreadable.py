"""A few unreadable rows: too few for a test to prove, and enough to bias the accuracy.

Let p[g] be group g's marginal, and q the posterior. Scores with the class's signal taken out have
the relative density u[g], which is the geometric mean of p[g] scaled to a mean of 1. A row is then

    R = prod_g u[g] / sum_c (prod_g p[g, c] / share[c]^2)

times as likely if it is unreadable, and R - 1 is the score for the share of such rows. Less its
regression on the scores of the marginals, it gives Neyman's C(alpha) estimate of that share. This
is about twice as sharp as the test in unreadable.py, but it holds only if the marginals are right.
So it extends the intervals on one side, and never decides a verdict.
"""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ...kernels._lazy import Lazy, effective_rows, kept, mean, outer, stack, sweep
from .basis import Grouped

# With a larger standard error, the estimate cannot tell a few per cent of such rows from none.
LARGEST_ERROR = 0.018
# Unreadable rows are suspected from the first of these standard errors, as in one sound case in
# six. The share is then taken to be at least the second, because such a z is often that of a larger
# share whose noise was low. Both were set on normal views with none and with 3% of such rows.
SUSPECT_Z = 1
LEAST_Z = 2.5
# If every row is read, the sample's noise would swamp their precision. The share then counts only
# from so many standard errors.
PLAIN_Z = 3
# A probability is taken to be at least this, so that its square's inverse fits in float32.
LEAST_PROBABILITY = 1e-12
# The marginals' scores are nearly collinear, and float32 cannot tell smaller directions apart.
COLLINEAR = 1e-5


class FewUnreadable(NamedTuple):
    share: float
    """The share of unreadable rows that the intervals must allow for."""
    class_shares: Array
    scale: float
    """The factor that gives each u[g] its mean of 1, for all the groups together."""

    @classmethod
    def fitted(cls, grouped: Grouped, is_population: bool) -> "FewUnreadable":
        """``grouped`` is the whole sample, which may be the population too."""
        (q, *marginals) = kept(grouped.posterior, *grouped.marginals)
        unsure = [_geometric_mean(p) for p in marginals]
        shares, *levels = sweep(mean(q), *map(mean, unsure))
        shares = shares.clip(LEAST_PROBABILITY)
        unfitted = cls(0.0, shares, float(1 / np.prod(levels)))

        scores = [u / level - 1.0 for u, level in zip(unsure, levels)]
        for p in marginals:
            logits = p.log(LEAST_PROBABILITY)
            scores += [((q - p) * f).sum() for f in (logits, p, p.sqrt())]
        (columns,) = kept(stack([unfitted._ratio(marginals) - 1.0, *scores]))
        means, products = sweep(mean(columns), outer(columns, columns))
        covariance = products - np.outer(means, means)
        if not np.isfinite(covariance).all():
            return unfitted
        inverse = np.linalg.pinv(covariance[1:, 1:], COLLINEAR, hermitian=True)
        slopes = inverse @ covariance[1:, 0]
        information = covariance[0, 0] - slopes @ covariance[1:, 0]
        if not information > COLLINEAR:
            return unfitted

        n_rows = float(effective_rows(q.sum())[0])
        error = 1 / np.sqrt(information * n_rows)
        z = (means[0] - slopes @ means[1:]) / information / error
        if error > LARGEST_ERROR or z < (SUSPECT_Z if is_population else PLAIN_Z):
            return unfitted
        # A misfit that the marginals' own scores show is taken to be as large in the score R - 1.
        n_tested = len(scores) - len(unsure)
        misfit = n_rows * means[1:] @ inverse @ means[1:] - n_tested - 2 * np.sqrt(2 * n_tested)
        z = max(z, LEAST_Z) / (1 + max(0, misfit) / n_tested)
        return unfitted._replace(share=z * error)

    def _ratio(self, marginals: list[Lazy]) -> Lazy:
        logs = [p.log(LEAST_PROBABILITY) for p in marginals]
        total = logs[0] + logs[1] + logs[2]
        _, log_readable = (total - 2 * np.log(self.class_shares)).softmax()
        return _exp(total.sum(1 / len(total), float(np.log(self.scale))) - log_readable)

    def density_change(self, grouped: Grouped) -> Lazy:
        """Returns the change in each row's joint density with each class, for a unit share. An
        unreadable row is of any class."""
        return self.class_shares[:, None] @ self._ratio(grouped.marginals) - grouped.posterior


def _geometric_mean(probabilities: Lazy) -> Lazy:
    return _exp(probabilities.log(LEAST_PROBABILITY).sum(1 / len(probabilities)))


def _exp(x: Lazy) -> Lazy:
    """A sweep has no exponential of its own, but a softmax's odds are one."""
    odds = stack([x, x.constant(0.0)]).softmax()[0]
    return odds[:1] / (odds[1:] + LEAST_PROBABILITY)
