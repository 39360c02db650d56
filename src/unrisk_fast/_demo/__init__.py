"""What ``unrisk demo`` shows: estimates beside the truth that they were not given."""

from typing import Any

from .._core.errors import MissingExtraError, import_extra
from .deliveries import deliveries_text, monitor_deliveries
from .digits import digits_table, estimate_digits
from .loans import loans_text, monitor_loans


def run_demo(page: str) -> tuple[dict[str, Any], str]:
    """Returns the results as data and as text, and writes the monitor's page."""
    shifts = estimate_digits()
    data: dict[str, Any] = {"shifts": shifts}
    paragraphs = ["THREE VIEWS, AND NO LABELS AT ALL", digits_table(shifts)]
    try:
        import_extra("matplotlib", "plots")
        timeline, truths = monitor_loans()
    except MissingExtraError as error:
        paragraphs.append(f"The demos of one model are left out: {error}")
        return data, "\n\n".join(paragraphs)

    from ..plots import save_html

    save_html(timeline, page)
    data |= {"timeline": timeline, "true_accuracy": truths}
    paragraphs.append("ONE MODEL AND ITS INPUTS")
    paragraphs.append(loans_text(timeline, truths))
    paragraphs.append(f"The page is in {page}")

    deliveries, weeks = monitor_deliveries()
    data["regression"] = {"timeline": deliveries, "truth": [week._asdict() for week in weeks]}
    paragraphs.append("A REGRESSION, AND ITS REPAIR")
    paragraphs.append(deliveries_text(deliveries, weeks))
    return data, "\n\n".join(paragraphs)
