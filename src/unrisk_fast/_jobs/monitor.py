"""A model's estimates over windows, with alerts."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from .._check.decisions import read_costs
from .._check.labelled import rereadable, y_of
from .._core.errors import InputError, check_count, option
from .._core.names import brief
from .._judge.choose import Request
from .._monitor import gaps
from .._monitor.loop import Judge, WindowRows, judge_in_order
from .._monitor.resumed import Resumed
from .._monitor.split import (
    Key,
    Span,
    Split,
    check_window_count,
    in_order,
    n_segments,
    read_split,
    spelt,
)
from .._monitor.timeline import timeline_of, with_silence
from .._monitor.windows import Windows
from .._report.alerts import Rules
from .._report.timeline import Timeline, Window
from .._shift.history import History
from ..kernels._backend import using_threads
from .reference import Reference, fit_reference, read_like, threshold_of
from .sources import Arrays, Stream

WINDOW_SAMPLE = 20_000  # This is smaller than an estimate's, because there may be many windows.
REMEDIES = ("reference", "labels", "features", "sample_size")


class Monitored(NamedTuple):
    timeline: Timeline
    news: list[Window] | None
    """With a checkpoint: the windows that are new or changed."""
    has_stopped: bool
    """Whether the feed or a segment is silent. Without a ``max_age``, that counts only in a run in
    which the other segments bring news."""


def monitor(
    views: Any = None,
    *,
    times: Any = None,
    every: str | None = None,
    rows: int | None = None,
    segments: Any = None,
    reference: Reference | Mapping[Any, Reference] | tuple[Any, ...] | None = None,
    versions: Any = None,
    max_age: str | None = None,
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
    versions
        The version of the model that scored each row. ``reference`` may then be a mapping from each
        version to its own. A window that has rows of two versions is shown as two.
    max_age
        A span, as for ``every``. If the newest row is older, the status is CANNOT TELL.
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
    if isinstance(reference, Mapping) and (versions is None or not reference):
        raise InputError("a mapping of references needs versions=, and a reference for each")
    reference = rereadable(reference)
    labels = rereadable(labels)
    scores = read_like(
        next(iter(reference.values())) if isinstance(reference, Mapping) else reference,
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
    split, by = read_split(scores, times, every, rows, segments, date_order, versions)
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
        max_age=max_age,
    ).timeline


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
    max_age: str | None,
) -> Monitored:
    """The caller saves any checkpoint, once it has passed on the news."""
    request = Request(
        level=level, random_labels=random_labels, remedies=REMEDIES, threshold=threshold
    )
    check_count("sample_size", sample_size)
    max_seconds = None if max_age is None else Span.parsed(max_age, option("max_age")).seconds
    if max_seconds and not split.every:
        raise InputError(f"{option('max_age')} needs windows by time")
    for each in reference.values() if isinstance(reference, Mapping) else [reference]:
        if isinstance(each, Reference):  # A mistaken alert need not wait for an hour of reading.
            target = each._schema.target
            rules.check(target.with_costs(read_costs(costs, target)))

    windows = Windows(split, sample_size)
    schema = source.fill(windows)
    costs = read_costs(costs, schema.target)
    rules.check(schema.target.with_costs(costs))
    keys, notes = _without_strays(windows, source)
    if not source.checkpoint:
        periods = [key.period for key in keys]
        check_window_count(max(periods) - min(periods) + 1)
    # Without Bonferroni's correction, some one of many segments would look bad by chance.
    request = replace(request, level=1 - (1 - level) / n_segments(keys), costs=costs)

    def judge_by(reference: Any) -> Judge:
        fitted = fit_reference(reference, schema, source.allow_missing)
        if not (schema.views or fitted):
            raise InputError(f"to monitor one model, pass a labelled {option('reference')}")
        own_threshold = threshold_of(reference, schema, threshold)
        return Judge(replace(request, reference=fitted, threshold=own_threshold), rules, level)

    if isinstance(reference, Mapping):
        judges = {spelt(version): judge_by(each) for version, each in reference.items()}
    else:
        judges = dict.fromkeys({key.version for key in keys}, judge_by(reference))
    judged = _judged(source, windows, keys, judges)
    timeline = timeline_of(judged, split, judges)
    timeline = replace(timeline, notes=(*timeline.notes, *notes))

    news = None
    if source.checkpoint:
        news = source.checkpoint.archive.news(dict(zip(in_order(keys), timeline.windows)))
    why = gaps.stopped_feed(windows, keys, max_seconds)
    why = why or gaps.silent_segments(windows, keys, max_seconds)
    if why:
        timeline = with_silence(timeline, why)
    is_news = news is None or bool(news)
    return Monitored(timeline, news, bool(why and (max_seconds or is_news)))


def _without_strays(windows: Windows, source: Stream) -> tuple[set[Key], list[str]]:
    """Returns the windows to judge, and a note on any that are left out."""
    strays = gaps.strays(windows)
    if source.checkpoint:
        strays -= source.checkpoint.archive.records.keys()
    if not strays:
        return set(windows.counts), []
    fault = gaps.about_strays(windows, strays)
    if not source.passes_over_strays:
        raise InputError(f"{fault}; correct or remove such rows")
    return windows.counts.keys() - strays, [f"{fault}. Such rows are left out."]


def _judged(
    source: Stream, windows: Windows, keys: Collection[Key], judges: dict[Hashable, Judge]
) -> dict[Key, Window]:
    checkpoint = source.checkpoint
    unjudged = set(keys)
    versions = brief(judges)
    if checkpoint:
        unjudged -= checkpoint.archive.records.keys() - checkpoint.ledger.touched
        if not all(log.has_versions for log in checkpoint.ledger.logs):
            # The job began before the model had versions, so those rows are of the first.
            judges = {None: next(iter(judges.values()))} | judges
    if unknown := [key for key in unjudged if key.version not in judges]:
        origin = min(windows.origins.get(key, "") for key in unknown)
        names = brief(sorted({key.version for key in unknown}, key=str))
        raise InputError(
            f"{origin and f'{origin}: '}some rows have the versions {names}, but "
            f"{option('reference')} is only for {versions}"
        )
    if checkpoint:
        return Resumed(checkpoint, windows, keys, judges).judged(source.shows_progress)

    def step(history: History, rows: WindowRows) -> tuple[Window, History]:
        return judges[rows.key.version].step(history, rows)

    with using_threads(None):
        return judge_in_order(windows, keys, step, source.shows_progress)
