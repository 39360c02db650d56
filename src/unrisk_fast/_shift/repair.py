"""Class probabilities for rows with broken columns: the model's, had it seen the true values.

    p(y | row) = mean over draws x* of calibration(f(x*) + carry (scores - f(row)))    (M7)

x* is the row with its broken columns drawn from their channels, and f imitates the model. A draw
that changes nothing keeps the model's own scores. That mean is too blunt, as the draws heed only
part of what the other columns say. So the channels are replayed on the reference, whose labels
calibrate it once more.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from .._core.arrays import Array
from .._core.numerics import generator, spread_places, thinned
from .._data.rows import Rows
from .._targets.classes.calibration import Calibration
from .baseline import FITTING_ROWS, Baseline
from .bins import polynomials
from .channel import DEGREE, Channel
from .explain import Explanation
from .ridge import Ridge
from .surrogate import Imitation

DRAWS = 12  # evenly spaced quantiles; a mean over rows needs few
REPLAYED_ROWS = 5000


@dataclass(frozen=True)
class Mended:
    baseline: Baseline
    calibration: Calibration
    imitation: Imitation
    sources: dict[int, int]
    intact: Array
    """Which of the design's terms the instrument reads."""
    instrument: Ridge | None = None
    """Gives z: the polynomials of each broken column's rank, from the other columns."""
    channels: dict[int, Channel] = field(default_factory=dict)
    levels: Array = field(default_factory=lambda: np.zeros((0, 1)))
    """(channels, draws)"""
    sharpening: Calibration | None = None

    @classmethod
    def fitted(
        cls, baseline: Baseline, rows: Rows, found: Explanation, calibration: Calibration
    ) -> "Mended":
        rows = rows.take(rows.typical(FITTING_ROWS))
        table, broken = baseline.table_of(rows), [j for j in found.broken if j not in found.sources]
        imitation = Imitation(baseline, table, baseline.logits_of(rows), list(found.broken))
        intact = ~np.isin(baseline.design.owners, [*broken, *found.left_out])
        mended = cls(baseline, calibration, imitation, found.sources, intact)
        if not broken:
            return mended
        old, typical = baseline.binned, baseline.typical
        tables = polynomials(old.shares[broken], DEGREE)
        targets = np.hstack([x.T[old.binned[j, typical]] for x, j in zip(tables, broken)])
        instrument = Ridge.fitted(baseline.terms[:, intact], targets)
        mended = replace(mended, instrument=instrument)
        ends = found.weighting.factors[typical].cumsum()
        drawn = np.searchsorted(ends, (np.arange(len(ends)) + 0.5) / len(ends) * ends[-1])
        z, z_now = _by_column(instrument.left_out[drawn]), mended._z(table)
        true = baseline.table[typical[drawn]]
        channels = {
            j: Channel.fitted(true[:, j], z[i], table[:, j], z_now[i]) for i, j in enumerate(broken)
        }
        # The columns are drawn in the order of some rows' residuals, so that they stay related.
        residuals = (targets - instrument.left_out)[:, ::DEGREE]
        ranks = (
            residuals[(spread_places(DRAWS) * len(targets)).astype(np.intp)].argsort(0).argsort(0)
        )
        mended = replace(
            mended, channels=channels, levels=(ranks[ranks[:, 0].argsort()].T + 0.5) / DRAWS
        )
        some = thinned(len(drawn), REPLAYED_ROWS)
        return replace(mended, sharpening=mended._replayed(typical[drawn[some]], z[:, some]))

    def _replayed(self, rows: Array, z: Array) -> Calibration:
        """Of what this makes of those reference rows, broken as the new ones are."""
        true, logits, rng = self.baseline.table[rows], self.baseline.logits[rows], generator(0)
        seen = true.astype(np.float64)
        for j, channel in self.channels.items():
            seen[:, j] = channel.replayed(true[:, j], rng.random(len(true)))
        seen[:, list(self.sources.values())] = true[:, list(self.sources)]
        chances = self._averaged(seen, logits + self.imitation(seen) - self.imitation(true), z)
        return Calibration.fitted(np.log(chances), self.baseline.y[rows], np.ones(len(rows)))

    def _unswapped(self, table: Array) -> Array:
        return table[:, [self.sources.get(j, j) for j in range(table.shape[1])]]

    def _z(self, seen: Array) -> Array:
        if self.instrument is None:
            return np.zeros((0, len(seen), DEGREE))
        terms = self.baseline.design(self._unswapped(seen))
        return _by_column(self.instrument(terms[:, self.intact]))

    def __call__(self, rows: Rows) -> Array:
        seen = self.baseline.table_of(rows)
        chances = self._averaged(seen, self.baseline.logits_of(rows), self._z(seen))
        return self.sharpening(np.log(chances)) if self.sharpening else chances

    def _draws(self, seen: Array, z: Array) -> dict[int, Array]:
        parts = zip(self.channels.items(), z, self.levels)
        return {j: channel.draws(seen[:, j], own, levels) for (j, channel), own, levels in parts}

    def _averaged(self, seen: Array, logits: Array, z: Array) -> Array:
        carried = self.imitation.carry * (logits - self.imitation(seen))
        table, draws, own = self._unswapped(seen), self._draws(seen, z), self.calibration(logits)
        total, latest, last = np.zeros_like(own), own.copy(), seen
        for draw in range(self.levels.shape[1]):
            for j, values in draws.items():
                table[:, j] = values[draw]
            same = (table == seen).all(1)
            if (new := ~same & (table != last).any(1)).any():
                latest[new] = self.calibration(self.imitation(table[new]) + carried[new])
            latest[same], last = own[same], table.copy()
            total += latest
        return total / self.levels.shape[1]

    def effects(self, rows: Rows) -> dict[int, tuple[float, float]]:
        """For each broken column: the share of the predictions that mending it alone changes, and
        the accuracy that this gains."""
        seen, logits = self.baseline.table_of(rows), self.baseline.logits_of(rows)
        imitated, every = self.imitation(seen), np.arange(len(seen))
        carried, draws = (
            self.imitation.carry * (logits - imitated),
            self._draws(seen, self._z(seen)),
        )
        middles = {j: np.sort(x, 0)[len(x) // 2] for j, x in draws.items()}
        middles |= {j: seen[:, i] for j, i in self.sources.items()}

        def effect(columns: Iterable[int], before: Array, more: Array | float) -> Array:
            table = seen.copy()
            for j in columns:
                table[:, j] = middles[j]
            after = self.imitation(table) + more
            chances, now, was = self.calibration(after), after.argmax(1), before.argmax(1)
            return np.array(
                [np.mean(now != was), np.mean(chances[every, now] - chances[every, was])]
            )

        # Far outside the reference the imitation understates a fault; the scores set its size.
        whole, imitated_whole = effect(middles, logits, carried), effect(middles, imitated, 0)
        scale = np.maximum(whole / np.maximum(imitated_whole, 1e-4), 1)
        parts = {
            j: whole if len(middles) == 1 else scale * effect([j], imitated, 0) for j in middles
        }
        return {j: (min(1, float(x[0])), float(x[1])) for j, x in parts.items()}

    def tilted(self, ratios: Array) -> "Mended":
        last = self.sharpening or Calibration.unchanged(len(ratios))
        return replace(self, sharpening=last.tilted(ratios))

    def extremes(self) -> "list[Mended]":
        """With the least and the most faithful of the likely channels."""
        ends = zip(*(channel.extremes() for channel in self.channels.values()))
        return [replace(self, channels=dict(zip(self.channels, each))) for each in ends]


def _by_column(z: Array) -> Array:
    """(broken columns, rows, DEGREE)"""
    return z.reshape(len(z), -1, DEGREE).swapaxes(0, 1)
