"""A broken column as a noisy channel from its true value, identified by the other columns.

The others give a second view of the true value: z, their regression's prediction of it. With
J[b, s] the share of rows whose true bin is b and whose seen bin is s,

    mean(z 1[seen = s]) = sum_b J[b, s] E[z | b]    (M6)

where the reference gives E[z | b]. J's margins are known, and it is taken from a family that holds
the usual faults. Some rows are intact. On the rest, the seen value follows the true one by a
Gaussian copula: at 1 for another unit, at 0 for a bad join or a default, between them for noise.
Or the values were recoded. Each member is weighed by how well it meets that equation.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from .._core.arrays import Array
from .._core.numerics import inverse_root, softmax
from .._data.features import are_gaps, are_numbers, are_texts, in_one_order
from ..kernels._api import match
from .bins import MOST_LEVELS, commonest, cut_points

LEVELS = np.arange(32) / 32  # of each side's rows, where bins start
GROUPS = 10  # of seen bins, for the equation: each needs many rows
INTACT = np.linspace(0, 1, 11)  # shares of the rows that could be intact
COPULAS = np.array([-1, -0.7, 0, 0.3, 0.45, 0.6, 0.7, 0.8, 0.88, 0.95, 1])
PLAIN = 8  # times as likely beforehand, for each of the two, are none or all and 0 or 1
SAME_SHAPE = 300  # and so many times more is a change of unit, if the values have kept their shape
RECODED = 0.03  # the chance of that beforehand
DEGREE = 3  # of the polynomials of a column's rank that z predicts; one would miss unordered codes
TAIL = 0.03  # of the chances, at either end, is left out of the likely members
NO_VALUE = 0.02  # of the rows: so many more gaps, or so much new text, is no true change
TAILS = 6  # degrees of freedom of z about its mean in a bin


def copula_plan(left: Array, right: Array, correlation: float) -> Array:
    """(left, right): a joint table with those margins, which have one sum."""
    if (total := left.sum()) < 1e-12 or not correlation:
        return np.outer(left, right) / max(total, 1e-12)
    if correlation < 0:
        return copula_plan(left, right[::-1], -correlation)[:, ::-1]
    ends = np.append(0, right.cumsum() / right.sum()).clip(0, 1)
    if correlation == 1:
        own = np.append(0, left.cumsum() / total)
        return total * np.diff(np.diff(np.minimum.outer(own, ends), axis=0), axis=1).clip(0)
    inside = (np.arange(4) + 0.5) / 4
    normals = scipy.special.ndtri(
        ((left.cumsum() - inside[:, None] * left) / total).clip(1e-9, 1 - 1e-9)
    )
    edges = scipy.special.ndtri(ends) - correlation * normals[:, :, None]
    return left[:, None] * np.diff(scipy.special.ndtr(edges / np.sqrt(1 - correlation**2))).mean(0)


@dataclass(frozen=True)
class Channel:
    texts: Array
    edges: Array
    values: Array
    """(2, bins): a typical true value for each bin, and a typical seen one."""
    centres: Array
    """(bins, 3): E[z | b], in units of z's spread within a bin."""
    whitener: Array
    plans: Array
    """(members, true bin, seen bin)"""
    chances: Array
    """Of each member, given the rows."""
    world: float
    """The chance that nothing is broken, and the true values themselves have changed."""

    @classmethod
    def fitted(cls, true: Array, z: Array, seen: Array, z_now: Array) -> "Channel":
        """From the reference's values and z, and the new rows'."""
        texts, new = (commonest(x[are_texts(x)])[0][:MOST_LEVELS] for x in (true, seen))
        texts = np.append(texts, new[~np.isin(new, texts)])
        lines = [in_one_order(x, texts) for x in (true, seen)]
        edges = np.unique(np.concatenate([cut_points(np.sort(x), LEVELS) for x in lines]))
        (b, s), size = (np.searchsorted(edges, x, "right") for x in lines), len(edges) + 1
        whitener = inverse_root(np.cov((z - _means(b, z, size)[b]).T) + 1e-3 * np.eye(DEGREE))
        before, now = _Side(b, z @ whitener, size), _Side(s, z_now @ whitener, size)
        values = np.array(list(map(_middles, (true, seen), lines, (before.shares, now.shares))))
        plans, priors = _family(before.shares, now.shares, before.centres, now.centres)
        priors[len(COPULAS) - 1] *= SAME_SHAPE if _is_another_unit(true, seen) else 1
        misfits, world = _misfits(plans, before, now)
        more_gaps = np.mean(are_gaps(seen)) - np.mean(are_gaps(true))
        world *= more_gaps + np.mean(are_texts(seen) & ~np.isin(seen, true)) < NO_VALUE
        chances = softmax(np.log(priors) - misfits / 2)
        return cls(
            texts, edges, values, before.centres + before.level, whitener, plans, chances, world
        )

    @cached_property
    def plan(self) -> Array:
        return np.tensordot(self.chances, self.plans, 1)

    def extremes(self) -> "list[Channel]":
        """The likely members in which the seen value says the least and the most."""
        ranks = [x.cumsum() - x / 2 - 0.5 for x in (self.plan.sum(1), self.plan.sum(0))]
        order = np.argsort(self.plans @ ranks[1] @ ranks[0])
        ends = order[np.searchsorted(self.chances[order].cumsum(), [TAIL, 1 - TAIL])]
        return [replace(self, chances=np.eye(len(order))[each]) for each in ends]

    def draws(self, seen: Array, z: Array, levels: Array) -> Array:
        """(levels, rows): those quantiles of the true value, p(b | s, z) ~ J[b, s] p(z | b)."""
        s, z = self._bins(seen), z @ self.whitener
        distances = (z**2).sum(1)[:, None] - 2 * z @ self.centres.T + (self.centres**2).sum(1)
        plan = self.plan + 1e-9 * self.plan.sum(1, keepdims=True)  # for a bin that was never seen
        weights = (plan.T[s] * (1 + distances.clip(0) / TAILS) ** -((TAILS + DEGREE) / 2)).cumsum(1)
        bins = np.array([(weights < level * weights[:, -1:]).sum(1) for level in levels])
        return np.where(bins == s, seen, self.values[0, bins])

    def replayed(self, true: Array, levels: Array) -> Array:
        """What the channel makes of true values, each at its own quantile."""
        weights = self.plan[b := self._bins(true)].cumsum(1)
        bins = (weights < levels[:, None] * weights[:, -1:]).sum(1)
        return np.where(bins == b, true, self.values[1, bins])

    def _bins(self, values: Array) -> Array:
        return np.searchsorted(self.edges, in_one_order(values, self.texts), "right")


