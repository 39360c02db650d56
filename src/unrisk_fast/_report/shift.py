"""What changed since one model's reference."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from .._core.names import Names
from .._fit.reference.one_model import OneModel
from .._judge.findings import Finding
from .._targets.values.errors import predictions_of
from .histograms import histogram, of_predictions
from .sentences import sentence
from .shift_sentences import CHANGES

DRAWN_COLUMNS = 3


@dataclass(frozen=True)
class Shift:
    """What changed for one model: the explanation that fits the rows.

    Examples
    --------
    >>> broken = x * [1, 1, 1, 1, 100, 1, 1, 1, 1]
    >>> now = broken.reshape(-1, 3, 3).sum(1)
    >>> shift = ur.estimate_risk(model=now, features=broken, reference=reference).shift
    >>> shift.kind, shift.columns
    ('broken columns', (4,))
    """

    kind: str
    """``"none"``, ``"class mix"``, ``"selection"``, ``"broken columns"`` or ``"other"``."""
    columns: Names
    """Those that are broken, the most harmful first, or selected by; for ``"other"``, the five that
    changed most. Names for a table, and positions for an array."""
    summary: str
    evidence: tuple[Finding, ...]
    """The summary's sentences as data."""
    gain: float
    """The accuracy, or the MAE, that `Report.predict` should win back."""
    histograms: dict[Hashable, dict[str, list[Any]]]
    """For the first three columns: ``bins``, and their shares ``before`` and ``now``."""
    predictions: dict[str, list[float]] | None = None
    """For a regression: the ``edges`` of equal ranges, and the shares of the predictions in each,
    ``before`` (in the reference), ``now`` and, where a fault can be undone, once ``repaired``."""

    @property
    def _absent(self) -> Names:
        return () if self.predictions else ("predictions",)

    def __str__(self) -> str:
        return self.summary


def _columns_in(evidence: tuple[Finding, ...]) -> Names:
    """A finding about one column may name a second, with which it compares the first."""
    named = [each.columns[:1] for each in evidence if each.code.startswith("column_")]
    named += [each.columns for each in evidence if each.code == "more_broken_columns"]
    return tuple(name for names in named for name in names)


def shift_of(fit: OneModel, findings: list[Finding]) -> Shift:
    evidence = tuple(finding for finding in findings if finding.code in CHANGES)
    names = _columns_in(evidence)
    histograms = _histograms(fit, names[:DRAWN_COLUMNS]) if names else {}
    summary = " ".join(map(sentence, evidence))
    gain = max(0.0, fit.gain)
    predictions = None if fit.target.has_classes else _predictions(fit)
    return Shift(fit.explanation.kind, names, summary, evidence, gain, histograms, predictions)


def _histograms(fit: OneModel, names: Names) -> dict[Hashable, dict[str, list[Any]]]:
    baseline = fit.baseline
    compared = [fit.rows.schema.features[j] for j in baseline.columns]
    before = fit.search.usual_table(fit.explanation)
    now = baseline.table_of(fit.compared)
    features = fit.rows.features.knowing(baseline.rows.features)
    columns = {name: compared.index(name) for name in names}
    return {name: histogram(before[:, j], now[:, j], features) for name, j in columns.items()}


def _predictions(fit: OneModel) -> dict[str, list[float]]:
    baseline = fit.baseline
    series = {
        "before": predictions_of(baseline.rows)[baseline.typical],
        "now": predictions_of(fit.compared),
    }
    has_fault = fit.explanation.broken or fit.explanation.detached
    if has_fault and fit.gain > 0:
        series["repaired"] = fit.target.best_predictions(fit.advised(fit.compared))
    return of_predictions(series)
