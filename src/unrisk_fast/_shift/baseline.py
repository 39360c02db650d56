"""What is learnt once from one model's labelled reference, for any number of later windows."""

from functools import cached_property
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.errors import import_extra
from .._core.numerics import effective_count, generator, thinned
from .._data.rows import Rows
from .._data.scoring import Scoring
from ..kernels._tables import lookups
from .additive import Additive, AdditiveTerms
from .bins import Bins, polynomials
from .blocks import Blocks
from .channel import DEGREE
from .compare import LEAST_PAIR_CHANGE, REFERENCE_PAIR_ROWS, SHRINK, Binned
from .ridge import DesignMatrix
from .surrogate import Surrogate

FITTING_ROWS = 10_000  # The regressions gain little from more rows.
# Every pair of so many columns is compared. A wider table keeps those that move most with the
# model's outputs.
MOST_COLUMNS = 1000
UNRELATED = 5  # The loss of a correlation under so many standard errors would not be found.
# The model leans on a column that gives the first share of its outputs' spread, and does not use
# one that gives under the second. Both fall for a table that is wider than the third.
LEANED_ON = 0.08
UNUSED = 0.02
NARROW = 16
IMPORTANCE_ROWS = 1000
COPY = 0.98  # Two columns whose ranks correlate so well are copies.
MOST_INSTRUMENTS = 8  # So many are kept, because an outage usually lasts for several windows.
# A column may be an output if its ranks follow the model's this closely, or are a few steps of it.
FOLLOWS = 0.6
MOST_STEPS = 10
# It is one if the other columns account for this share of the outputs' variance without it.
ACCOUNTED = 0.5


class Instrument(NamedTuple):
    """The regression of some columns' rank polynomials on the other columns."""

    model: Additive
    z: Array
    """Its predictions of the reference's rows, each made without that row."""
    residuals: Array
    """Those of the typical rows."""


