"""What is learnt once from one model's labelled reference, for any number of later windows."""

from functools import cached_property

import numpy as np

from .._check.inputs_among import ID_NAME, PERIOD_NAME, TIME_NAME, counts_rows
from .._core.arrays import Array
from .._core.errors import import_extra
from .._core.numerics import log_softmax
from .._data.rows import Rows
from .._read.columns import fold
from .._targets.classes.calibration import Calibration
from .._targets.classes.zeros import floor_of_zeros
from .bins import Bins
from .compare import LEAST_PAIR_CHANGE, Binned
from .ridge import Design, Ridge

FITTING_ROWS = 10_000  # The regressions on the reference gain little from more rows.
MOST_COLUMNS = 1000  # their pairs are compared; of more, those that move most with the scores
SCORED_CLASSES = 10  # with no features, each class's score is compared, up to so many
UNRELATED = 5  # standard errors: the loss of a weaker correlation would not be found
UNUSED = 0.08  # of the scores' spread: the model does not lean on a column that gives less


class Baseline:
    """Its arrays are (rows, classes) or (rows, columns), and ``columns`` are the features used."""

    def __init__(self, rows: Rows) -> None:
        if rows.schema.features:
            import_extra("sklearn.ensemble", "sklearn")  # now, and not at the first outage
        self.rows, self.y, self.weights = rows, rows.labels, rows.mass / rows.mass.sum()
        self._floor = floor_of_zeros(rows.scores[rows.typical(2000), 0].T)
        self.logits = self.logits_of(rows)
        self.calibration = Calibration.fitted(self.logits, self.y, self.weights)
        self.chances = self.calibration(self.logits)
        self.shares = self.weights @ self.chances
        """The labels' own, but never 0."""
        self.columns = self._most_telling()
        self.table = self.table_of(rows)
        compared = self._with_scores(self.table, self.logits)
        self.bins = Bins(compared)
        self.binned = Binned(self.bins, self.bins(compared), self.weights, None)

    def logits_of(self, rows: Rows) -> Array:
        """Centred; a probability of 0 counts as half the least that occurs."""
        logits = rows.scores[:, 0].astype(np.float64)
        if self._floor is not None:
            logits = np.maximum(log_softmax(logits, 1), self._floor)
        return logits - logits.mean(1, keepdims=True)

    def table_of(self, rows: Rows) -> Array:
        """Returns the cells of the columns that are used, at the reference's precision."""
        own = self.rows.features
        features = rows.features.rounded_in(own.rounded)
        if len(self.columns) < len(rows.schema.features):
            features = features.columns(self.columns)
        return features.cells.astype(np.result_type(own.cells, features.cells), copy=False)

    def binned_of(self, table: Array, logits: Array, weights: Array) -> Binned:
        return Binned(self.bins, self.bins(self._with_scores(table, logits)), weights, self.binned)

    def _with_scores(self, table: Array, logits: Array) -> Array:
        """The scores come last, and are compared as the columns are."""
        if (k := logits.shape[1]) == 2:
            return np.c_[table, logits[:, 1].astype(np.float32)]
        own = logits[:, : 0 if table.shape[1] or k > SCORED_CLASSES else k]
        lead = np.diff(np.partition(logits, -2)[:, -2:])
        return np.c_[table, np.c_[own, lead, logits.argmax(1)].astype(np.float32)]

    def _most_telling(self) -> Array:
        if (table := self.rows.features.cells).shape[1] <= MOST_COLUMNS:
            return np.arange(table.shape[1])
        signs = np.sign(table - np.median(table[self.rows.typical(500)], axis=0))
        covariances = signs.T @ (self.chances - self.shares).astype(np.float32)
        return np.sort(np.argsort(-(covariances**2).sum(1))[:MOST_COLUMNS])

    @cached_property
    def typical(self) -> Array:
        """Rows that need no weights, for the regressions."""
        return np.arange(len(self.y))[self.rows.typical(FITTING_ROWS)]

    @cached_property
    def design(self) -> Design:
        return Design(self.table[self.typical], self.bins, self.binned.shares[: len(self.columns)])

    @cached_property
    def terms(self) -> Array:
        return self.design(self.table[self.typical])

    @cached_property
    def additive(self) -> Ridge:
        """The scores from the features. It is exact for a linear model, or a last layer."""
        return Ridge.fitted(self.terms, self.logits[self.typical])

    @cached_property
    def linear(self) -> Array:
        """(columns, classes): the same with lines alone."""
        return Ridge.fitted(self.terms[:, : len(self.columns)], self.logits[self.typical]).slopes

    @cached_property
    def leanings(self) -> Array:
        """The spread of each column's part in the scores, over the scores' own."""
        slopes, terms = self.additive.slopes, self.terms - self.terms.mean(0)
        owned = (np.flatnonzero(self.design.owners == j) for j in range(len(self.columns)))
        parts = [np.vdot(terms[:, x].T @ terms[:, x] @ slopes[x], slopes[x]) for x in owned]
        return np.sqrt(np.maximum(parts, 0) / len(terms) / (self.logits.var(0).sum() + 1e-300))

    @cached_property
    def unchecked(self) -> list[int]:
        """The columns that the model leans on, and that no other is related to."""
        d, degree = len(self.columns), self.binned.table.shape[1]
        z = np.abs(self.binned.correlations[0][: d * degree, : d * degree])
        nearest = (z.reshape(d, degree, d, degree).max((1, 3)) * (1 - np.eye(d))).max(1)
        seen = UNRELATED / np.sqrt(self.binned.effective_rows) + np.sqrt(8 * LEAST_PAIR_CHANGE) / 2
        return np.flatnonzero((nearest < seen) & (self.leanings > UNUSED)).tolist()

    def is_id_or_time(self, column: int, now: Array) -> bool:
        """Whether it counts or names the rows, and the model does not lean on it."""
        name = fold(self.rows.schema.features[self.columns[column]])
        named = ID_NAME.fullmatch(name) or TIME_NAME.fullmatch(name) or PERIOD_NAME.fullmatch(name)
        looks = named or counts_rows(self.table[:, column], now, self.rows.features)
        # Several copies of a time take large parts that cancel, so its own effect counts too.
        return bool(looks) and min(self._effect_alone(column), self.leanings[column]) < UNUSED

    def _effect_alone(self, column: int) -> float:
        """The spread of the scores' means in the column's bins, beyond noise, over their own."""
        bins, centred = self.binned.binned[column], self.logits - self.weights @ self.logits
        sums = np.array([np.bincount(bins, self.weights * x, self.bins.count) for x in centred.T])
        shares = self.binned.shares[column]
        explained = (sums**2 / (shares + 1e-300)).sum() / (
            (self.weights @ centred**2).sum() + 1e-300
        )
        return float(
            np.sqrt(max(0, explained - np.count_nonzero(shares) / self.binned.effective_rows))
        )
