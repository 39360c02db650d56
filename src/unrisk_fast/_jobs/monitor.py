"""A model's estimates over windows, with alerts."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from .._check.decisions import read_costs
from .._check.labelled import y_of
from .._core.errors import InputError, check_count, option
from .._judge.choose import Request
from .._monitor.loop import Judge, judge_in_order
from .._monitor.split import Split, read_split
from .._monitor.timeline import timeline_of
from .._monitor.windows import Windows
from .._report.alerts import Rules
from .._report.timeline import Timeline
from .reference import Reference, fit_reference, read_like, threshold_of
from .sources import Arrays, Stream

WINDOW_SAMPLE = 20_000  # This is smaller than an estimate's, because there may be 1,000 windows.
REMEDIES = ("reference", "labels", "features", "sample_size")


def monitor(
    views: Any = None,
    *,
    times: Any = None,
    every: str | None = None,
    rows: int | None = None,
    segments: Any = None,
    reference: Reference | tuple[Any, ...] | None = None,
    model: Any = None,
    features: Any = None,
    kind: str = "auto",
    classes: Any = None,
    loss: str = "log",
    offset: Any = None,
    weights: Any = None,
    groups: Any = None,
    allow_missing: bool = False,
    threshold: float | None = None,
    costs: Any = None,
    alerts: Iterable[str] = (),
    labels: tuple[Any, Any] | None = None,
    random_labels: bool = True,
    min_accuracy: float | None = None,
    max_risk: float | None = None,
    tolerance: float = 0.02,
    level: float = 0.95,
    date_order: str | None = None,
    sample_size: int = WINDOW_SAMPLE,
    progress: bool = False,
) -> Timeline:
    """`estimate_risk` for each window, with alerts.

    Parameters
    ----------
    times, every, rows, segments
        The windows: ``every`` span of ``times`` (``"15min"``, ``"6h"``, ``"1d"``, ``"1w"``,
        ``"1mo"``, ``"1q"``, ``"1y"``; in UTC), or each run of ``rows`` rows; or each of the
        ``segments``; or both.
    alerts
        Limits such as ``"f1 < 0.7"``, ``"recall[fraud] < 0.5"``, ``"cost > 0.3"`` or
        ``"mae > 12"``.
    min_accuracy, max_risk, tolerance
        Two such limits. Without any limit, a window alerts if its accuracy falls by more than
        ``tolerance``, and its interval parts from the baseline's. A regression's MAE must rise by
        more than that share of the baseline's.
    costs
        (true class, predicted class), for the metric ``cost``.
    labels, random_labels
        ``(rows, y)``: whatever labels have come in. They are checked against the scores, and
        reweighted by them if they are not random, or ``random_labels`` is False.
    date_order
        ``"dmy"``, ``"mdy"`` or ``"ymd"``, for times such as ``"01/02/24"``.
    sample_size
        A window with more rows is judged on a sample of this many.
    progress
        Shows a bar.
    views, reference, model, features, kind, classes, loss, offset
        As for `estimate_risk`.
    weights, groups, allow_missing, threshold, level
        As for `estimate_risk`.

    Returns
    -------
    Timeline
        It does not warn: read each window's state.

    Examples
    --------
    >>> ur.monitor(views, rows=1000, alerts=["accuracy < 0.9"]).status
    'Fine in all 3 windows that could be judged.'
    """
    rules = Rules.of(alerts, min_accuracy, max_risk, tolerance)
    scores = read_like(
        reference,
        views,
        kind,
        classes,
        loss=loss,
        model=model,
        features=features,
        offset=offset,
        weights=weights,
        groups=groups,
        allow_missing=allow_missing,
        y=y_of(reference, labels),
    )
    split, by = read_split(scores, times, every, rows, segments, date_order)
    source = replace(Arrays.of(scores, labels), by=by, shows_progress=progress)
    return monitor_on(
        source,
        split,
        rules,
        reference=reference,
        level=level,
        random_labels=random_labels,
        threshold=threshold,
        costs=costs,
        sample_size=sample_size,
    )


def monitor_on(
    source: Stream,
    split: Split,
    rules: Rules,
    *,
    reference: Any,
    level: float,
    random_labels: bool,
    threshold: float | None,
    costs: Any,
    sample_size: int,
) -> Timeline:
    request = Request(
        level=level, random_labels=random_labels, remedies=REMEDIES, threshold=threshold
    )
    check_count("sample_size", sample_size)
    if isinstance(reference, Reference):  # A mistaken alert need not wait for an hour of reading.
        target = reference._schema.target
        rules.check(target.with_costs(read_costs(costs, target)))

    windows = Windows(split, sample_size)
    schema = source.fill(windows)
    costs = read_costs(costs, schema.target)
    rules.check(schema.target.with_costs(costs))
    fitted = fit_reference(reference, schema, source.allow_missing)
    if not (schema.views or fitted):
        raise InputError(f"to monitor one model, pass a labelled {option('reference')}")

    # Without Bonferroni's correction, some one of many segments would look bad by chance.
    level_of_segment = 1 - (1 - level) / len(split.series(windows.counts))
    request = replace(request, level=level_of_segment, reference=fitted, costs=costs)
    request = replace(request, threshold=threshold_of(reference, schema, threshold))
    judge = Judge(request, rules, level)

    judged = judge_in_order(windows, judge.step, source.shows_progress)
    if source.checkpoint:
        source.checkpoint.save()
    return timeline_of(judged, split, judge)
