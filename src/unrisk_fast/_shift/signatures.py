"""Which columns show a fault's signature.

The world moves a column's level. It seldom gives it gaps, makes one value take over, throws it far
outside its range, or cuts its ties to the other columns. So each of those is tested against the
most that any earlier block showed, with a margin. The margins were chosen on the logs that
bench/logs.py tunes on.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from .._core.arrays import Array
from .._data.features import are_numbers, kind_edges
from .bins import MOST_VALUES, without
from .normal import Normal
from .profile import Profile, shares_of
from .relations import Relations

Signature: TypeAlias = Literal[
    "gaps", "foreign", "spike", "far", "order", "relations", "outside", "spread", "level", "swap"
]
# A great enough change in the world could give these too.
AMBIGUOUS = ("outside", "spread", "level")

NOISE = 4  # A share must exceed the usual one by so many standard errors.
LEAST_SHARE = 0.015  # Gaps, foreign values and a sentinel must take this share more of the rows.
# New texts in up to the first share of the rows are no fault, unless an old text has lost the
# second share of its rows.
NEWCOMERS = 0.08
VANISHED = 0.7
# One value's share must rise by this factor on the most that any value's ever did, or by this much.
SPIKE_FACTOR = 1.5
GREAT_SPIKE = 0.3
# A column is slow, as a month or a segment's own column is, if one value's share ever rose by this.
SLOW = 0.4
# A number is far if it lies a whole usual range beyond that range, or is so many times smaller
# than any positive number was. It takes this share of such rows.
FAR_FACTOR = 2.5
FAR_SHARE = 0.2
# This smaller share of far numbers is enough if they lie beyond even the reference's extremes.
UNSEEN_SHARE = 0.05
# A column that falls gradually also has many numbers just above the far ones: within this share of
# its usual range.
NEAR_BAND = 0.1
EDGE = 0.03  # A number is outside the reference if it lies this share of the range beyond it.
# A column has an order in time if neighbouring rows correlate by this much. It has lost it if it
# keeps under this share.
ORDERED = 0.4
KEPT_ORDER = 0.55
# A bad join would spoil that order. So columns that keep it must lose so many times as much of
# their relations, unless they keep under this share, which means that the relations are reversed.
SMOOTH_FACTOR = 1.5
REVERSED = -0.25
GREATEST_LOSS = 1.5  # A weak relation that the season reverses would otherwise count for too much.
RARE_KURTOSIS = 5  # Ranks have so high a fourth moment if about 85% of the rows share a value.
LONGEST_CALENDAR = 53  # A year has at most so many weeks.
# A column has moved alone if it accounts for this share of the whole move, and a sentinel stands
# alone if it accounts for this share of the far numbers.
ALONE = 0.8
NORMAL_SPREAD = 2.07  # A profile's spread is so many standard deviations of a normal column.
RIDGE = 0.02  # No column counts as better known from the others than to this share of its variance.


class Margins(NamedTuple):
    spike: float
    """The rise in one value's share, beyond `SPIKE_FACTOR`."""
    outside: float
    """The share of the rows outside all that the reference had."""
    spread: float
    """The factor by which the spread has left its usual range."""
    level: float
    """The move against the other columns, in standard deviations of what they leave unexplained."""
    allowance: float
    """How much a weak correlation may vary, beyond what the blocks show."""
    loss: float
    """The share of the relations that is lost, times that share in standard errors."""


MOVING = Margins(spike=0.2, outside=np.inf, spread=6, level=8, allowance=0.05, loss=5)
"""For a world in which other columns move too."""
UNKNOWN = MOVING._replace(spread=np.inf, level=np.inf, allowance=0.1, loss=7)
"""For such a world, before anything has shown how much it varies between windows."""
STILL = Margins(spike=0.04, outside=0.04, spread=1.4, level=2.5, allowance=0.01, loss=1)
"""For independent rows whose other columns are just as in the reference."""


