"""What an estimate says."""

import dataclasses
import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._arrays import Array, row_chunks
from .._errors import InputError, check_between, check_choice
from .._scores.gate import check_kind, read_scores
from .._scores.rows import Rows
from .._scores.schema import Names, Schema, plain
from .display import report_html, report_text
from .evidence import Evidence
from .metrics import Estimate, Metrics, more_metrics


@dataclass(frozen=True)
class ViewReport:
    """One view judged as a model by itself."""

    risk: Estimate
    accuracy: Estimate


@dataclass(frozen=True)
class Sensitivity:
    """The bias, to first order, from this within-class correlation between all the views."""

    correlation: float
    risk: float
    accuracy: float


@dataclass(frozen=True)
class Conditioning:
    """The quantities on which Theorem 2.2's number of rows depends."""

    lambda_: float
    """The least singular value of a view's class means, with a constant beside centred scores."""
    pi_min: float
    tau: float


@dataclass(frozen=True)
class Basis:
    """What a report needs to answer later questions."""

    schema: Schema
    evidence: Callable[[], Evidence]
    predict: Callable[[Rows], Array]
    rows_behind: dict[str, int]


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """A model's estimated performance. Read ``verdict`` before the numbers."""

    risk: Estimate
    accuracy: Estimate
    verdict: str
    """``"reliable"``, ``"approximate"`` or ``"unreliable"``."""
    reasons: tuple[str, ...]
    """Why the verdict is not ``"reliable"``, and what to do."""
    notes: tuple[str, ...]
    """What holds whatever the verdict."""
    classes: Names
    class_prior: Array
    class_prior_interval: Array
    """(classes, 2): the low and high ends."""
    confusion: Array
    """Shares of all rows: true class by row, predicted class by column."""
    views: dict[Hashable, ViewReport]
    gap: float
    """How much higher the risk is under the next best naming of the classes."""
    separation: float
    """Definition 4.2: the least lead of a class's own mean score on any other's."""
    dependence: Array
    """(views, views): the correlation left within classes; measured on the reference if any."""
    moved_views: Names
    """The views whose scores changed since the reference, beyond a change of class mix."""
    sensitivity: Sensitivity | None
    """None where the estimate does not assume independent views."""
    conditioning: Conditioning
    n_rows: int
    method: str
    kind: str
    loss: str
    """``"log"``, ``"squared"``, ``"additive"``, or ``"error rate"`` for votes."""
    level: float
    _basis: Basis | None = field(default=None)

    def metrics(self) -> Metrics:
        """Precision, recall, F1, balanced accuracy, Brier score and ROC AUC, with intervals."""
        return more_metrics(self._held().evidence(), self.level)

    def predict_proba(self, views: Any, *, model: Any = None) -> Array:
        """(rows, classes) probabilities that use what the unlabelled rows taught."""
        schema = self._held().schema
        offset = 0.0 if schema.loss == "additive" else None
        scores = read_scores(views, model=model, offset=offset, like=schema)
        scores.check()
        check_kind(scores)
        found = np.empty((len(scores), len(self.classes)))
        for rows in row_chunks(len(scores), len(self.classes), 1 << 20):
            found[rows] = self._held().predict(scores.take(np.arange(rows.start, rows.stop))).T
        return found / found.sum(1, keepdims=True)

    def rows_needed(self, width: float, quantity: str = "risk") -> int:
        """The rows for an interval of this full width, at the rate of 1 / sqrt(rows).

        Accuracy is estimated on a sample, so raise ``sample_size`` to match. With ``labels=``
        the count is of labelled rows.
        """
        check_between("width", width)
        check_choice("quantity", quantity, ("risk", "accuracy"))
        if self.method == "reference":
            raise InputError("this interval reflects how methods disagree; rows cannot narrow it")
        now = getattr(self, quantity)
        half = max(now.high - now.value, now.value - now.low)
        return math.ceil(self._held().rows_behind[quantity] * (2 * half / width) ** 2)

    def _held(self) -> Basis:
        if self._basis is None:
            raise InputError("a monitor keeps no rows; call estimate_risk on this window's rows")
        return self._basis

    def _without_rows(self) -> "Report":
        return dataclasses.replace(self, _basis=None)

    def to_dict(self) -> dict[str, Any]:
        """Plain types that are strict JSON."""
        return jsonable(self)

    def __repr__(self) -> str:
        return report_text(self.to_dict())

    def _repr_html_(self) -> str:
        return report_html(self.to_dict())


def jsonable(value: Any) -> Any:
    value = plain(value)
    if dataclasses.is_dataclass(value):
        names = [each.name for each in dataclasses.fields(value) if not each.name.startswith("_")]
        return {name.rstrip("_"): jsonable(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [jsonable(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)