class Baseline:
    """Its arrays have a row for each of the reference's rows."""

    def __init__(self, rows: Rows, scoring: Scoring) -> None:
        # A missing extra should show now, and not at the first outage. One that is there takes over
        # a second to import, which waits until trees are needed.
        if rows.schema.features and not find_spec("sklearn"):
            import_extra("sklearn.ensemble", "sklearn")
        self.rows = rows
        self.scoring = scoring
        self.weights = rows.mass / rows.mass.sum()
        self.outputs = scoring.outputs(rows)
        self.columns = self._most_telling()
        """The positions of the features that are compared."""
        self.table = self.table_of(rows)
        self.calibrator, self.beliefs = scoring.calibrated(
            self.outputs, self.table, rows.labels, self.weights
        )
        self.shares = self.weights @ self.beliefs
        """For classes, these are nearly the labels' own shares, but never 0."""

        compared = np.c_[self.table, self._summaries(self.outputs)]
        self.bins = Bins.fitted(compared)
        codes = self.bins(compared)
        effect = _design_effect(rows)
        self.binned = Binned(self.bins, codes, self.weights, None, effect, REFERENCE_PAIR_ROWS)
        self.blocks = Blocks(rows, self.table)
        self._importances: dict[int, float] = {}
        self._instruments: dict[tuple[int, ...], Instrument] = {}

    def table_of(self, rows: Rows) -> Array:
        """Returns the cells of the columns that are used, at the reference's precision."""
        usual = self.rows.features
        features = rows.features.rounded_in(usual.rounded)
        if len(self.columns) < len(rows.schema.features):
            features = features.columns(self.columns)
        return features.cells.astype(np.result_type(usual.cells, features.cells), copy=False)

    def binned_of(self, rows: Rows, table: Array, outputs: Array) -> Binned:
        n_columns = table.shape[1]
        of_features = self.bins.of_columns(slice(n_columns))(table)
        of_outputs = self.bins.of_columns(slice(n_columns, None))(self._summaries(outputs))
        codes = np.vstack([of_features, of_outputs])
        return Binned(self.bins, codes, rows.mass, self.binned, _design_effect(rows))

    def _summaries(self, outputs: Array) -> Array:
        """The model's outputs come after the features, and are compared in the same way."""
        return self.scoring.summaries(outputs, bool(len(self.columns))).astype(np.float32)

    def _most_telling(self) -> Array:
        table = self.rows.features.cells
        if table.shape[1] <= MOST_COLUMNS:
            return np.arange(table.shape[1])
        signs = np.sign(table - np.median(table[self.rows.typical(500)], axis=0))
        covariances = signs.T @ (self.outputs - self.weights @ self.outputs).astype(np.float32)
        return np.sort(np.argsort(-(covariances**2).sum(1))[:MOST_COLUMNS])

    @cached_property
    def typical(self) -> Array:
        """The rows for the regressions. They need no weights."""
        return np.arange(len(self.rows))[self.rows.typical(FITTING_ROWS)]

    @cached_property
    def logged_outputs(self) -> list[int]:
        """The columns that the outputs determine, such as a logged decision.

        Such a column is a monotone function of an output. So is the only input of a model that has
        one, but the other columns then do not account for the outputs.
        """
        n_columns = len(self.columns)
        degree = self.binned.degree
        z = self.binned.correlations[: n_columns * degree : degree, n_columns * degree :: degree]
        follows = np.abs(np.tanh(z) / SHRINK) > FOLLOWS
        # A rare decision follows the outputs loosely, so columns of few values are tried too.
        has_few = np.count_nonzero(self.binned.shares[:n_columns], axis=1) <= MOST_STEPS
        table = self.table[self.typical]
        summaries = self.scoring.summaries(self.outputs[self.typical], has_features=True)
        orders = np.argsort(summaries, axis=0).T
        tried = np.flatnonzero(follows.any(1) | has_few).tolist()
        suspects = [j for j in tried if any(_is_monotone(table[order, j]) for order in orders)]
        if not suspects:
            return []
        outputs = self.outputs[self.typical]
        misses = (
            outputs - self.design.ridge(outputs, np.isin(self.terms_of.owners, suspects)).left_out
        )
        return suspects if misses.var(0).sum() < (1 - ACCOUNTED) * outputs.var(0).sum() else []

    @cached_property
    def terms_of(self) -> AdditiveTerms:
        features = slice(len(self.columns))
        bins = self.bins.of_columns(features)
        return AdditiveTerms(self.table[self.typical], bins, self.binned.shares[features])

    @cached_property
    def design(self) -> DesignMatrix:
        return DesignMatrix(self.terms_of(self.table[self.typical]))

    @cached_property
    def surrogate(self) -> Surrogate:
        rows = self.typical
        unread = np.isin(np.arange(len(self.columns)), self.logged_outputs)
        return Surrogate(self.terms_of, self.design, self.table[rows], self.outputs[rows], unread)

    @cached_property
    def linear(self) -> Array:
        """(columns, outputs): the slopes of the outputs' regression on the lines alone."""
        n_columns = len(self.columns)
        has_steps = len(self.terms_of.owners) > n_columns
        design = DesignMatrix(self.design.terms[:, :n_columns]) if has_steps else self.design
        without = np.isin(np.arange(n_columns), self.logged_outputs)
        return design.ridge(self.outputs[self.typical], without).slopes

    def instrument(self, broken: list[int], unread: tuple[int, ...]) -> Instrument:
        """Returns that of the broken columns. It does without the ``unread`` ones too."""
        key = (*broken, -1, *sorted(unread))
        instruments = self._instruments
        if key not in instruments:
            if len(instruments) >= MOST_INSTRUMENTS:
                instruments = self._instruments = {}
            tables = polynomials(self.binned.shares[broken], DEGREE)
            targets = lookups(self.binned.codes[broken][:, self.typical], tables)
            targets = targets.reshape(-1, len(self.typical)).T
            without = np.isin(self.terms_of.owners, [*broken, *unread, *self.logged_outputs])
            ridge = self.design.ridge(targets, without)
            model = self.terms_of.model(ridge)
            z = model(self.table, self.binned.codes[: len(self.columns)])
            z[self.typical] = ridge.left_out
            instruments[key] = Instrument(model, z, targets - ridge.left_out)
        return instruments[key]

    def importance(self, column: int) -> float:
        """Returns the spread of a column's part in the outputs, over the outputs' own spread."""
        if column not in self._importances:
            surrogate = self.surrogate
            variance = surrogate.parts[column]
            if not surrogate.is_additive_in(column):
                variance = self._by_permutation(column)
            # Copies of one column, such as a time, get large parts that cancel.
            if self._has_a_copy(column):
                variance = min(variance, self._alone(column))
            self._importances[column] = float(np.sqrt(max(0, variance) / surrogate.variance))
        return self._importances[column]

    def _by_permutation(self, column: int) -> float:
        """Returns half the rise in the surrogate's squared error when the column is permuted
        (Breiman, 2001), less two standard errors, so that trees that fit noise do not count."""
        table, outputs, before = self._held_out
        table = table.copy()
        table[:, column] = generator(0).permutation(table[:, column])
        rises = (np.square(outputs - self.surrogate(table)).sum(1) - before) / 2
        return float(rises.mean() - 2 * rises.std() / np.sqrt(len(rises)))

    @cached_property
    def _held_out(self) -> tuple[Array, Array, Array]:
        """Some rows' features and outputs, and the surrogate's squared errors on them."""
        held_out = self.typical[self.surrogate.held_out]
        rows = held_out[thinned(len(held_out), IMPORTANCE_ROWS)]
        errors = np.square(self.outputs[rows] - self.surrogate(self.table[rows])).sum(1)
        return self.table[rows], self.outputs[rows], errors

    def _has_a_copy(self, column: int) -> bool:
        degree = self.binned.degree
        z = self.binned.correlations[column * degree, : len(self.columns) * degree : degree]
        return bool(np.count_nonzero(np.abs(np.tanh(z)) > COPY * SHRINK) > 1)

    def _alone(self, column: int) -> float:
        """Returns the variance of the outputs' means in the column's bins, beyond noise."""
        shares = self.binned.shares[column]
        centred = self.outputs - self.weights @ self.outputs
        sums = [
            np.bincount(self.binned.codes[column], self.weights * x, len(shares)) for x in centred.T
        ]
        between = (np.square(sums) / (shares + 1e-300)).sum()
        noise = np.count_nonzero(shares) / self.binned.effective_rows * self.surrogate.variance
        return float(between - 2 * noise)

    def _bar(self, share: float) -> float:
        return share * min(1, np.sqrt(NARROW / len(self.columns)))

    def uses(self, column: int) -> bool:
        return self.importance(column) > self._bar(UNUSED)

    def leans_on(self, column: int) -> bool:
        return self.importance(column) > self._bar(LEANED_ON)

    @cached_property
    def unchecked(self) -> list[int]:
        """The columns that the model leans on, and that no other column is related to."""
        n_terms = len(self.columns) * self.binned.degree
        z = np.abs(self.binned.correlations[:n_terms, :n_terms])
        strongest = self.binned.by_pair(z).max(1)
        noise = UNRELATED / np.sqrt(self.binned.paired_rows)
        detectable = noise + np.sqrt(8 * LEAST_PAIR_CHANGE) / 2
        return [j for j in np.flatnonzero(strongest < detectable).tolist() if self.leans_on(j)]


def _design_effect(rows: Rows) -> float:
    return effective_count(rows.mass) / rows.effective_rows if rows.grouping else 1.0


def _is_monotone(cells: Array) -> bool:
    """Returns whether the cells only rise or only fall, or take each of a few values in one run."""
    steps = np.sign(np.diff(cells.astype(float)))
    n_steps = np.count_nonzero(steps)
    if n_steps < MOST_STEPS:
        return bool(0 < n_steps == len(np.unique(cells)) - 1)
    # Rounding may reverse a few neighbours.
    return bool(abs(steps.sum()) > 0.95 * n_steps)
