"""A broken column as a noisy channel from its true value, identified by the other columns.

The other columns give a second view of the true value: z, their regression's prediction of it.
Let J[b, s] be the share of rows whose true bin is b and whose seen bin is s. Then

    mean(z 1[seen = s]) = sum_b J[b, s] E[z | b]    (M2)

where the reference gives E[z | b]. The margins of J are known, and J is taken from a family that
holds the usual faults. In each member, some rows are intact. On the rest, the seen value follows
the true one by a Gaussian copula, whose correlation is 1 for another unit, 0 for a bad join or a
default, and between those for noise. One more member recodes the values. Where a gap or a default
has taken over some rows, two members leave all the other rows intact, however their values have
drifted. Each member is weighed by how well it meets the equation.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import scipy

from .._core.arrays import Array
from .._core.numerics import inverse_root, softmax
from .._data.features import are_gaps, are_numbers, are_texts, in_one_order
from ..kernels._api import match
from ..kernels._tables import bin_cells, posterior_bins
from .bins import commonest_texts, cut_points, just_above

# Bins start at these quantiles of the true values and of the seen. A rare class or a large error
# lives in the tails, so those have narrow bins.
EVEN_LEVELS = np.arange(32) / 32
LEVELS = np.sort(np.append(EVEN_LEVELS, [0.003, 0.012, 0.988, 0.997]))
GROUPS = 10  # The equation pools the seen bins into so many groups, because each needs many rows.
INTACT_SHARES = np.linspace(0, 1, 11)
CORRELATIONS = np.array([-1, -0.7, 0, 0.3, 0.45, 0.6, 0.7, 0.8, 0.88, 0.95, 1])
# Beforehand, a member is so many times as likely if its intact share is 0 or 1, and again if its
# correlation is 0 or 1.
PLAIN_ODDS = 8
UNIT_ODDS = 300  # A change of unit is so many times likelier again if the values kept their shape.
RECODED_CHANCE = 0.03
# A column with gaps or a default seldom has a second fault. So each member that touches only those
# rows is so many times as likely as all the others together.
ONLY_DEFAULT_ODDS = 10
# z predicts polynomials of a column's rank up to this degree. Rank alone misses unordered codes.
DEGREE = 3
TAIL = 0.03  # This share of the members' chances, at either end, is left out of the likely ones.
NO_VALUE = 0.02  # If this share more of the rows have a gap or a new text, the change is a fault.
GRID = 48  # A copula is tabulated on so many ranges of each rank.
SAME_SHAPE = 0.995  # Two sets of quantiles that correlate so well lie on a line.


@cache
def _copula(correlation: float) -> Array:
    """Returns the chance of each cell of an even grid over two normal variables' ranks. The
    conditional distribution is averaged over four points inside each cell."""
    normals = scipy.special.ndtri((np.arange(4 * GRID) + 0.5) / (4 * GRID))
    edges = scipy.special.ndtri(np.arange(GRID + 1) / GRID) - correlation * normals[:, None]
    given = np.diff(scipy.special.ndtr(edges / np.sqrt(1 - correlation**2)))
    return given.reshape(GRID, 4, GRID).mean(1) / GRID


def _overlaps(ends: Array, others: Array) -> Array:
    """Returns the length that each interval between ``ends`` shares with each of the others'."""
    return np.diff(np.diff(np.minimum.outer(ends, others), axis=0), axis=1).clip(0)


def copula_tables(left: Array, right: Array, correlations: Array) -> Array:
    """Returns, for each correlation, the joint table of a Gaussian copula with those margins, which
    have the same sum."""
    total = left.sum()
    if total < 1e-12:
        return np.zeros((len(correlations), len(left), len(right)))
    left_ends, right_ends = (np.append(0, x.cumsum() / x.sum()) for x in (left, right))
    grid = np.arange(GRID + 1) / GRID
    to_left = total * GRID * _overlaps(left_ends, grid)
    to_right = GRID * _overlaps(grid, right_ends)

    def table(correlation: float) -> Array:
        if correlation == 1:
            return total * _overlaps(left_ends, right_ends)
        if correlation == -1:
            return total * _overlaps(left_ends, 1 - right_ends[::-1])[:, ::-1]
        return to_left @ _copula(correlation) @ to_right

    return np.array([table(correlation) for correlation in correlations])


