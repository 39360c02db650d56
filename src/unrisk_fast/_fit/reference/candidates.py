"""One model's candidate estimators: where their beliefs come from, and what adjusts them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._core.arrays import Array, row_chunks
from ..._data.predictive import Predictive
from ..._data.rows import Rows
from ..._data.scoring import Adjustment, Calibrator, Scoring
from ..._shift.baseline import Baseline
from ..._shift.imputed import Imputer
from ...kernels._threads import mapped
from .seasons import Seasons

# Beliefs take at least so many floats a row to compute, and so many floats are in use at a time.
WORKING_WIDTH = 32
WORKING_CELLS = 1 << 20


@dataclass(frozen=True, eq=False)
class Calibrated:
    """The beliefs that take the outputs to mean what they did."""

    baseline: Baseline
    calibrator: Calibrator
    imputer: Imputer | None = None

    def __call__(self, rows: Rows) -> Array:
        scoring = self.baseline.scoring
        table = rows.features.cells if scoring.needs_only_outputs else self.baseline.table_of(rows)
        outputs = scoring.outputs(rows)
        beliefs = self.calibrator(outputs, table)
        if self.imputer is None:
            return beliefs
        return self.imputer.beliefs(beliefs, outputs, table)


@dataclass(frozen=True, eq=False)
class Believed:
    """A predictor: some source's beliefs, after some adjustments."""

    scoring: Scoring
    source: Callable[[Rows], Array]
    adjustments: tuple[Adjustment, ...] = ()

    def then(self, adjustment: Adjustment) -> "Believed":
        return replace(self, adjustments=(*self.adjustments, adjustment))

    def beliefs(self, rows: Rows) -> Array:
        beliefs = rows.derived(self.source, partial(self._of_source, rows))
        for adjust in self.adjustments:
            beliefs = adjust(beliefs)
        return beliefs

    def _of_source(self, rows: Rows) -> Array:
        width = max(WORKING_WIDTH, rows.width, len(rows.schema.features))
        if len(rows) * width <= WORKING_CELLS:
            return self.source(rows)
        # Equal chunks, of which there are a power of two, keep every thread busy to the end.
        n_chunks = 2 ** math.ceil(math.log2(len(rows) * width / WORKING_CELLS))
        chunks = row_chunks(len(rows), 1, math.ceil(len(rows) / n_chunks))
        return np.hstack(list(mapped(lambda chunk: self.source(rows.take(chunk)).T, chunks))).T

    def __call__(self, rows: Rows) -> Predictive:
        return self.scoring.predictive(rows, self.beliefs(rows))


@dataclass(frozen=True, eq=False)
class RawCandidate:
    """A candidate before any late labels correct it, with its beliefs of the labelled rows on which
    it is checked."""

    name: str
    believed: Believed
    usual: Array
    seasons: Seasons | None = None
    """Those that made its last adjustment, if any did."""

    def tilted(self, name: str, tilt: Adjustment) -> "RawCandidate":
        return RawCandidate(name, self.believed.then(tilt), self.usual)


def raw_candidate(
    baseline: Baseline, name: str, source: Callable[[Rows], Array], usual: Array | None = None
) -> RawCandidate:
    usual = baseline.beliefs if usual is None else usual
    return RawCandidate(name, Believed(baseline.scoring, source), usual)
