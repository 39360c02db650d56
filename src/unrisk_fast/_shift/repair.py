"""Beliefs for rows with broken columns: the model's, had it seen the true values.

    beliefs(row) = mean over draws x* of calibrator(f(x*) + carry * residual)    (M3)

Here x* is the row with its broken columns drawn from their channels, and f is the surrogate of the
model. The residual is outputs - f(row), less its mean over the rows. A draw that changes nothing
keeps the model's own outputs. The mean over the draws is not calibrated, because they follow the
other columns only roughly. So the channels are replayed on the reference, whose labels then
calibrate that mean once more.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.numerics import generator, spread_places, thinned
from .._data.rows import Rows
from .._data.scoring import Adjustment
from .additive import Additive
from .baseline import Baseline
from .channel import DEGREE, Channel
from .explain import Explanation
from .surrogate import Varying

DRAWS = 8  # The draws are evenly spaced quantiles, and a mean over many rows needs few of them.
FITTED_ROWS = 10_000
# The replay has as many rows as the window, within these limits, so that its noise is no greater.
REPLAYED_ROWS = (3000, 20_000)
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
    instrument: Additive | None = None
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
        n_replayed = min(int(np.clip(len(rows), *REPLAYED_ROWS)), len(baseline.rows))
        rows = rows.typical_rows(FITTED_ROWS)
        table = baseline.table_of(rows)
        some = thinned(len(table), CARRY_ROWS)
        misses = baseline.scoring.outputs(rows)[some] - baseline.surrogate(table[some])
        carry = min(1.0, baseline.surrogate.error / (misses.var(0).mean() + 1e-300))
        repair = cls(baseline, explanation.sources, carry, misses.mean(0))

        weights = baseline.weights * explanation.weighting.factors
        z = np.zeros((0, len(weights), DEGREE))
        if broken := [j for j in explanation.broken if j not in explanation.sources]:
            repair, weights, z = repair._with_channels(broken, table, explanation, recent)
        replayed = _drawn(weights, n_replayed)
        return repair._replayed(replayed, z[:, replayed])

    def _with_channels(
        self, broken: list[int], table: Array, explanation: Explanation, recent: Array | None
    ) -> "tuple[Repair, Array, Array]":
        """Also returns the weights and the z of the reference's rows."""
        baseline = self.baseline
        instrument = baseline.instrument(broken, explanation.unread)
        repair = replace(self, instrument=instrument.model)
        z_now = repair._z(table)

        # The true values are those of the reference and of the recent rows, with weights.
        pool = baseline.table.take(broken, 1)
        z = _by_column(instrument.z)
        weights = baseline.weights * explanation.weighting.factors
        weights = weights / weights.sum()
        if explanation.drift and recent is not None:
            pool = np.vstack([pool, recent[:, broken]])
            z = np.hstack([z, _by_column(instrument.model(recent))])
            of_recent = np.full(len(recent), RECENT_SHARE / len(recent))
            weights = np.append((1 - RECENT_SHARE) * weights, of_recent)
        if explanation.drift:
            for z_of_column, z_now_of_column in zip(z, z_now):
                weights = _raked(weights, z_of_column[:, 0], z_now_of_column[:, 0])
        drawn = _drawn(weights, min(len(baseline.rows), FITTED_ROWS))
        defaults = explanation.defaults
        channels = {
            j: Channel.fitted(pool[drawn, i], z[i, drawn], table[:, j], z_now[i], defaults.get(j))
            for i, j in enumerate(broken)
        }

        # The draws follow the order of some rows' residuals, so that broken columns stay related.
        residuals = instrument.residuals[:, ::DEGREE]
        examples = residuals[(spread_places(DRAWS) * len(residuals)).astype(np.intp)]
        ranks = examples.argsort(0).argsort(0)
        levels = (ranks[ranks[:, 0].argsort()].T + 0.5) / DRAWS
        n_labelled = len(baseline.rows)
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

        predict = Varying(baseline.surrogate, seen, self.columns)
        given, healthy = (table.take(self.columns, 1) for table in (seen, true))
        of_surrogate = predict(given)
        outputs = baseline.outputs[rows] + of_surrogate - predict(healthy)
        outputs += self.offset * (given != healthy).any(1, keepdims=True)
        beliefs = self._averaged(_Broken(seen, outputs, z, predict, of_surrogate))
        labelled = baseline.rows.without_features().take(rows).unweighted()
        labelled = baseline.scoring.with_outputs(labelled, outputs)
        recalibration = baseline.scoring.recalibrated_repair(
            beliefs, labelled.labels, labelled.mass
        )
        return replace(self, recalibration=recalibration), Replay(labelled, recalibration(beliefs))

    @property
    def columns(self) -> list[int]:
        return [*self.channels, *self.sources]

    @property
    def true_change(self) -> float:
        """The chance that some column is not broken, but has truly changed."""
        return max((channel.true_change for channel in self.channels.values()), default=0)

    def _z(self, seen: Array, codes: Array | None = None) -> Array:
        if self.instrument is None:
            return np.zeros((0, len(seen), DEGREE))
        if not self.sources:
            return _by_column(self.instrument(seen, codes))
        order = [self.sources.get(j, j) for j in range(seen.shape[1])]
        return _by_column(self.instrument(seen.take(order, 1)))

    def _broken(self, rows: Rows) -> "_Broken":
        """The repairs with other channels share the result."""

        def compute() -> _Broken:
            seen = self.baseline.table_of(rows)
            codes = self.baseline.terms_of.bins(seen)
            predict = Varying(self.baseline.surrogate, seen, self.columns, codes)
            of_surrogate = predict(seen.take(self.columns, 1))
            outputs = self.baseline.scoring.outputs(rows)
            return _Broken(seen, outputs, self._z(seen, codes), predict, of_surrogate)

        return rows.derived((self.baseline, self.instrument, *self.sources.items()), compute)

    def __call__(self, rows: Rows) -> Array:
        beliefs = self._averaged(self._broken(rows))
        return self.recalibration(beliefs) if self.recalibration else beliefs

    def _draws(self, broken: "_Broken", levels: Array) -> Array:
        """Returns the broken columns' true values, as (draws, rows, columns)."""
        seen = broken.table
        shape = levels.shape[1], len(seen)
        draws = [
            channel.draws(seen[:, j], broken.z[i], levels[i])
            for i, (j, channel) in enumerate(self.channels.items())
        ]
        draws += [np.broadcast_to(seen[:, source], shape) for source in self.sources.values()]
        return np.array(draws).transpose(1, 2, 0)

    def _carried(self, broken: "_Broken") -> Array:
        return self.carry * (broken.outputs - broken.of_surrogate - self.offset)

    def _with_values(self, table: Array, values: Array) -> Array:
        """Returns the table with those values in the broken columns, if a calibrator reads it."""
        if not self.baseline.scoring.needs_only_outputs:
            table = table.astype(np.result_type(table, values))
            table[:, self.columns] = values
        return table

    def _averaged(self, broken: "_Broken") -> Array:
        """Returns (M3). Draws often repeat the last one, so only the new ones are predicted."""
        draws = self._draws(broken, self.levels[:, :, None])
        table = self._with_values(broken.table, draws[len(draws) // 2])
        is_new = np.ones(draws.shape[:2], bool)
        is_new[1:] = (draws[1:] != draws[:-1]).any(2)
        is_kept = is_new.any(1)
        shares = np.diff(np.flatnonzero(np.append(is_kept, True))) / len(draws)
        draws = draws[is_kept]
        is_new = is_new[is_kept]

        is_repaired = (draws != broken.table.take(self.columns, 1)).any(2)
        which, rows = np.nonzero(is_new & is_repaired)
        outputs = np.repeat(np.ascontiguousarray(broken.outputs)[None], len(draws), axis=0)
        predicted = broken.predict(draws[which, rows], rows)
        outputs[which, rows] = predicted + self._carried(broken).take(rows, 0)
        for i in range(1, len(draws)):
            np.copyto(outputs[i], outputs[i - 1], where=~is_new[i, :, None])
        return self.baseline.scoring.mixed(self.baseline.calibrator, outputs, shares, table)

    def counterfactuals(self, rows: Rows) -> tuple[Array, Array, dict[int, Array]]:
        """Gives each row one draw of its true values. Returns the beliefs and the outputs that
        follow from those, and for each broken column the outputs if only that one were broken."""
        broken = self._broken(rows)
        carried = self._carried(broken)
        given = broken.table.take(self.columns, 1)
        # Each row takes one of the draws, at a random place inside it, so that the tails count too.
        n_draws = self.levels.shape[1]
        levels = self.levels[:, np.arange(len(rows)) % n_draws]
        levels = levels + generator(0).uniform(-0.5, 0.5, levels.shape) / n_draws
        (true,) = self._draws(broken, levels[:, None])

        def outputs_at(values: Array) -> Array:
            is_as_given = (values == given).all(1, keepdims=True)
            if is_as_given.all():
                return broken.outputs
            return np.where(is_as_given, broken.outputs, broken.predict(values) + carried)

        is_own = np.eye(len(self.columns), dtype=bool)
        with_one = {
            j: outputs_at(np.where(own, given, true)) for j, own in zip(self.columns, is_own)
        }
        healthy = outputs_at(true)
        beliefs = self.baseline.calibrator(healthy, self._with_values(broken.table, true))
        return beliefs, healthy, with_one

    def extremes(self) -> "list[Repair]":
        """Returns the repairs with the least and the most faithful of the likely channels."""
        ends = zip(*(channel.extremes() for channel in self.channels.values()))
        return [replace(self, channels=dict(zip(self.channels, channels))) for channels in ends]


class _Broken(NamedTuple):
    """Some rows as they were seen, with what does not depend on the draws."""

    table: Array
    outputs: Array
    z: Array
    predict: Varying
    of_surrogate: Array
    """The surrogate's outputs for the table as it is."""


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
