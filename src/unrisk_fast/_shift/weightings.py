"""Weights on the reference's rows that make them like the new ones, if nothing is broken."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from .._core.arrays import Array
from .._core.numerics import critical
from .baseline import Baseline
from .bins import without
from .compare import FALSE_ALARMS, LEAST_CHANGE, Binned, Misfit

CLEAR_MIX = 0.15  # This change in a class's log share counts, however rare the class is.
# EM is slower than this only where the classes overlap, and the mix matters little.
MIX_STEPS = 200
MOST_MIX_CELLS = 20_000  # A mix is fitted to the columns' bins up to so many classes times columns.
# A selection must leave this share of the reference and this many rows, or nothing could refute it.
LEAST_OVERLAP = 0.08
LEAST_ROWS = 150
# A slice by a text needs only this many, because people often ask about one city or one product.
CATEGORY_ROWS = 20
SUSPECTS = 3  # So many of the most changed columns are tried for a selection, or left out of a mix.
RAKINGS = 5
# If this share of the reference lies outside the range of the rows, the rows were cut off there.
CUT = 0.05
MOST_LEFT = 0.35  # Weights explain some changes only if they leave at most this share of them.


@dataclass(frozen=True)
class Weighting:
    """The reference, with a factor on each row, beside the new rows."""

    kind: Literal["none", "class mix", "selection"]
    factors: Array
    misfit: Misfit
    by: tuple[int, ...] = ()
    """The columns of a selection."""
    ratios: Array | None = None
    """For a new mix: each class's share over its usual one."""

    def overlap(self, plain: Misfit) -> float:
        """Returns the share of the reference's effective rows that the weights leave."""
        return self.misfit.old.effective_rows / plain.old.effective_rows

    def explains(self, plain: Misfit, among: Array) -> bool:
        """Returns whether the other columns' changes are mostly gone, and not just lost in the
        greater noise of a weighted reference."""
        changed = without(among, self.by) & (plain.columns > 0)
        left = self.misfit.rough_columns[changed].sum()
        return bool(left <= MOST_LEFT * plain.rough_columns[changed].sum())


def _reweighted(baseline: Baseline, now: Binned, factors: Array) -> tuple[Array, Misfit]:
    factors = factors / (baseline.weights @ factors + 1e-300) + 1e-12
    return factors, Misfit(baseline.binned.reweighted(factors), now)


def mix_ratios(chances: Array, weights: Array, usual: Array) -> Array:
    """Returns each class's share over its ``usual`` one, by EM (Saerens, Latinne and
    Decaestecker, 2002). The fixed point is share = mean(chances ratio / (chances . ratio))."""
    ratios = np.ones(len(usual))
    weights = weights / weights.sum()
    for _ in range(MIX_STEPS):
        step = (weights / (chances @ ratios)) @ chances / usual
        ratios = np.maximum(ratios * step, 1e-6)
        if np.abs(ratios * (step - 1)).max() < 1e-4:
            break
    return ratios


def remixed(baseline: Baseline, now: Binned, ratios: Array) -> Weighting:
    factors, misfit = _reweighted(baseline, now, ratios[baseline.rows.labels])
    return Weighting("class mix", factors, misfit, ratios=ratios)


def is_clear_mix(baseline: Baseline, ratios: Array, now: Binned) -> bool:
    """Returns whether the ratios are significant by themselves. A rare class may triple, and yet
    move no column enough to count. A row's information about its ratio is
    var(chance) / (1 - share)^2."""
    shares = baseline.shares
    information = baseline.weights @ (baseline.beliefs - shares) ** 2 / (1 - shares + 1e-12) ** 2
    n_rows = 1 / (1 / now.effective_rows + 1 / baseline.binned.effective_rows)
    z = 2 * np.abs(np.sqrt(ratios) - 1) * np.sqrt(n_rows * information)
    is_large = np.abs(np.log(ratios)) > CLEAR_MIX
    return bool((is_large & (z > critical(FALSE_ALARMS / 2 / len(shares)))).any())