class _Side:
    """The reference or the new rows: each bin's share, and its mean z less the overall one."""

    def __init__(self, bins: Array, z: Array, size: int) -> None:
        self.bins, self.n_rows, self.level, self.spread = bins, len(z), z.mean(0), z.var(0)
        self.shares = np.bincount(bins, minlength=size) / len(z)
        self.centres = _means(bins, z - self.level, size)
        self.residuals = z - self.level - self.centres[bins]


def _misfits(plans: Array, before: _Side, now: _Side) -> tuple[Array, float]:
    """Each member's chi-square in the equation, and the chance of a true change instead."""
    q, scale, moved = now.shares, 1 / before.n_rows + 1 / now.n_rows, now.level - before.level
    groups = np.eye(GROUPS)[(GROUPS * (q.cumsum() - q / 2)).astype(np.intp).clip(0, GROUPS - 1)]
    noise = (groups[now.bins].T @ (now.residuals**2 + 1e-2) + 1) / now.n_rows * scale
    gaps = groups.T @ (plans.transpose(0, 2, 1) @ before.centres - q[:, None] * now.centres)
    misfits = (gaps**2 / noise).sum((1, 2))
    # In a true change, a seen value says of z what it always did, as far as that is more than
    # noise; and past the reference's ends, what it said at them.
    held = np.flatnonzero(before.shares >= min(before.shares.max(), 3 / before.n_rows))
    usual = np.transpose([np.interp(np.arange(len(q)), held, x[held]) for x in before.centres.T])
    signal = before.n_rows * before.shares @ before.centres**2
    usual *= (1 - 2 * len(held) / (signal + 1e-12)).clip(0)
    as_is = ((groups.T @ (q[:, None] * (usual - now.centres - moved))) ** 2 / noise).sum()
    # With a sharp z no member is quite right, and the nearest must not seem certain.
    excess = max(1, min(as_is, misfits.min()) / np.count_nonzero(groups.T @ q) / DEGREE)
    still = (moved**2 / (before.spread * scale + 1e-12)).sum()
    best = misfits.min() + 4  # Akaike's price for the two numbers that pick a member
    return misfits / excess, float(scipy.special.expit((best + still - as_is) / excess / 2))


def _is_another_unit(true: Array, seen: Array) -> bool:
    """Whether the quantiles lie on a line, and not on one that added noise could give."""
    numbers = [x[are_numbers(x)].astype(float) for x in (true, seen)]
    if not all(map(len, numbers)):
        return False
    before, now = (np.quantile(x, LEVELS[2:-1]) for x in numbers)
    if not (before.std() and now.std()) or np.corrcoef(before, now)[0, 1] < 0.995:
        return False
    noise_like = (
        abs(now.mean() - before.mean()) < 0.3 * now.std() and 0.8 < now.std() / before.std() < 4
    )
    return not noise_like


def _middles(values: Array, line: Array, shares: Array) -> Array:
    places = (len(line) * (shares.cumsum() - shares / 2)).astype(np.intp)
    return values[np.argsort(line)[places.clip(max=len(line) - 1)]]


def _means(bins: Array, z: Array, size: int) -> Array:
    sums = np.stack([np.bincount(bins, each, size) for each in z.T], axis=1)
    return (sums + z.mean(0)) / (np.bincount(bins, minlength=size) + 1)[:, None]


def _family(p: Array, q: Array, centres: Array, seen_centres: Array) -> tuple[Array, Array]:
    """Each member's J, and its chance beforehand."""
    plans, priors = [], []
    for share in INTACT:
        kept = share * np.minimum(p, q)
        plans += [np.diag(kept) + copula_plan(p - kept, q - kept, each) for each in COPULAS]
        priors += [PLAIN ** (int(share in (0, 1)) + int(each in (0, 1))) for each in COPULAS]
    before, now = np.flatnonzero(p), np.flatnonzero(q)
    costs = ((centres[before, None] - seen_centres[now]) ** 2).sum(2) * q[now]
    costs += 4 * (np.sqrt(p[before, None]) - np.sqrt(q[now])) ** 2
    recoded = np.outer(p, q) * 1e-3
    if len(before) <= len(now):
        recoded[before, now[match(-costs)]] += p[before]
    else:
        recoded[before[match(-costs.T)], now] += q[now]
    for _ in range(50):  # Sinkhorn's scaling, to the margins
        recoded *= q / (recoded.sum(0) + 1e-300)
        recoded *= (p / (recoded.sum(1) + 1e-300))[:, None]
    # The matching spends one of the equation's degrees of freedom on each value.
    prior = RECODED * sum(priors) * np.exp(-min(len(now), 2 * GROUPS))
    return np.array([*plans, recoded]), np.array([*priors, prior])
