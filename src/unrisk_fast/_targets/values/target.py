"""The target of a model that predicts one real value, such as a price or a demand."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.errors import InputError, option
from ..._core.numerics import quantiles
from ..._data.column import Column, FaultLog
from ..._data.predictive import Predictive, Predictor
from ..._data.quantity import Quantity
from ..._data.rows import Labels, Rows
from ..._data.schema import MAX_SCORE, VALUES
from ..._data.target import Declared, QuickCheck, Recalibration, Settled, Target
from ...kernels._lazy import Lazy, lazy
from . import reading
from .blend import refitted
from .errors import (
    ABSOLUTE_ERROR,
    ERROR,
    IS_ZERO,
    RELATIVE_ERROR,
    SQUARED_ERROR,
    TRUE_VALUE,
    predictions_of,
)
from .metrics import METRICS
from .scoring import ValueScoring
from .shape import mean_and_deviation

# A small move rests on the reference's calibration, which may be out of season. With this caution,
# healthy predictions hardly change, and outages lose nothing on the logs that we tune on.
CAUTION = 0.5
STRATIFYING_ROWS = 20_000  # So many rows place the edges of ten strata well enough.


def _for_classifiers(name: str) -> InputError:
    return InputError(f"{option(name)} is for a classifier, but this model predicts values")


def _certain(rows: Rows, values: Array) -> Predictive:
    support = lazy(values, rows.lazy_weights)
    return Predictive(rows, support.constant(1.0), support)


@dataclass(frozen=True)
class Values(Target):
    """A label is the true value, in float64."""

    kinds = (VALUES,)
    names = ()
    metrics = METRICS
    headline = METRICS["mae"]
    headline_quantity = ABSOLUTE_ERROR
    risk = SQUARED_ERROR

    def to_stored(self) -> dict[str, Any]:
        return {}

    @property
    def width(self) -> int:
        return 1

    def n_constants(self, n_sources: int) -> int:
        return n_sources

    def are_outcomes(self, y: Array) -> bool:
        return y.dtype == np.float64 and bool((np.abs(y) <= MAX_SCORE).all())

    def deciding(self, threshold: float | None) -> "Values":
        return self

    def observed(self, labelled: Rows) -> Predictive:
        return _certain(labelled, labelled.labels)

    def as_claimed(self, rows: Rows) -> Predictive:
        return _certain(rows, predictions_of(rows))

    def recalibrated(
        self, predictor: Predictor, rows: Rows, labelled: Rows, with_scores: bool
    ) -> Recalibration:
        return refitted(predictor, labelled)

    def strata(self, rows: Rows, labelled: Rows, count: int) -> tuple[Array, Array]:
        typical = predictions_of(rows)[rows.typical(STRATIFYING_ROWS)]
        edges = np.unique(quantiles(typical, *np.arange(1, count) / count))
        return edges.searchsorted(predictions_of(rows)), edges.searchsorted(
            predictions_of(labelled)
        )

    def sort_keys(self, rows: Rows) -> Array:
        return predictions_of(rows)[None]

    def scoring(self, reference: Rows) -> ValueScoring:
        return ValueScoring(reference)

    def best_predictions(self, advice: Predictive) -> Array:
        """Moves each prediction to its expected true value, as far as that move d stands out from
        the value's standard deviation s: by d x d² / (d² + CAUTION x s²)."""
        means, deviations = mean_and_deviation(advice)
        predictions = predictions_of(advice.rows)
        moves = means - predictions
        shares = moves**2 / (moves**2 + CAUTION * deviations**2 + 1e-300)
        return np.asarray(predictions + shares * moves)

    def gain(self, advice: Predictive, truth: Predictive) -> float:
        assert truth.support
        y = truth.support.values()
        change = np.abs(y - predictions_of(truth.rows)) - np.abs(y - self.best_predictions(advice))
        return float((truth.weights.values() * change).sum(0).mean())

    def worth_watching(self, reference: Rows) -> list[tuple[str, Hashable]]:
        return [("mae", None)]

    def with_costs(self, costs: Array | None) -> "Values":
        return self

    def reported(self, rows: Rows) -> list[Quantity]:
        return [ABSOLUTE_ERROR, SQUARED_ERROR, ERROR, RELATIVE_ERROR, IS_ZERO, TRUE_VALUE]

    def also_swept(self, on_sample: Predictive) -> list[Quantity]:
        return []

    def tables(self, predictive: Predictive) -> list[Lazy]:
        return []

    def labels_by_outcome(self, labelled: Rows, tables: list[Array]) -> float:
        return len(labelled)

    def of_labels(self, labelled: Rows) -> list[Array]:
        """These are the true value, and the error with and without its sign: as it is, and as a
        share of the true value, of the prediction, and of both."""
        y = labelled.labels
        predictions = predictions_of(labelled)
        wholes = np.ones(len(y)), np.abs(y), np.abs(predictions), np.abs(y) + np.abs(predictions)
        errors = [(predictions - y) / np.where(whole > 0, whole, np.nan) for whole in wholes]
        return [y, *errors, *map(np.abs, errors)]

    def check_meaning(self, labelled: Rows) -> None:
        reading.check_no_total(labelled.labels)
        reading.check_same_scale(predictions_of(labelled), labelled.labels)

    @classmethod
    def check_options(cls, kind: str, loss: str) -> None:
        if loss != "log":  # That is the default, so it does not show that the user gave one.
            raise _for_classifiers("loss")

    @classmethod
    def settle(cls, views: list[Column], model: Column | None, declared: Declared) -> Settled:
        if views and not declared.are_models:
            raise InputError(
                f"views are for classifiers. Pass a model's predicted values as {option('model')},"
                f" with a labelled {option('reference')} or with {option('labels')} for a few rows"
            )
        for column in views if model is None else [model]:
            reading.one_value_a_row(column)
        if any(view.may_be_absent for view in views):
            raise _for_classifiers("allow_missing")
        if declared.names:
            raise _for_classifiers("classes")
        return Settled(cls(), VALUES, None if model is None else VALUES)

    def read_predictions(self, column: Column, kind: str, faults: FaultLog) -> Array:
        return reading.one_value_a_row(column)

    def check_predictions(
        self, column: Column, predictions: Array, kind: str, faults: FaultLog
    ) -> None:
        reading.note_invalid(column, predictions, faults)

    def check_kind(self, predictions: Array, kind: str, title: str) -> None:
        """Any numbers may be values."""

    def as_matrix(self, predictions: Array, kind: str, may_be_absent: bool) -> Array:
        return predictions.astype(np.float64, copy=False)[:, None]

    def from_matrix(self, matrix: Array, kind: str) -> Array:
        return matrix[:, 0]

    def fill(self, rows: Rows, block: slice, matrices: list[Array], offset: Array | None) -> float:
        rows.constants[block] = np.hstack(matrices)
        rows.scores[block, :, 0] = rows.constants[block]
        return float(np.abs(rows.scores[block]).max())

    def quick_check(self, kind: str) -> QuickCheck:
        return reading.quick_values

    def read_labels(self, column: Column, faults: FaultLog) -> Labels:
        return reading.true_values(column, faults)

    def check_threshold(self, threshold: float, kind: str) -> None:
        raise _for_classifiers("threshold")

    def read_costs(self, costs: Array) -> Array:
        raise _for_classifiers("costs")
