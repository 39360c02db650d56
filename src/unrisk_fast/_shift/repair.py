"""Beliefs for rows with broken columns: the model's, had it seen the true values.

    beliefs(row) = mean over draws x* of calibrator(f(x*) + carry (outputs - f(row)))    (M7)

Here x* is the row with its broken columns drawn from their channels, and f is the surrogate of the
model. A draw that changes nothing keeps the model's own outputs. That mean is not calibrated,
because the draws follow the other columns only roughly. So the channels are replayed on the
reference, whose labels then calibrate the mean once more.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.numerics import generator, spread_places, thinned
from .._data.rows import Rows
from .._data.scoring import Adjustment
from .baseline import Baseline
from .channel import DEGREE, Channel
from .explain import Explanation
from .ridge import Ridge

DRAWS = 8  # The draws are evenly spaced quantiles, and a mean over many rows needs few of them.
FITTED_ROWS = 5000
REPLAYED_ROWS = 5000
CARRY_ROWS = 1000
# After drift, the latest healthy window has this share in the true values that a channel assumes.
RECENT_SHARE = 0.7
# Those are then raked to the rows' own z in so many groups, by factors of at most this size.
RAKED_GROUPS = 5
MOST_FACTOR = 5


class Replay(NamedTuple):
    """Labelled rows with the outputs that the fault would have given them, and their beliefs."""

    rows: Rows
    beliefs: Array


@dataclass(frozen=True, eq=False)
class Repair:
    baseline: Baseline
    sources: dict[int, int]
    """For each swapped column: the one that now holds its values."""
    carry: float
    """The share of what the surrogate misses on these rows that owes nothing to the fault."""
    offset: Array
    """Its mean miss, which comes of broken values that it has never seen."""
    instrument: Ridge | None = None
    """Gives z: the polynomials of each broken column's rank, from the other columns."""
    channels: dict[int, Channel] = field(default_factory=dict)
    levels: Array = field(default_factory=lambda: np.zeros((0, 1)))
    """(channels, draws): the quantile that each draw takes of each broken column."""
    recalibration: Adjustment | None = None

    @classmethod
    def fitted(
        cls, baseline: Baseline, rows: Rows, explanation: Explanation, recent: Array | None
    ) -> "tuple[Repair, Replay]":
        """``recent`` is the table of the latest healthy window, if there was one."""
        rows = rows.typical_rows(FITTED_ROWS)
        table = baseline.table_of(rows)
        some = thinned(len(table), CARRY_ROWS)
        misses = baseline.scoring.outputs(rows)[some] - baseline.surrogate(table[some])
        carry = min(1.0, baseline.surrogate.error / (misses.var(0).mean() + 1e-300))
        repair = cls(baseline, explanation.sources, carry, misses.mean(0))

        weights = explanation.weighting.factors[baseline.typical]
        z = np.zeros((0, len(weights), DEGREE))
        if broken := [j for j in explanation.broken if j not in explanation.sources]:
            repair, weights, z = repair._with_channels(broken, table, explanation, recent)
        replayed = _drawn(weights, min(len(weights), REPLAYED_ROWS))
        return repair._replayed(baseline.typical[replayed], z[:, replayed])

    def _with_channels(
        self, broken: list[int], table: Array, explanation: Explanation, recent: Array | None
    ) -> "tuple[Repair, Array, Array]":
        """Also returns the weights and the z of the reference's typical rows."""
        baseline = self.baseline
        instrument, targets = baseline.instrument(broken, explanation.unread)
        repair = replace(self, instrument=instrument)
        z_now = repair._z(table)

        # The true values are those of the reference and of the recent rows, with weights.
        pool = baseline.table[baseline.typical]
        z = _by_column(instrument.left_out)
        weights = explanation.weighting.factors[baseline.typical]
        weights = weights / weights.sum()
        if explanation.drift and recent is not None:
            pool = np.vstack([pool, recent])
            z = np.hstack([z, _by_column(baseline.terms_of.predicted(instrument, recent))])
            of_recent = np.full(len(recent), RECENT_SHARE / len(recent))
            weights = np.append((1 - RECENT_SHARE) * weights, of_recent)
        if explanation.drift:
            for z_of_column, z_now_of_column in zip(z, z_now):
                weights = _raked(weights, z_of_column[:, 0], z_now_of_column[:, 0])
        drawn = _drawn(weights, min(len(baseline.typical), 2 * FITTED_ROWS))
        channels = {
            j: Channel.fitted(pool[drawn, j], z[i, drawn], table[:, j], z_now[i])
            for i, j in enumerate(broken)
        }

        # The draws follow the order of some rows' residuals, so that broken columns stay related.
        residuals = (targets - instrument.left_out)[:, ::DEGREE]
        examples = residuals[(spread_places(DRAWS) * len(targets)).astype(np.intp)]
        ranks = examples.argsort(0).argsort(0)
        levels = (ranks[ranks[:, 0].argsort()].T + 0.5) / DRAWS
        n_labelled = len(baseline.typical)
        repair = replace(repair, channels=channels, levels=levels)
        return repair, weights[:n_labelled], z[:, :n_labelled]

    def _replayed(self, rows: Array, z: Array) -> "tuple[Repair, Replay]":
        """Breaks those reference rows as the new ones are broken, and calibrates their repair."""
        baseline = self.baseline
        rng = generator(0)
        true = baseline.table[rows]
        seen = true.astype(np.result_type(true, *(x.seen_values for x in self.channels.values())))
        for j, channel in self.channels.items():
            seen[:, j] = channel.replayed(true[:, j], rng.random(len(true)))
        seen[:, list(self.sources.values())] = true[:, list(self.sources)]
        predict = baseline.surrogate.varying(true, self.columns)
        everyone = np.arange(len(true))
        outputs = baseline.outputs[rows] + predict(everyone, seen) - predict(everyone, true)
        outputs += self.offset * (seen != true).any(1, keepdims=True)
        beliefs = self._averaged(seen, outputs, z)
        labelled = baseline.rows.without_features().take(rows).unweighted()
        labelled = baseline.scoring.with_outputs(labelled, outputs)
        recalibration = baseline.scoring.recalibrated(beliefs, labelled.labels, labelled.mass)
        return replace(self, recalibration=recalibration), Replay(labelled, recalibration(beliefs))

    @property
    def columns(self) -> list[int]:
        return [*self.channels, *self.sources]

    @property
    def true_change(self) -> float:
        """The chance that some column is not broken, but has truly changed."""
        return max((channel.true_change for channel in self.channels.values()), default=0)

    def _unswapped(self, table: Array) -> Array:
        table = table.copy()
        table[:, list(self.sources)] = table[:, list(self.sources.values())]
        return table

    def _z(self, seen: Array) -> Array:
        if self.instrument is None:
            return np.zeros((0, len(seen), DEGREE))
        table = self._unswapped(seen) if self.sources else seen
        return _by_column(self.baseline.terms_of.predicted(self.instrument, table))

    def __call__(self, rows: Rows) -> Array:
        seen = self.baseline.table_of(rows)
        beliefs = self._averaged(seen, self.baseline.scoring.outputs(rows), self._z(seen))
        return self.recalibration(beliefs) if self.recalibration else beliefs

    def _tables(self, seen: Array, z: Array, levels: Array) -> Iterator[Array]:
        """Yields one table for each draw. It is the same array each time."""
        draws = {
            j: channel.draws(seen[:, j], z[i], levels[i])
            for i, (j, channel) in enumerate(self.channels.items())
        }
        table = self._unswapped(seen).astype(np.result_type(seen, *draws.values()), copy=False)
        for draw in range(levels.shape[1]):
            for j, values in draws.items():
                table[:, j] = values[draw]
            yield table

    def _averaged(self, seen: Array, outputs: Array, z: Array) -> Array:
        """Returns (M7). A row is predicted again only where its draw differs from the last one."""
        calibrator = self.baseline.calibrator
        predict = self.baseline.surrogate.varying(seen, self.columns)
        carried = self.carry * (outputs - predict(np.arange(len(seen)), seen) - self.offset)
        as_given = calibrator(outputs, seen)
        given = previous = seen[:, self.columns]
        beliefs = as_given.copy()
        total = np.zeros_like(as_given)
        for table in self._tables(seen, z, self.levels):
            drawn = table[:, self.columns]
            is_as_given = (drawn == given).all(1)
            rows = np.flatnonzero(~is_as_given & (drawn != previous).any(1))
            if len(rows):
                changed = table[rows]
                beliefs[rows] = calibrator(predict(rows, changed) + carried[rows], changed)
            beliefs[is_as_given] = as_given[is_as_given]
            total += beliefs
            previous = drawn
        return total / self.levels.shape[1]

    def counterfactuals(self, rows: Rows) -> tuple[Array, Array, dict[int, Array]]:
        """Gives each row one draw of its true values. Returns the beliefs and the outputs that
        follow from those, and for each broken column the outputs if only that one were broken."""
        baseline = self.baseline
        seen = baseline.table_of(rows)
        outputs = baseline.scoring.outputs(rows)
        # Each row takes one of the draws, at a random place inside it, so that the tails count too.
        n_draws = self.levels.shape[1]
        levels = self.levels[:, np.arange(len(seen)) % n_draws]
        levels = levels + generator(0).uniform(-0.5, 0.5, levels.shape) / n_draws
        (true,) = self._tables(seen, self._z(seen), levels[:, None])

        everyone = np.arange(len(seen))
        predict = baseline.surrogate.varying(seen, self.columns)
        carried = self.carry * (outputs - predict(everyone, seen) - self.offset)
        is_intact = (true == seen).all(1, keepdims=True)
        healthy = np.where(is_intact, outputs, predict(everyone, true) + carried)
        with_one = {}
        for j in self.columns:
            table = true.copy()
            table[:, j] = seen[:, j]
            is_as_seen = (table == seen).all(1, keepdims=True)
            with_one[j] = np.where(is_as_seen, outputs, predict(everyone, table) + carried)
        return baseline.calibrator(healthy, true), healthy, with_one

    def extremes(self) -> "list[Repair]":
        """Returns the repairs with the least and the most faithful of the likely channels."""
        ends = zip(*(channel.extremes() for channel in self.channels.values()))
        return [replace(self, channels=dict(zip(self.channels, channels))) for channels in ends]


def _by_column(z: Array) -> Array:
    """Returns (broken columns, rows, DEGREE)."""
    return z.reshape(len(z), -1, DEGREE).swapaxes(0, 1)


def _drawn(weights: Array, count: int) -> Array:
    """Returns rows in proportion to their weights, so that they need no weights."""
    ends = weights.cumsum()
    return np.searchsorted(ends, spread_places(count) * ends[-1], "right").clip(max=len(ends) - 1)


def _raked(weights: Array, z: Array, z_now: Array) -> Array:
    """Returns weights under which z is distributed more as it is now. The other columns so tell
    which of the true values are in season."""
    edges = np.quantile(z_now, np.arange(1, RAKED_GROUPS) / RAKED_GROUPS)
    groups = np.searchsorted(edges, z)
    shares = np.bincount(groups, weights, RAKED_GROUPS) / weights.sum()
    wanted = np.bincount(np.searchsorted(edges, z_now), minlength=RAKED_GROUPS) / len(z_now)
    return weights * (wanted / (shares + 1e-9)).clip(1 / MOST_FACTOR, MOST_FACTOR)[groups]
