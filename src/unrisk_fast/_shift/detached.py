"""Outputs that do not follow from their rows' inputs.

A model's outputs are a function of its inputs, whatever the world does. Rows whose outputs lie far
from the surrogate's show outputs that were joined to the wrong rows, a bad replica, a table inside
the model that has changed, or another model.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.arrays import Array
from .._data.rows import Rows
from .baseline import Baseline

CHECKED_ROWS = 2000
# A row is far if its distance is so many times this quantile of the reference's, and this much.
USUAL_LEVEL = 0.98
FAR_FACTOR = 1.25
LEAST_DISTANCE = 0.1
# The share of far rows must be so many times the most that it was, and this much more. The
# surrogate misses more often once the inputs have moved, which takes the larger margin.
SHARE_FACTOR = 2
STILL_MARGIN = 0.01
MOVING_MARGIN = 0.05
# Outputs may be another model's if under this share of them are as near as the reference's median,
# but for rounding, and if they correlate with the surrogate's by this much.
INTACT_SHARE = 0.3
ROUNDING = 0.003
ALIKE = 0.6
FEWEST_ROWS = 50


@dataclass(frozen=True, eq=False)
class Attachment:
    """How closely a reference's outputs follow its inputs. As a function, it gives any rows'
    beliefs from their inputs wherever their outputs do not follow."""

    baseline: Baseline

    @cached_property
    def _usual(self) -> Array:
        baseline = self.baseline
        outputs = baseline.outputs[baseline.typical[baseline.surrogate.held_out]]
        return baseline.scoring.distances(outputs, baseline.surrogate.on_held_out)

    @cached_property
    def limit(self) -> float:
        return max(LEAST_DISTANCE, FAR_FACTOR * float(np.quantile(self._usual, USUAL_LEVEL)))

    def within_range(self, table: Array, outputs: Array) -> tuple[Array, Array]:
        """Leaves out the rows with a number beyond the reference's in a column that the model uses,
        because the surrogate cannot know what the model does there."""
        vocabulary = self.baseline.blocks.vocabulary
        is_beyond = (table < vocabulary.lowest) | (table > vocabulary.ordered[:, -1])
        often = np.flatnonzero(is_beyond.mean(0) > STILL_MARGIN).tolist()
        is_known = ~is_beyond[:, [j for j in often if self.baseline.uses(j)]].any(1)
        return table[is_known], outputs[is_known]

    def distances(self, table: Array, outputs: Array) -> Array:
        if len(table) < FEWEST_ROWS:
            return np.zeros(0)
        return self.baseline.scoring.distances(outputs, self.baseline.surrogate(table))

    def refitted(self, table: Array, outputs: Array) -> Array:
        """Returns the distances of half of the rows, after the other half has taught the surrogate.
        That removes the misses that come of new inputs, but not those of wrong rows."""
        predicted = self.baseline.surrogate.taught(table[::2], outputs[::2])(table[1::2])
        return self.baseline.scoring.distances(outputs[1::2], predicted)

    def share_far(self, distances: Array) -> float:
        return float(np.mean(distances > self.limit)) if len(distances) else np.nan

    def is_lost(self, distances: Array, earlier: Array, is_still: bool) -> bool:
        """``earlier`` are the shares of far rows in healthy windows."""
        margin = STILL_MARGIN if is_still else MOVING_MARGIN
        if not len(distances):
            return False
        usual = max(self.share_far(self._usual), earlier.max(initial=0))
        # The limit itself is rough if few of the reference's rows were held out.
        n_rows = min(len(distances), len(self._usual))
        noise = np.sqrt((usual + 1 / n_rows) / n_rows)
        return self.share_far(distances) > SHARE_FACTOR * usual + margin + 2 * noise

    def is_another_model(self, table: Array, outputs: Array) -> bool:
        """Returns whether hardly any outputs are the known model's, though they are like them."""
        predicted = self.baseline.surrogate(table)
        distances = self.baseline.scoring.distances(outputs, predicted)
        if np.mean(distances <= np.median(self._usual) + ROUNDING) > INTACT_SHARE:
            return False
        new, old = (each - each.mean(0) for each in (outputs, predicted))
        return bool(np.vdot(new, old) > ALIKE * np.linalg.norm(new) * np.linalg.norm(old))

    def __call__(self, rows: Rows) -> Array:
        baseline = self.baseline
        table = baseline.table_of(rows)
        outputs = baseline.scoring.outputs(rows)
        predicted = baseline.surrogate(table)
        # Within the surrogate's usual miss, the model's own outputs are the better guide.
        distances = baseline.scoring.distances(outputs, predicted)
        trust = np.minimum(distances / self.limit, 1)[:, None] ** 2
        from_inputs = baseline.calibrator(predicted, table)
        return trust * from_inputs + (1 - trust) * baseline.calibrator(outputs, table)
