"""What a command gives back."""

from typing import Any, NamedTuple

from .._report.alerts import CANNOT_TELL, Rules
from .._report.report import Report
from .._report.timeline import Timeline, Window

CROSSED, UNCHECKED = 3, 4
# Of the rows. A window with a handful, as the last often is, fails no pipeline.
FEW_UNCHECKED = 0.05


class Result(NamedTuple):
    data: dict[str, Any]
    text: str
    code: int = 0


def exit_code(windows: list[Window], rules: Rules) -> int:
    if any(alert.threshold for window in windows for alert in window.alerts):
        return CROSSED
    if rules.limits and any(window.state == CANNOT_TELL for window in windows):
        return UNCHECKED
    judged = [(x.n_rows, x.report.verdict) for x in windows if x.report]
    unchecked = sum(n for n, verdict in judged if verdict == "unreliable")
    return (
        UNCHECKED if rules.limits and unchecked > FEW_UNCHECKED * sum(n for n, _ in judged) else 0
    )


def write_html(path: str | None, result: Report | Timeline) -> None:
    if path:
        from ..plots import save_html

        save_html(result, path)
