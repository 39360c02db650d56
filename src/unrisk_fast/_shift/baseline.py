"""What is learnt once from one model's labelled reference, for any number of later windows."""

from functools import cached_property

import numpy as np

from .._check.inputs_among import ID_NAME, PERIOD_NAME, TIME_NAME, counts_rows
from .._core.arrays import Array
from .._core.errors import import_extra
from .._data.rows import Rows
from .._data.scoring import Scoring
from .._read.columns import fold
from .bins import Bins
from .compare import LEAST_PAIR_CHANGE, Binned
from .ridge import AdditiveTerms, Ridge

FITTING_ROWS = 10_000  # The regressions gain little from more rows.
# Every pair of so many columns is compared. A wider table keeps those that move most with the
# model's outputs.
MOST_COLUMNS = 1000
UNRELATED = 5  # The loss of a correlation under so many standard errors would not be found.
UNUSED = 0.08  # The model does not use a column that gives less than this share of its spread.


class Baseline:
    """Its arrays have a row for each of the reference's rows."""

    def __init__(self, rows: Rows, scoring: Scoring) -> None:
        if rows.schema.features:
            # A missing extra should show now, and not at the first outage.
            import_extra("sklearn.ensemble", "sklearn")
        self.rows = rows
        self.scoring = scoring
        self.strata = scoring.strata
        self.weights = rows.mass / rows.mass.sum()
        self.outputs = scoring.outputs(rows)
        self.calibrator = scoring.calibrator(self.outputs, self.strata, self.weights)
        self.chances = self.calibrator(self.outputs)
        self.shares = self.weights @ self.chances
        """The strata's shares. They are nearly the labels' own, but never 0."""

        self.columns = self._most_telling()
        """The positions of the features that are used."""
        self.table = self.table_of(rows)
        compared = self._with_outputs(self.table, self.outputs)
        self.bins = Bins(compared)
        self.binned = Binned(self.bins, self.bins(compared), self.weights, None)

    def table_of(self, rows: Rows) -> Array:
        """Returns the cells of the columns that are used, at the reference's precision."""
        usual = self.rows.features
        features = rows.features.rounded_in(usual.rounded)
        if len(self.columns) < len(rows.schema.features):
            features = features.columns(self.columns)
        return features.cells.astype(np.result_type(usual.cells, features.cells), copy=False)

    def binned_of(self, table: Array, outputs: Array, weights: Array) -> Binned:
        codes = self.bins(self._with_outputs(table, outputs))
        return Binned(self.bins, codes, weights, self.binned)

    def _with_outputs(self, table: Array, outputs: Array) -> Array:
        """The model's outputs come after the features, and are compared in the same way."""
        summaries = self.scoring.summaries(outputs, has_features=bool(table.shape[1]))
        return np.c_[table, summaries.astype(np.float32)]

    def _most_telling(self) -> Array:
        table = self.rows.features.cells
        if table.shape[1] <= MOST_COLUMNS:
            return np.arange(table.shape[1])
        signs = np.sign(table - np.median(table[self.rows.typical(500)], axis=0))
        covariances = signs.T @ (self.chances - self.shares).astype(np.float32)
        return np.sort(np.argsort(-(covariances**2).sum(1))[:MOST_COLUMNS])

    @cached_property
    def typical(self) -> Array:
        """The rows for the regressions. They need no weights."""
        return np.arange(len(self.rows))[self.rows.typical(FITTING_ROWS)]

    @cached_property
    def terms_of(self) -> AdditiveTerms:
        shares = self.binned.shares[: len(self.columns)]
        return AdditiveTerms(self.table[self.typical], self.bins, shares)

    @cached_property
    def terms(self) -> Array:
        return self.terms_of(self.table[self.typical])

    @cached_property
    def additive(self) -> Ridge:
        """The outputs from the features. This is exact for a linear model, or for a last layer."""
        return Ridge.fitted(self.terms, self.outputs[self.typical])

    @cached_property
    def linear(self) -> Array:
        """(columns, outputs): the slopes of the same regression with lines alone."""
        return Ridge.fitted(self.terms[:, : len(self.columns)], self.outputs[self.typical]).slopes

    @cached_property
    def importances(self) -> Array:
        """The spread of each column's part in the outputs, over the outputs' own spread."""
        terms = self.terms - self.terms.mean(0)
        squares = np.zeros(len(self.columns))
        for j in range(len(self.columns)):
            owned = np.flatnonzero(self.terms_of.owners == j)
            slopes = self.additive.slopes[owned]
            squares[j] = np.vdot(terms[:, owned].T @ terms[:, owned] @ slopes, slopes)
        return np.sqrt(squares.clip(0) / len(terms) / (self.outputs.var(0).sum() + 1e-300))

    @cached_property
    def unchecked(self) -> list[int]:
        """The columns that the model uses, and that no other column is related to."""
        n_terms = len(self.columns) * self.binned.degree
        z = np.abs(self.binned.correlations[0][:n_terms, :n_terms])
        strongest = self.binned.by_pair(z).max(1)
        noise = UNRELATED / np.sqrt(self.binned.effective_rows)
        detectable = noise + np.sqrt(8 * LEAST_PAIR_CHANGE) / 2
        return np.flatnonzero((strongest < detectable) & (self.importances > UNUSED)).tolist()

    def is_id_or_time(self, column: int, now: Array) -> bool:
        """Returns whether a column counts or names the rows, and the model does not use it."""
        name = fold(self.rows.schema.features[self.columns[column]])
        is_named = any(pattern.fullmatch(name) for pattern in (ID_NAME, TIME_NAME, PERIOD_NAME))
        if not (is_named or counts_rows(self.table[:, column], now, self.rows.features)):
            return False
        # Several copies of a time get large parts that cancel, so its effect alone is tested too.
        return bool(min(self._effect_alone(column), self.importances[column]) < UNUSED)

    def _effect_alone(self, column: int) -> float:
        """Returns the spread of the outputs' means in the column's bins, beyond noise, over the
        outputs' own spread."""
        codes = self.binned.codes[column]
        shares = self.binned.shares[column]
        centred = self.outputs - self.weights @ self.outputs
        sums = np.array([np.bincount(codes, self.weights * x, self.bins.count) for x in centred.T])
        between = (sums**2 / (shares + 1e-300)).sum()
        total = (self.weights @ centred**2).sum() + 1e-300
        noise = np.count_nonzero(shares) / self.binned.effective_rows
        return float(np.sqrt(max(0, between / total - noise)))