class _Side:
    """The reference or the new rows: each bin's share, and its mean z less the overall mean."""

    def __init__(self, bins: Array, z: Array, n_bins: int) -> None:
        self.bins = bins
        self.n_rows = len(z)
        self.level = z.mean(0)
        self.variance = z.var(0)
        self.shares = np.bincount(bins, minlength=n_bins) / len(z)
        self.centres = _bin_means(bins, z - self.level, n_bins)
        self.residuals = z - self.level - self.centres[bins]


@dataclass(frozen=True)
class Channel:
    texts: Array
    edges: Array
    true_values: Array
    """A typical true value for each bin."""
    seen_values: Array
    centres: Array
    """(bins, DEGREE): E[z | b], in units of z's spread within a bin."""
    whitener: Array
    joint: Array
    """(true bin, seen bin): J, averaged over the members by their chances."""
    ends: Array
    """The J of the likely members in which the seen value says the least and the most."""
    true_change: float
    """The chance that nothing is broken, and that the true values themselves have changed."""

    @classmethod
    def fitted(
        cls, true: Array, z: Array, seen: Array, z_now: Array, default: float | None = None
    ) -> "Channel":
        """Takes the reference's values and their z, and then the new rows' values and their z. The
        ``default`` is a gap or a value that has taken over some rows."""
        texts = commonest_texts(true)
        new_texts = commonest_texts(seen)
        texts = np.append(texts, new_texts[~np.isin(new_texts, texts)])
        true_order = in_one_order(true, texts)
        seen_order = in_one_order(seen, texts)
        cuts = [cut_points(np.sort(order), LEVELS) for order in (true_order, seen_order)]
        if default is not None:
            place = seen_order[seen == default][:1]
            cuts += [place, just_above(place[~are_gaps(place)])]
        edges = np.unique(np.concatenate(cuts))
        n_bins = len(edges) + 1
        true_bins = np.searchsorted(edges, true_order, "right")
        seen_bins = np.searchsorted(edges, seen_order, "right")

        within_bins = np.cov((z - _bin_means(true_bins, z, n_bins)[true_bins]).T)
        whitener = inverse_root(within_bins + 1e-3 * np.eye(DEGREE))
        before = _Side(true_bins, z @ whitener, n_bins)
        now = _Side(seen_bins, z_now @ whitener, n_bins)
        members, priors = _family(before, now, _is_another_unit(true, seen))
        if default is not None and len(place):
            only = _only_the_default(before, now, int(np.searchsorted(edges, place[0], "right")))
            members = np.concatenate([members, only])
            priors = np.append(priors, np.full(len(only), ONLY_DEFAULT_ODDS * priors.sum()))
        misfits, true_change = _misfits(members, before, now)
        more_gaps = np.mean(are_gaps(seen)) - np.mean(are_gaps(true))
        if more_gaps + np.mean(are_texts(seen) & ~np.isin(seen, true)) >= NO_VALUE:
            true_change = 0.0

        chances = softmax(np.log(priors) - misfits / 2)
        true_ranks, seen_ranks = (x.shares.cumsum() - x.shares / 2 - 0.5 for x in (before, now))
        faithfulness = members @ seen_ranks @ true_ranks
        ends = np.searchsorted(chances[np.argsort(faithfulness)].cumsum(), [TAIL, 1 - TAIL])
        return cls(
            texts,
            edges,
            true_values=_middles(true, true_order, before.shares),
            seen_values=_middles(seen, seen_order, now.shares),
            centres=before.centres + before.level,
            whitener=whitener,
            joint=np.tensordot(chances, members, 1),
            ends=members[np.argsort(faithfulness)[ends]],
            true_change=true_change,
        )

    def extremes(self) -> "list[Channel]":
        return [replace(self, joint=joint) for joint in self.ends]

    def draws(self, seen: Array, z: Array, levels: Array) -> Array:
        """Returns those quantiles of each row's true value, as (levels, rows). The ``levels``
        are a column, or one for each row. The posterior is p(b | s, z) ~ J[b, s] p(z | b), where z
        follows Student's t about its mean in a bin."""
        seen_bins = self._bins(seen)
        # Later rows may fall in a bin that was never seen, which then says nothing.
        joint = self.joint + 1e-9 * self.joint.sum(1, keepdims=True)
        bins = posterior_bins(z @ self.whitener, seen_bins, self.centres.T, joint.T, levels)
        return np.where(bins == seen_bins, seen, self.true_values.take(bins))

    def replayed(self, true: Array, levels: Array) -> Array:
        """Returns what the channel makes of true values, each at its own quantile."""
        true_bins = self._bins(true)
        no_z = np.zeros((len(true), DEGREE))
        # A true value from a bin that the new rows lack stays as it is.
        joint = self.joint + 1e-9 * np.eye(len(self.joint))
        bins = posterior_bins(no_z, true_bins, 0 * self.centres.T, joint, levels[None])[0]
        return np.where(bins == true_bins, true, self.seen_values[bins])

    def _bins(self, values: Array) -> Array:
        labels = np.arange(len(self.edges) + 1, dtype=np.uint8)
        return bin_cells(in_one_order(values, self.texts)[:, None], self.edges[None], labels[None])[
            0
        ]


