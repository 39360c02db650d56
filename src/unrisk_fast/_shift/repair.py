"""The outcomes' chances for rows with broken columns: the model's, had it seen the true values.

    p(y | row) = mean over draws x* of calibrator(f(x*) + carry (outputs - f(row)))    (M7)

Here x* is the row with its broken columns drawn from their channels, and f is the surrogate of the
model. A draw that changes nothing keeps the model's own outputs. That mean is not calibrated,
because the draws follow the other columns only roughly. So the channels are replayed on the
reference, whose labels then calibrate the mean once more.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from .._core.arrays import Array
from .._core.numerics import generator, spread_places, thinned
from .._data.rows import Rows
from .._data.scoring import Calibrator
from .baseline import FITTING_ROWS, Baseline
from .bins import polynomials
from .channel import DEGREE, Channel
from .explain import Explanation
from .ridge import Ridge
from .surrogate import Surrogate

DRAWS = 12  # The draws are evenly spaced quantiles, and a mean over many rows needs few of them.
REPLAYED_ROWS = 5000


@dataclass(frozen=True)
class Repair:
    baseline: Baseline
    calibrator: Calibrator
    surrogate: Surrogate
    sources: dict[int, int]
    """For each swapped column: the one that now holds its values."""
    intact: Array
    """Which of the baseline's terms the instrument reads."""
    instrument: Ridge | None = None
    """Gives z: the polynomials of each broken column's rank, from the other columns."""
    channels: dict[int, Channel] = field(default_factory=dict)
    levels: Array = field(default_factory=lambda: np.zeros((0, 1)))
    """(channels, draws): the quantile that each draw takes of each broken column."""
    recalibrator: Calibrator | None = None
    ratios: Array | None = None
    """For a new mix: each stratum's share over the one that the calibrators assume."""

    @classmethod
    def fitted(
        cls, baseline: Baseline, rows: Rows, explanation: Explanation, calibrator: Calibrator
    ) -> "Repair":
        rows = rows.take(rows.typical(FITTING_ROWS))
        table = baseline.table_of(rows)
        outputs = baseline.scoring.outputs(rows)
        surrogate = Surrogate(baseline, table, outputs, list(explanation.broken))
        broken = [j for j in explanation.broken if j not in explanation.sources]
        intact = ~np.isin(baseline.terms_of.owners, [*broken, *explanation.left_out])
        repair = cls(baseline, calibrator, surrogate, explanation.sources, intact)
        if not broken:
            return repair
        return repair._with_channels(broken, table, explanation.weighting.factors)

    def _with_channels(self, broken: list[int], table: Array, factors: Array) -> "Repair":
        baseline = self.baseline
        tables = polynomials(baseline.binned.shares[broken], DEGREE)
        codes = baseline.binned.codes[broken][:, baseline.typical]
        targets = np.hstack([by_bin.T[bins] for by_bin, bins in zip(tables, codes)])
        instrument = Ridge.fitted(baseline.terms[:, self.intact], targets)
        repair = replace(self, instrument=instrument)

        # The reference's rows are drawn by their factors, so that they need no weights.
        ends = factors[baseline.typical].cumsum()
        drawn = np.searchsorted(ends, (np.arange(len(ends)) + 0.5) / len(ends) * ends[-1])
        true = baseline.table[baseline.typical[drawn]]
        z = _by_column(instrument.left_out[drawn])
        z_now = repair._z(table)
        channels = {
            j: Channel.fitted(true[:, j], z[i], table[:, j], z_now[i]) for i, j in enumerate(broken)
        }

        # The draws follow the order of some rows' residuals, so that broken columns stay related.
        residuals = (targets - instrument.left_out)[:, ::DEGREE]
        examples = residuals[(spread_places(DRAWS) * len(targets)).astype(np.intp)]
        ranks = examples.argsort(0).argsort(0)
        levels = (ranks[ranks[:, 0].argsort()].T + 0.5) / DRAWS
        repair = replace(repair, channels=channels, levels=levels)

        replayed = thinned(len(drawn), REPLAYED_ROWS)
        recalibrator = repair._replayed(baseline.typical[drawn[replayed]], z[:, replayed])
        return replace(repair, recalibrator=recalibrator)

    def _replayed(self, rows: Array, z: Array) -> Calibrator:
        """Breaks those reference rows as the new ones are broken, and calibrates their repair."""
        baseline = self.baseline
        rng = generator(0)
        true = baseline.table[rows]
        seen = true.astype(np.float64)
        for j, channel in self.channels.items():
            seen[:, j] = channel.replayed(true[:, j], rng.random(len(true)))
        seen[:, list(self.sources.values())] = true[:, list(self.sources)]
        outputs = baseline.outputs[rows] + self.surrogate(seen) - self.surrogate(true)
        repaired = baseline.scoring.as_outputs(self._averaged(seen, outputs, z))
        return baseline.scoring.calibrator(repaired, baseline.strata[rows], np.ones(len(rows)))

    def _unswapped(self, table: Array) -> Array:
        return table[:, [self.sources.get(j, j) for j in range(table.shape[1])]]

    def _z(self, seen: Array) -> Array:
        if self.instrument is None:
            return np.zeros((0, len(seen), DEGREE))
        terms = self.baseline.terms_of(self._unswapped(seen))
        return _by_column(self.instrument(terms[:, self.intact]))

    def __call__(self, rows: Rows) -> Array:
        """Returns the chances, as (rows, strata)."""
        scoring = self.baseline.scoring
        seen = self.baseline.table_of(rows)
        chances = self._averaged(seen, scoring.outputs(rows), self._z(seen))
        if self.recalibrator:
            chances = self.recalibrator(scoring.as_outputs(chances))
        if self.ratios is not None:
            chances = chances * self.ratios
            chances /= chances.sum(1, keepdims=True)
        return chances

    def _draws(self, seen: Array, z: Array) -> dict[int, Array]:
        return {
            j: channel.draws(seen[:, j], z[i], self.levels[i])
            for i, (j, channel) in enumerate(self.channels.items())
        }

    def _averaged(self, seen: Array, outputs: Array, z: Array) -> Array:
        """Returns (M7). A row is predicted again only where its draw differs from the last one."""
        carried = self.surrogate.carry * (outputs - self.surrogate(seen))
        as_given = self.calibrator(outputs)
        draws = self._draws(seen, z)
        n_draws = self.levels.shape[1]
        table = self._unswapped(seen)
        previous = seen
        chances = as_given.copy()
        total = np.zeros_like(as_given)
        for draw in range(n_draws):
            for j, values in draws.items():
                table[:, j] = values[draw]
            is_as_given = (table == seen).all(1)
            is_new = ~is_as_given & (table != previous).any(1)
            if is_new.any():
                chances[is_new] = self.calibrator(self.surrogate(table[is_new]) + carried[is_new])
            chances[is_as_given] = as_given[is_as_given]
            total += chances
            previous = table.copy()
        return total / n_draws

    def effects(self, rows: Rows) -> dict[int, tuple[float, float]]:
        """Returns, for each broken column, the share of the predictions that repairing it alone
        changes, and what the headline metric gains by that."""
        scoring = self.baseline.scoring
        seen = self.baseline.table_of(rows)
        outputs = scoring.outputs(rows)
        imitated = self.surrogate(seen)
        draws = self._draws(seen, self._z(seen))
        medians = {j: np.sort(values, 0)[len(values) // 2] for j, values in draws.items()}
        medians |= {j: seen[:, source] for j, source in self.sources.items()}

        def effect(columns: Iterable[int], before: Array, carried: Array | float = 0) -> Array:
            table = seen.copy()
            for j in columns:
                table[:, j] = medians[j]
            after = self.surrogate(table) + carried
            return np.array(scoring.effect(before, after, self.calibrator(after)))

        whole = effect(medians, outputs, self.surrogate.carry * (outputs - imitated))
        # Far outside the reference the surrogate understates a fault, so the outputs set its size.
        scale = np.maximum(whole / np.maximum(effect(medians, imitated), 1e-4), 1)
        effects = {}
        for j in medians:
            changed, gain = whole if len(medians) == 1 else scale * effect([j], imitated)
            effects[j] = min(1, float(changed)), float(gain)
        return effects

    def extremes(self) -> "list[Repair]":
        """Returns the repairs with the least and the most faithful of the likely channels."""
        ends = zip(*(channel.extremes() for channel in self.channels.values()))
        return [replace(self, channels=dict(zip(self.channels, channels))) for channels in ends]


def _by_column(z: Array) -> Array:
    """Returns (broken columns, rows, DEGREE)."""
    return z.reshape(len(z), -1, DEGREE).swapaxes(0, 1)
