"""What ``unrisk demo`` shows: estimates beside the truth that they were not given."""

from typing import Any

from .._core.errors import MissingExtraError, import_extra
from .deliveries import deliveries_text, monitor_deliveries
from .digits import digits_table, estimate_digits
from .loans import loans_text, monitor_loans


def run_demo(page: str) -> tuple[dict[str, Any], str]:
    """Returns the results as data and as text, and writes the monitor's page."""
    data: dict[str, Any] = {}
    try:
        paragraphs = _of_one_model(page, data)
    except MissingExtraError as error:
        paragraphs = [f"The demos of one model are left out: {error}"]
    data["shifts"] = estimate_digits()
    paragraphs.append("A MODEL OF THREE INDEPENDENT PARTS (VIEWS), WITH NO LABELS AT ALL")
    paragraphs.append(digits_table(data["shifts"]))
    return data, "\n\n".join(paragraphs)


def _of_one_model(page: str, data: dict[str, Any]) -> list[str]:
    """Adds the results to ``data``, and returns them as paragraphs."""
    import_extra("matplotlib", "plots")
    from ..plots import save_html

    timeline, truths = monitor_loans()
    save_html(timeline, page)
    data |= {"timeline": timeline, "true_accuracy": truths}
    deliveries, weeks = monitor_deliveries()
    data["regression"] = {"timeline": deliveries, "truth": [week._asdict() for week in weeks]}
    return [
        "A CLASSIFIER AND ITS INPUTS",
        loans_text(timeline, truths),
        f"The page is in {page}",
        "A REGRESSION, AND ITS REPAIR",
        deliveries_text(deliveries, weeks),
    ]