def remixed_by_columns(baseline: Baseline, plain: Misfit, inputs: Array) -> Iterator[Weighting]:
    """Yields the mix that fits the columns' bins, by least squares without the worst few columns.
    Unlike the model's outputs, those still show the mix when a column is broken."""
    n_classes = len(baseline.shares)
    if np.count_nonzero(plain.columns[inputs]) < 2 or n_classes * inputs.sum() > MOST_MIX_CELLS:
        return
    old = baseline.binned
    units = 1 / np.sqrt(old.shares + plain.new.shares + 1e-3)
    masses = (old.weights * (baseline.rows.labels == c) for c in range(n_classes))
    by_class = np.array([old.bins.shares(old.codes, mass) for mass in masses]) * units
    wanted = plain.new.shares * units

    trusted = inputs.copy()
    for _ in range(min(SUSPECTS, inputs.sum())):
        system = by_class[:, trusted].reshape(n_classes, -1).T
        ratios = scipy.optimize.nnls(system, wanted[trusted].ravel(), maxiter=100 * n_classes)[0]
        misfits = ((np.tensordot(ratios, by_class, 1) - wanted) ** 2).sum(1)
        trusted[np.argmax(trusted * misfits)] = False
    yield remixed(baseline, plain.new, np.maximum(ratios / (ratios @ baseline.shares + 1e-9), 1e-6))


def selections(
    baseline: Baseline, table: Array, plain: Misfit, inputs: Array
) -> Iterator[Weighting]:
    """Yields the selections by one of the most changed columns or by the model's outputs, and then
    those by a few columns together."""
    changes = plain.columns * inputs
    suspects = [int(j) for j in np.argsort(-changes)[:SUSPECTS] if changes[j]]
    outputs = range(len(baseline.columns), len(inputs)) if inputs.any() else ()
    singles = [_raked(baseline, table, plain.new, (j,)) for j in (*suspects, *outputs)]
    singles = [single for single in singles if _can_be_tested(single, plain)]
    yield from singles
    if not singles or singles[0].by[0] not in suspects:
        return

    selection = singles[0]
    while len(selection.by) < SUSPECTS:
        left = selection.misfit.columns * without(inputs, selection.by)
        if not left.any():
            return
        selection = _raked(baseline, table, plain.new, (*selection.by, int(left.argmax())))
        if not _can_be_tested(selection, plain):
            return
        yield selection


def _raked(baseline: Baseline, table: Array, now: Binned, by: tuple[int, ...]) -> Weighting:
    """Gives the reference the new rows' shares in those columns (Deming and Stephan, 1940)."""
    old = baseline.binned
    factors = np.ones(len(baseline.rows))
    for j in by:
        # A slice may end inside a bin, so the reference is cut to the rows' range first.
        if j < table.shape[1]:
            usual = baseline.table[:, j]
            is_inside = (usual >= table[:, j].min()) & (usual <= table[:, j].max())
            if 0 < is_inside.mean() < 1 - CUT:
                factors *= is_inside
    for j in by * (RAKINGS if len(by) > 1 else 1):
        shares = np.bincount(old.codes[j], old.weights * factors, old.bins.count)
        factors *= (now.shares[j] / (shares + 1e-12))[old.codes[j]]
    return Weighting("selection", *_reweighted(baseline, now, factors), by)


def _can_be_tested(selection: Weighting, plain: Misfit) -> bool:
    """A selection needs enough of the reference, and cannot give values that it lacks."""
    old = plain.old
    by = list(selection.by)
    needed = max(LEAST_OVERLAP * old.effective_rows, min(LEAST_ROWS, old.effective_rows / 2))
    if len(by) == 1 and old.bins.has_texts(by[0]):
        needed = CATEGORY_ROWS
    unseen = (plain.new.shares[by] * (old.shares[by] == 0)).sum(1).max()
    by_chance = 5 * (1 / old.effective_rows + 1 / plain.new.effective_rows) + LEAST_CHANGE
    return bool(selection.misfit.old.effective_rows > needed and unseen <= by_chance)