def _misfits(members: Array, before: _Side, now: _Side) -> tuple[Array, float]:
    """Returns each member's chi-square in (M2), and the chance of a true change instead."""
    seen = now.shares[:, None]
    scale = 1 / before.n_rows + 1 / now.n_rows
    ranks = now.shares.cumsum() - now.shares / 2
    groups = np.eye(GROUPS)[(GROUPS * ranks).astype(np.intp).clip(0, GROUPS - 1)]
    squares = [np.bincount(now.bins, x**2 + 1e-2, len(groups)) for x in now.residuals.T]
    noise = (groups.T @ np.transpose(squares) + 1) / now.n_rows * scale
    expected = members.transpose(0, 2, 1) @ before.centres
    # A member whose true values have drifted moves the mean of z too.
    expected -= seen * expected.sum(1, keepdims=True)
    gaps = groups.T @ (expected - seen * now.centres)
    misfits = (gaps**2 / noise).sum((1, 2))

    # After a true change, a seen value says of z what it always did.
    moved = now.level - before.level
    unbroken_gaps = groups.T @ (seen * (_usual_centres(before) - now.centres - moved))
    if_unbroken = (unbroken_gaps**2 / noise).sum()
    # A fault leaves the other columns, and so z, as they were. Akaike's price for the two numbers
    # that pick a member is 4.
    if_broken = misfits.min() + 4 + (moved**2 / (before.variance * scale + 1e-12)).sum()
    # With a sharp z no member is quite right, and the nearest must not then seem certain.
    n_equations = np.count_nonzero(groups.T @ now.shares) * DEGREE
    dispersion = max(1, min(if_unbroken, misfits.min()) / n_equations)
    true_change = scipy.special.expit((if_broken - if_unbroken) / dispersion / 2)
    return misfits / dispersion, float(true_change)


def _usual_centres(before: _Side) -> Array:
    """Returns E[z | b] shrunk by its noise, and continued level past the reference's ends."""
    filled = np.flatnonzero(before.shares >= min(before.shares.max(), 3 / before.n_rows))
    bins = np.arange(len(before.shares))
    centres = np.transpose([np.interp(bins, filled, means[filled]) for means in before.centres.T])
    signal = before.n_rows * before.shares @ before.centres**2
    return centres * (1 - 2 * len(filled) / (signal + 1e-12)).clip(0)


