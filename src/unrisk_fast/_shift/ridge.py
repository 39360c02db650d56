"""Ridge regressions of any targets on one table of terms, or on all but some of them."""

from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array

RIDGES = 10.0 ** np.arange(-6, 1.1, 0.5)  # These penalties, for each row, are tried.


@dataclass(frozen=True)
class Ridge:
    slopes: Array
    intercepts: Array
    penalty: float
    left_out: Array
    """Each fitted row's prediction, about as all the other rows would give it."""


class DesignMatrix:
    """The terms' principal axes are found once. Each regression then takes two passes."""

    def __init__(self, terms: Array) -> None:
        self.means = terms.mean(0)
        self.terms = terms - self.means
        self.products = (self.terms.T @ self.terms).astype(float)
        variances, self.axes = np.linalg.eigh(self.products)
        self.variances = variances.clip(0)

    def ridge(self, targets: Array, without: Array | None = None) -> Ridge:
        """Chooses the penalty by generalised cross-validation (Golub, Heath and Wahba, 1979), which
        takes every row's leverage to be the mean one.

        With A the inverse of the penalised products, the terms S that are marked ``without`` are
        held at 0 by taking A[:, S] A[S, S]^-1 slopes[S] from the slopes.
        """
        n_rows = len(targets)
        target_means = targets.mean(0)
        centred = (targets - target_means).astype(np.float32)
        sums = self.axes.T @ (self.terms.T @ centred)
        held = self.axes[:0] if without is None else self.axes[without]
        total = np.square(centred).sum(dtype=float)

        def fitted(penalty: float) -> tuple[float, Array, float]:
            gains = 1 / (self.variances + penalty)
            turned = gains[:, None] * sums
            freedom = self.variances @ gains + 1
            if len(held):
                pulls = np.linalg.solve((held * gains) @ held.T, held * gains)
                turned -= pulls.T @ (held @ turned)
                freedom -= np.vdot(pulls, held * gains * self.variances)
            squares = total - np.vdot(2 * sums - self.variances[:, None] * turned, turned)
            kept = max(1 - freedom / n_rows, 1e-3)
            # The sums were rounded to float32, so a smaller error than this would not be real.
            return max(squares, 1e-6 * total) / kept**2, turned, kept

        penalties = n_rows * RIDGES
        fits = [fitted(penalty) for penalty in penalties]
        best = int(np.argmin([fit[0] for fit in fits]))
        _, turned, kept = fits[best]
        slopes = (self.axes @ turned).astype(np.float32)
        if without is not None:
            slopes[without] = 0
        left_out = targets - (centred - self.terms @ slopes) / kept
        return Ridge(slopes, target_means - self.means @ slopes, float(penalties[best]), left_out)
