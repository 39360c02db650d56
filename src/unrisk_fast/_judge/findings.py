"""What can be said about an estimate, as data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from .._core.names import Names

Severity: TypeAlias = Literal["note", "approximate", "unreliable"]
SEVERITIES: tuple[Severity, ...] = ("note", "approximate", "unreliable")


@dataclass(frozen=True)
class Finding:
    """One reason or note. Programs should test ``code``: the sentences may be reworded.

    Examples
    --------
    >>> ur.estimate_risk([*views[:2], views[0]]).findings[0].code
    'duplicated_view'
    """

    code: str
    """Stable between releases; docs/reports.md lists them."""
    severity: Severity
    """The best verdict that it allows. A ``"note"`` allows any."""
    views: Names = ()
    """The views that it is about, by name; ``"model"`` stands for the judged model."""
    classes: Names = ()
    details: Mapping[str, float | str] = field(default_factory=dict)
    remedies: tuple[str, ...] = ()
    """The arguments that would help, of those that this call has and was not given."""
    rows: tuple[int, ...] = ()
    """The first few rows that it is about, by position, where that is known."""
    columns: Names = ()
    """The features that it is about."""


class TheModel(str):
    """Among a finding's views, this tells the judged model from a view that is named "model"."""


def verdict_of(findings: Iterable[Finding]) -> str:
    severities = (finding.severity for finding in findings)
    worst = max(severities, key=SEVERITIES.index, default="note")
    return "reliable" if worst == "note" else worst
