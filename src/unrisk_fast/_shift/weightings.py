"""Weights on the reference's rows that make them like the new ones, if nothing is broken."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from .._core.arrays import Array
from .._core.numerics import critical
from .baseline import Baseline
from .compare import FALSE_ALARMS, LEAST_CHANGE, Binned, Misfit

CLEAR_MIX = 0.15  # the change in a class's log share that counts, however rare the class
# So much of the reference, and so many rows, must bear on a selection, or nothing could refute it.
LEAST_OVERLAP, LEAST_ROWS = 0.08, 150
# These suffice for a slice by text, as one city's rows are a common thing to ask about.
CATEGORY_ROWS = 20
SUSPECTS = 3  # columns, the most changed, are tried for a selection, or left out of a class mix
RAKINGS = 5
CUT = 0.05  # of the reference outside the range of the rows, which chance does not give
MOST_MIX_CELLS = 20_000  # classes times columns, for a class mix to be fitted to the columns
MOST_LEFT = 0.35  # of the changes that some weights claim to explain


@dataclass(frozen=True)
class Weighting:
    """The reference, with a factor on each row, beside the new rows."""

    kind: Literal["none", "class mix", "selection"]
    factors: Array
    misfit: Misfit
    by: tuple[int, ...] = ()
    """The columns of a selection."""
    ratios: Array | None = None
    """Each class's share over its usual one."""

    def overlap(self, plain: Misfit) -> float:
        """The share of the reference's effective rows that the weights leave."""
        return self.misfit.old.effective_rows / plain.old.effective_rows

    def explains(self, plain: Misfit, among: Array) -> bool:
        """Whether the other columns' changes are mostly gone, and not just lost in more noise."""
        changed = without(among, self.by) & (plain.columns > 0)
        left, whole = (x.rough_columns[changed].sum() for x in (self.misfit, plain))
        return bool(left <= MOST_LEFT * whole)


def without(among: Array, columns: Iterable[int]) -> Array:
    return among & ~np.isin(np.arange(len(among)), list(columns))


def _reweighted(baseline: Baseline, now: Binned, factors: Array) -> tuple[Array, Misfit]:
    factors = factors / (baseline.weights @ factors + 1e-300) + 1e-12
    return factors, Misfit(baseline.binned.reweighted(factors), now)


def remixed(baseline: Baseline, now: Binned, ratios: Array) -> Weighting:
    return Weighting("class mix", *_reweighted(baseline, now, ratios[baseline.y]), ratios=ratios)


def is_clear_mix(baseline: Baseline, ratios: Array, now: Binned) -> bool:
    """A rare class may triple, and move no column enough to count. The information about its ratio
    is var(chance) / (1 - share)^2."""
    shares = baseline.shares
    information = baseline.weights @ (baseline.chances - shares) ** 2 / (1 - shares + 1e-12) ** 2
    rows = 1 / (1 / now.effective_rows + 1 / baseline.binned.effective_rows)
    z = 2 * np.abs(np.sqrt(ratios) - 1) * np.sqrt(rows * information)
    large = np.abs(np.log(ratios)) > CLEAR_MIX
    return bool((large & (z > critical(FALSE_ALARMS / 2 / len(shares)))).any())


def remixed_by_columns(baseline: Baseline, plain: Misfit, inputs: Array) -> Iterator[Weighting]:
    """The class mix from the columns' bins, by least squares that drop the worst few."""
    old, k = baseline.binned, len(baseline.shares)
    if np.count_nonzero(plain.columns[inputs]) < 2 or k * inputs.sum() > MOST_MIX_CELLS:
        return
    tables = [old.bins.shares(old.binned, old.weights * (baseline.y == c)) for c in range(k)]
    units, among = 1 / np.sqrt(old.shares + plain.new.shares + 1e-3), inputs.copy()
    by_class, wanted = np.array(tables) * units, plain.new.shares * units
    for _ in range(min(SUSPECTS, inputs.sum())):
        system = by_class[:, among].reshape(k, -1).T
        ratios = scipy.optimize.nnls(system, wanted[among].ravel(), maxiter=100 * k)[0]
        left = ((np.tensordot(ratios, by_class, 1) - wanted) ** 2).sum(1)
        among[np.argmax(among * left)] = False
    yield remixed(baseline, plain.new, np.maximum(ratios / (ratios @ baseline.shares + 1e-9), 1e-6))


def selections(
    baseline: Baseline, table: Array, plain: Misfit, inputs: Array
) -> Iterator[Weighting]:
    """By one of the most changed columns, by the scores, or by a few columns (raking: Deming and
    Stephan, 1940). Values that the reference lacks cannot have been selected from it."""
    old, now = baseline.binned, plain.new

    def raked(*by: int) -> Weighting:
        factors = np.ones(len(baseline.y))
        for j in (j for j in by if j < table.shape[1]):  # a slice may end inside a bin
            before = baseline.table[:, j]
            inside = (before >= table[:, j].min()) & (before <= table[:, j].max())
            factors *= inside if 0 < inside.mean() < 1 - CUT else 1
        for j in by * (RAKINGS if by[1:] else 1):
            shares = np.bincount(old.binned[j], old.weights * factors, old.bins.count)
            factors *= (now.shares[j] / (shares + 1e-12))[old.binned[j]]
        return Weighting("selection", *_reweighted(baseline, now, factors), by)

    def overlaps(each: Weighting) -> bool:
        by, n = list(each.by), old.effective_rows
        needed = max(LEAST_OVERLAP * n, min(LEAST_ROWS, n / 2))
        is_category = len(by) == 1 and len(old.bins.columns[by[0]].texts)
        unseen = (now.shares[by] * (old.shares[by] == 0)).sum(1).max()
        by_chance = 5 * (1 / n + 1 / now.effective_rows) + LEAST_CHANGE
        enough = each.misfit.old.effective_rows > (CATEGORY_ROWS if is_category else needed)
        return bool(enough and unseen <= by_chance)

    changes = plain.columns * inputs
    suspects = [int(j) for j in np.argsort(-changes)[:SUSPECTS] if changes[j]]
    scores = range(len(baseline.columns), len(inputs)) if inputs.any() else ()
    single = list(filter(overlaps, map(raked, [*suspects, *scores])))
    yield from single
    last = single[0] if single and single[0].by[0] in suspects else None
    while (
        last
        and len(last.by) < SUSPECTS
        and (left := last.misfit.columns * without(inputs, last.by)).any()
    ):
        last = next(filter(overlaps, [raked(*last.by, int(left.argmax()))]), None)
        yield from filter(None, [last])
