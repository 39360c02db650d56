"""What a command gives back: its result as data and as text, and its exit code."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .._report.alerts import ALERT, CANNOT_TELL, TOO_FEW

EXIT_ALERT = 3
EXIT_CANNOT_TELL = 4
# Up to this share of the rows may lie in windows that are too short to check against a limit. The
# latest window often has only a handful, and that should fail no pipeline.
UNCHECKED_SHARE = 0.05


class Result(NamedTuple):
    data: dict[str, Any]
    text: str
    code: int = 0


def exit_code(states: Sequence[tuple[str, int]], has_limits: bool) -> int:
    """Takes the state and the number of rows of an estimate, or of each window."""
    if any(state == ALERT for state, _ in states):
        return EXIT_ALERT
    if any(state == CANNOT_TELL for state, _ in states):
        return EXIT_CANNOT_TELL
    n_unchecked = sum(n_rows for state, n_rows in states if state == TOO_FEW)
    if has_limits and n_unchecked > UNCHECKED_SHARE * sum(n_rows for _, n_rows in states):
        return EXIT_CANNOT_TELL
    return 0


def save_page(result: Any, path: str | None) -> None:
    """Writes a report's or a timeline's page, if a path was given."""
    if path:
        from ..plots import save_html

        save_html(result, path)
