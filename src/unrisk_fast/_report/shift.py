"""What changed since one model's reference."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from .._core.names import Names
from .._fit.reference.one_model import OneModel
from .._judge.findings import Finding
from .._judge.one_model import named_columns, names_of
from .histograms import histogram
from .sentences import sentence
from .shift_sentences import CHANGES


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
    """Those that are broken, or selected by; for ``"other"``, the five that changed most. Names
    for a table, and positions for an array."""
    summary: str
    evidence: tuple[Finding, ...]
    """The summary's sentences as data."""
    gain: float
    """The accuracy that `Report.predict_proba` should win back."""
    histograms: dict[Hashable, dict[str, list[Any]]]
    """For the first three columns: ``bins``, and their shares ``before`` and ``now``."""

    def __str__(self) -> str:
        return self.summary


def shift_of(fit: OneModel, findings: list[Finding]) -> Shift:
    evidence = tuple(each for each in findings if each.code in CHANGES)
    columns, summary = names_of(fit, named_columns(fit)), " ".join(map(sentence, evidence))
    baseline, drawn = fit.baseline, named_columns(fit)[:3]
    before, now = (
        baseline.table[:, drawn][baseline.typical],
        baseline.table_of(fit.compared)[:, drawn],
    )
    features = fit.rows.features.knowing(baseline.rows.features)
    histograms = {name: histogram(a, b, features) for name, a, b in zip(columns, before.T, now.T)}
    return Shift(fit.explanation.kind, columns, summary, evidence, max(0.0, fit.gain), histograms)