class Signatures:
    """One window's profile beside what is normal."""

    def __init__(self, profile: Profile, normal: Normal, margins: Margins) -> None:
        self.profile = profile
        self.normal = normal
        self.margins = margins
        self.relations = Relations(profile, normal, margins.allowance)
        self.is_slow = normal.most.rise > SLOW
        if margins is UNKNOWN:
            self.is_slow |= self._may_be_a_calendar()

    def of(self, among: Array) -> dict[int, Signature]:
        """Returns the plainest signature of each of these columns that has one."""
        signatures: dict[int, Signature] = {}
        for signature, shows in self._of_values(among):
            for j in np.flatnonzero(shows & among).tolist():
                signatures.setdefault(j, signature)

        while loss := self.relations.worst(without(among & ~self.is_slow, signatures)):
            is_smooth = (self.profile.order[loss.columns] > ORDERED).all()
            margin = self.margins.loss * (
                SMOOTH_FACTOR if is_smooth and loss.kept > REVERSED else 1
            )
            if min(1 - loss.kept, GREATEST_LOSS) * loss.z < margin:
                break
            signatures |= dict.fromkeys(loss.columns, "relations")

        for signature, shows in self._of_moves():
            for j in np.flatnonzero(shows & among).tolist():
                signatures.setdefault(j, signature)
        for j in self._moved_alone(without(among & ~self.is_slow, signatures)):
            signatures[j] = "level"
        return signatures

    def defaults(self, broken: dict[int, Signature]) -> dict[int, float]:
        """Returns the gap or the value that has taken over, for the columns that have one."""
        gaps = {j: kind_edges()[1] for j, signature in broken.items() if signature == "gaps"}
        spiked = [j for j, signature in broken.items() if signature == "spike"]
        return gaps | {j: float(self.profile.spikes[0][j]) for j in spiked}

    def _of_values(self, among: Array) -> Iterator[tuple[Signature, Array]]:
        now = self.profile
        most = self.normal.most
        yield "gaps", self._exceeds(now.gaps, most.gaps)
        usual_foreign = np.fmax(most.foreign, now.vocabulary.unseen)
        # A slow column's next text, such as the name of a month, may well be new.
        may_be_new = self.is_slow & ~now.vocabulary.has_numbers
        has_foreign = self._exceeds(now.foreign, usual_foreign) & ~may_be_new
        for j in np.flatnonzero(has_foreign & ~now.vocabulary.has_numbers).tolist():
            has_foreign[j] = not self._has_newcomers(j)
        yield "foreign", has_foreign
        yield "spike", self._has_spike()
        yield "far", self._is_far()
        yield "order", self._has_lost_order(among)

    def _of_moves(self) -> Iterator[tuple[Signature, Array]]:
        now = self.profile
        vocabulary = now.vocabulary
        edge = EDGE * (vocabulary.highest - vocabulary.lowest).clip(0)
        low = np.fmin(vocabulary.lowest, self.normal.least.low) - edge
        high = np.fmax(vocabulary.highest, self.normal.most.high) + edge
        yield "outside", (now.share_outside(low, high) > self.margins.outside) & ~self.is_slow

        # A few values give a spread that jumps from one gap between them to the next.
        is_smooth = (vocabulary.n_values > MOST_VALUES) & (self.normal.least.spread > 0)
        has_shrunk = now.spread < self.normal.least.spread / self.margins.spread
        has_grown = now.spread / self.margins.spread > self.normal.most.spread
        yield "spread", is_smooth & (has_shrunk | has_grown) & ~self.is_slow

    def _exceeds(self, shares: Array, most: Array) -> Array:
        """A share that has been high may come back half as high again."""
        noise = np.sqrt((most * (1 - most) + 1 / self.profile.n_rows) / self.profile.n_rows)
        return shares > most + np.minimum(most, 1 - most) / 2 + LEAST_SHARE + NOISE * noise / 2

    def _has_newcomers(self, column: int) -> bool:
        """Returns whether a few new texts have joined the old ones, as a new supplier does. A
        recoding would have made as many rows of an old text vanish."""
        now = self.profile
        if now.foreign[column] > NEWCOMERS or now.n_numbers[column]:
            return False
        texts = np.unique(now.vocabulary.ordered[column])
        usual = now.vocabulary.shares(column, texts)
        losses = usual - shares_of(now.ordered[column], texts)
        has_vanished = (losses > VANISHED * usual) & (usual > LEAST_SHARE / 2)
        return bool(losses[has_vanished].sum() < now.foreign[column] / 2)

    def _has_spike(self) -> Array:
        values, rises = self.profile.spikes
        most = self.normal.most.rise
        limit = np.minimum(SPIKE_FACTOR * most + self.margins.spike, most + GREAT_SPIKE)
        # A sentinel is one value far from all others, and needs few rows to be plain.
        low, high = self._far_bounds()
        is_far = are_numbers(values) & ((values < low) | (values > high))
        is_alone = rises > ALONE * self.profile.share_outside(low, high)
        is_sentinel = is_far & is_alone & self._exceeds(rises, 0 * most)
        if self.margins is UNKNOWN:
            # A sparse column, such as the count of a word, may fall silent when the topic changes.
            usual = [self.profile.vocabulary.shares(j, value) for j, value in enumerate(values)]
            limit = np.where(np.array(usual) > SLOW, np.inf, limit)
        return ((rises > limit) | is_sentinel & self._is_new(values)) & ~self.is_slow

    def _is_new(self, values: Array) -> Array:
        vocabulary = self.profile.vocabulary
        return (values < vocabulary.lowest) | (values > vocabulary.highest)

    def _far_bounds(self) -> tuple[Array, Array]:
        low = self.normal.least.low
        high = self.normal.most.high
        # A column that is nearly always one value has its range from the reference's rare ones.
        vocabulary = self.profile.vocabulary
        width = np.where(high > low, high - low, vocabulary.highest - vocabulary.lowest)
        is_positive = (vocabulary.lowest > 0) & (vocabulary.n_values > MOST_VALUES) & (low > 0)
        far_below = np.where(is_positive, np.fmax(low / FAR_FACTOR, low - width), low - width)
        return far_below, high + width

    def _is_far(self) -> Array:
        low, high = self._far_bounds()
        vocabulary = self.profile.vocabulary
        # A calendar starts again at 1, and the reference may have had only its last few values.
        is_count = self.is_slow & ~vocabulary.has_fractions
        low = np.where(is_count, np.fmin(low, 0), low)
        high = np.where(is_count, np.fmax(high, LONGEST_CALENDAR), high)
        far = self.profile.share_outside(low, high)
        # A positive column may slide towards 0, as a temperature does. Another unit jumps there.
        least = self.normal.least.low
        near = low + NEAR_BAND * (self.normal.most.high - least)
        near = np.where(low > 0, np.fmax(least, near), near)
        no_top = np.full_like(low, np.inf)
        far_below = self.profile.share_outside(low, no_top)
        just_above = self.profile.share_outside(near, no_top) - far_below
        top = vocabulary.highest + (vocabulary.highest - vocabulary.lowest)
        slides = 2 * just_above > far_below
        unseen_low = np.where(slides, -np.inf, np.fmin(low, vocabulary.lowest))
        unseen = self.profile.share_outside(unseen_low, np.fmax(high, top))
        return (far - np.where(slides, far_below, 0) > FAR_SHARE) | (unseen > UNSEEN_SHARE)

    def _has_lost_order(self, among: Array) -> Array:
        """Rows that were sorted anew lose every column's order, so some column must keep its."""
        usual = self.normal.least_lately.order
        is_ordered = among & (usual > ORDERED)
        has_lost = is_ordered & (self.profile.order < KEPT_ORDER * usual)
        has_kept = is_ordered & (self.profile.order >= KEPT_ORDER * usual)
        # The order of a rare value's few rows is mostly chance.
        kurtosis = (self.profile.terms[:, 0] ** 4).mean(1)
        return has_lost & (kurtosis < RARE_KURTOSIS) & has_kept.any()

    def _may_be_a_calendar(self) -> Array:
        """Marks the columns that have few values, and now keep one of them for long runs."""
        now = self.profile
        repeats = (now.columns[:, 1:] == now.columns[:, :-1]).mean(1)
        n_values = np.count_nonzero(np.diff(now.ordered), axis=1)
        is_coarse = now.vocabulary.n_values <= LONGEST_CALENDAR
        return is_coarse & (n_values < now.vocabulary.n_values) & (repeats > 0.9)

    def _moved_alone(self, among: Array) -> list[int]:
        """Returns a column that has moved far from where the others put it, if there is one.

        With the moves d and the inverse P of the columns' correlations, that distance is
        (P d)[j] / sqrt(P[j, j]). It must account for nearly all of the whole move, d' P d.
        """
        normal = self.normal
        among = among & (normal.least.spread > 0) & ~np.isnan(self.profile.centre)
        if among.sum() < 2 or self.margins.level == np.inf:
            return []
        spreads = (normal.least.spread + normal.most.spread)[among] / 2 / NORMAL_SPREAD
        moves = (self.profile.centre - normal.last.centre)[among] / spreads
        ranks = np.flatnonzero(among) * self.profile.terms.shape[1]
        variances, axes = np.linalg.eigh(self.relations.means[np.ix_(ranks, ranks)])
        inverse = (axes / (variances.clip(0) + RIDGE)) @ axes.T
        distances = np.abs(inverse @ moves) / np.sqrt(np.diag(inverse))
        worst = int(distances.argmax())
        is_alone = distances[worst] ** 2 > ALONE * (moves @ inverse @ moves)
        is_far = distances[worst] > self.margins.level
        return [int(np.flatnonzero(among)[worst])] if is_alone and is_far else []