def _is_another_unit(true: Array, seen: Array) -> bool:
    """Returns whether the quantiles lie on a line, and not on one that added noise could give."""
    numbers = [cells[are_numbers(cells)].astype(float) for cells in (true, seen)]
    if not all(map(len, numbers)):
        return False
    before, now = (np.quantile(values, EVEN_LEVELS[2:-1]) for values in numbers)
    if not (before.std() and now.std()) or np.corrcoef(before, now)[0, 1] < SAME_SHAPE:
        return False
    # Noise keeps the centre, and widens the spread by up to a few times.
    kept_centre = abs(now.mean() - before.mean()) < 0.3 * now.std()
    return not (kept_centre and 0.8 < now.std() / before.std() < 4)


def _middles(values: Array, order: Array, shares: Array) -> Array:
    """Returns the median value of each bin."""
    places = (len(order) * (shares.cumsum() - shares / 2)).astype(np.intp)
    return values[np.argsort(order)[places.clip(max=len(order) - 1)]]


def _bin_means(bins: Array, z: Array, n_bins: int) -> Array:
    """Each bin has one pseudo-row at the overall mean, so that an empty bin has a mean too."""
    sums = np.stack([np.bincount(bins, values, n_bins) for values in z.T], axis=1)
    return (sums + z.mean(0)) / (np.bincount(bins, minlength=n_bins) + 1)[:, None]


def _family(before: _Side, now: _Side, is_another_unit: bool) -> tuple[Array, Array]:
    """Returns each member's J, and its odds beforehand."""
    members = []
    priors = []
    for share in INTACT_SHARES:
        intact = share * np.minimum(before.shares, now.shares)
        rest = copula_tables(before.shares - intact, now.shares - intact, CORRELATIONS)
        members.append(rest + np.diag(intact))
        for correlation in CORRELATIONS:
            priors.append(float(PLAIN_ODDS ** (int(share in (0, 1)) + int(correlation in (0, 1)))))
    # A recoding spends one of the equation's degrees of freedom on each value that it matches.
    n_matched = min(int(np.count_nonzero(now.shares)), 2 * GROUPS)
    recoded_prior = RECODED_CHANCE * sum(priors) * np.exp(-n_matched)
    if is_another_unit:
        # This is the member with no intact rows and a correlation of 1.
        priors[len(CORRELATIONS) - 1] *= UNIT_ODDS
    return np.concatenate([*members, _recoding(before, now)[None]]), np.array(
        [*priors, recoded_prior]
    )


def _only_the_default(before: _Side, now: _Side, default: int) -> Array:
    """Returns two J in which only the bin ``default`` hides other values. In the first these are
    the values that have gone missing, as after clipping. In the second they are like the rest."""
    intact = now.shares.copy()
    intact[default] = min(intact[default], before.shares[default])
    hidden = now.shares[default] - intact[default]
    missing = (before.shares - intact).clip(0)
    like_the_rest = intact + hidden * before.shares
    members = np.array([np.diag(intact)] * 2)
    for member, shares in zip(members, (missing, like_the_rest)):
        member[:, default] += hidden * shares / (shares.sum() + 1e-300)
    return members


def _recoding(before: _Side, now: _Side) -> Array:
    """Returns the J that matches true bins to seen bins by their mean z and their shares."""
    true = np.flatnonzero(before.shares)
    seen = np.flatnonzero(now.shares)
    costs = ((before.centres[true, None] - now.centres[seen]) ** 2).sum(2) * now.shares[seen]
    costs += 4 * (np.sqrt(before.shares[true, None]) - np.sqrt(now.shares[seen])) ** 2
    joint = np.outer(before.shares, now.shares) * 1e-3
    if len(true) <= len(seen):
        joint[true, seen[match(-costs)]] += before.shares[true]
    else:
        joint[true[match(-costs.T)], seen] += now.shares[seen]
    # Sinkhorn's scaling gives the table the right margins.
    for _ in range(50):
        joint *= now.shares / (joint.sum(0) + 1e-300)
        joint *= (before.shares / (joint.sum(1) + 1e-300))[:, None]
    return joint
