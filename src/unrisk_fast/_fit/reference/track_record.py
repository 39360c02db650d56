"""How far the estimate was off wherever labels could check it, and what follows for this window.

The reference's blocks and the labelled earlier windows each show one error. Part of an error lasts
and part is gone by the next window, so the errors of windows s and t have the covariance

    size x (LASTING x MEMORY^|s - t| + (1 - LASTING) [s = t]) + the reference's own noise,

where size is the errors' mean square beyond their labels' noise. The best linear prediction of this
window's error then gives each labelled window a weight (Rasmussen and Williams, 2006, section 2.2).
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import thinned
from ..._data.predictive import Predictive
from ..._data.quantity import Quantity
from ..._data.rows import Rows, joined
from ..._shift.baseline import Baseline
from ..._shift.history import History
from ..._shift.imputed import Imputer
from .seasons import Seasons

# These two were chosen on the logs that bench/logs.py tunes on, where they matter little.
LASTING = 0.8
MEMORY = 0.75
LEAST_WEIGHT = 0.05  # The reference keeps this weight, so that no class or score goes unseen.
BLOCK_ROWS = 2000
# Later windows lie further from the calibration than the blocks on which it was fitted, so their
# squared errors are taken to be so many times as large, unless the blocks were left out of it.
# Together the blocks count as so many labelled windows.
AGEING = 2.0
BLOCKS_COUNT = 2


class TrackRecord:
    def __init__(
        self,
        baseline: Baseline,
        history: History,
        n_blocks: int,
        broken: tuple[int, ...],
        seasons: Seasons | None,
    ) -> None:
        """A window's errors under a fault say nothing of a window without that very fault. If
        ``seasons`` adjust this window's beliefs, they adjust the earlier ones' too."""
        self.baseline = baseline
        self.checked = [each for each in history.checked if each.broken in ((), broken)]
        if seasons:
            self.checked = [
                each._replace(beliefs=seasons.tilt(each.beliefs)(each.beliefs))
                for each in self.checked
            ]
        self.ages = np.array([history.n_windows - each.window for each in self.checked])
        self.n_blocks = n_blocks

    def _misses(self, rows: Rows, beliefs: Array) -> Predictive:
        return rows.schema.target.observed(rows) - self.baseline.scoring.predictive(rows, beliefs)

    @cached_property
    def _of_blocks(self) -> list[Predictive]:
        baseline = self.baseline

        def misses() -> list[Predictive]:
            blocks = baseline.blocks.positions(self.n_blocks)
            blocks = [block[thinned(len(block), BLOCK_ROWS)] for block in blocks]
            rows = baseline.rows.without_features()
            beliefs = baseline.beliefs
            if imputer := Imputer.of(baseline):
                beliefs = imputer.beliefs(beliefs, baseline.outputs, baseline.table)
            return [
                self._misses(rows.take(block), beliefs[block])
                for block in blocks
                if rows.mass[block].any()
            ]

        if not baseline.blocks.are_in_time_order:
            return []
        return baseline.rows.derived((TrackRecord, self.n_blocks), misses)

    @cached_property
    def _of_windows(self) -> list[Predictive]:
        return [self._misses(each.rows, each.beliefs) for each in self.checked]

    def _size(self, quantities: list[Quantity]) -> Array | float:
        """Returns each figure's mean squared error in a window, beyond the labels' noise."""
        total: Array | float = 0.0
        count = 0.0
        if len(self._of_blocks) > 1:
            errors, noise = _errors(self._of_blocks, quantities)
            ageing = 1 if self.baseline.scoring.leaves_rows_out else AGEING
            total += BLOCKS_COUNT * ageing * (errors.var(0, ddof=1) - noise.mean(0)).clip(0)
            count += BLOCKS_COUNT
        if self.checked:
            errors, noise = _errors(self._of_windows, quantities)
            total += (errors**2 - noise).sum(0).clip(0)
            count += len(errors)
        return total / max(count, 1)

    @cached_property
    def _prediction(self) -> tuple[Array, float]:
        """The labelled windows' weights, and the share of ``size`` that they leave unknown."""
        if not self.checked:
            return np.zeros(0), 1.0
        headline = [self.baseline.rows.schema.target.headline_quantity]
        noise = _errors(self._of_windows, headline)[1][:, 0]
        size = float(np.sum(self._size(headline))) + 1e-300
        n_labels = np.array([each.rows.effective_rows for each in self.checked])
        shared = np.mean(noise * n_labels) / self.baseline.rows.effective_rows
        lasting = size * LASTING * MEMORY ** np.abs(self.ages[:, None] - self.ages)
        covariance = lasting + shared + np.diag(size * (1 - LASTING) + noise)
        with_now = size * LASTING * MEMORY**self.ages
        weights = np.linalg.solve(covariance, with_now + shared).clip(0)
        weights *= min(1, (1 - LEAST_WEIGHT) / (weights.sum() + 1e-300))
        return weights, float(np.clip(1 - weights @ with_now / size, 1 - LASTING, 1))

    @property
    def unchecked_share(self) -> float:
        """The share of an assumed systematic variance that measured errors do not yet replace."""
        return BLOCKS_COUNT / (BLOCKS_COUNT + len(self.checked))

    def variance(self, quantities: list[Quantity]) -> Array | float:
        return self._size(quantities) * self._prediction[1]

    def known(self, reference: Rows) -> Rows:
        """Returns the reference's rows followed by the labelled windows', with their weights."""
        if not self.checked:
            return reference
        weights = self._prediction[0]
        parts = [reference.without_features(), *(each.rows for each in self.checked)]
        shares = [1 - weights.sum(), *weights]
        weighted = [part.standing_for(x / part.mass.sum()) for part, x in zip(parts, shares)]
        return replace(joined(*weighted), schema=parts[0].schema)

    def beliefs(self, of_reference: Array) -> Array:
        """Returns the beliefs of those rows."""
        if not self.checked:
            return of_reference
        return np.vstack([of_reference, *(each.beliefs for each in self.checked)])


def _errors(misses: list[Predictive], quantities: list[Quantity]) -> tuple[Array, Array]:
    """Returns each window's error and the variance of that, both as (windows, figures)."""
    errors = []
    noise = []
    for each in misses:
        terms = each.stacked_terms(quantities).values().astype(float)
        shares = each.rows.mass / each.rows.mass.sum()
        errors.append(terms @ shares)
        noise.append((terms - errors[-1][:, None]) ** 2 @ shares * (shares @ shares))
    return np.array(errors), np.array(noise)
