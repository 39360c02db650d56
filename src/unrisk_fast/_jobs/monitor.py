"""A model's estimates over windows, with alerts."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._check.decisions import read_costs
from .._check.labelled import labels_by_row
from .._core.errors import InputError, import_extra, option
from .._core.numerics import generator
from .._data.estimate import Estimate
from .._data.rows import Rows
from .._data.schema import Schema
from .._judge.choose import Request, guide_for, too_short, with_labels
from .._report.alerts import Rules
from .._report.report import Report, assemble
from .._report.status import summed_up
from .._report.timeline import Timeline, Window
from .._summarise.summary import Summary, summarise
from .._summarise.windows import Split, read_split
from .._targets.classes.scores import classes_of
from .estimate import aligned
from .reference import Reference, fit_reference, read_like

WINDOW_SAMPLE = 20_000  # smaller than an estimate's, as there may be 1,000 windows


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
    progress: bool = False,
) -> Timeline:
    """`estimate_risk` for each window, with alerts.

    Parameters
    ----------
    times, every, rows, segments
        The windows: ``every`` span of ``times`` (``"15min"``, ``"6h"``, ``"1d"``, ``"1w"``,
        ``"1mo"``; in UTC), or each run of ``rows`` rows; or each of the ``segments``; or both.
    alerts
        Limits such as ``"f1 < 0.7"``, ``"recall[fraud] < 0.5"`` or ``"cost > 0.3"``.
    min_accuracy, max_risk, tolerance
        Two such limits. Without ``alerts``, a window also alerts if its accuracy's interval parts
        from the baseline's by more than ``tolerance``.
    costs
        (true class, predicted class), for the metric ``cost``.
    labels, random_labels
        ``(rows, y)``: whatever labels have come in. They are checked against the scores, and
        reweighted by them if they are not random, or ``random_labels`` is False.
    date_order
        ``"dmy"``, ``"mdy"`` or ``"ymd"``, for times such as ``"01/02/24"``.
    progress
        Shows a bar.
    views, reference, model, features, kind, classes, loss, offset
        As for `estimate_risk`.
    weights, allow_missing, threshold, level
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
    given = {"model": model, "offset": offset, "weights": weights, "allow_missing": allow_missing}
    scores = read_like(reference, views, kind, classes, loss=loss, features=features, **given)
    split, by = read_split(scores, times, every, rows, segments, date_order)
    scores.check()
    windows = dict(split.groups(len(scores), 0, by)) if len(scores) else {}
    by_row = None if labels is None else labels_by_row(scores, labels)

    def rows_of(key: Hashable) -> tuple[Summary, Rows | None]:
        own = scores.subset(windows[key])
        summary = summarise(own, WINDOW_SAMPLE, generator(0))
        late = by_row and by_row.take(windows[key])
        if late is None or not len(known := np.flatnonzero(late.known)):
            return summary, None
        known = generator(0).permutation(known)[: summary.sample_size]
        return summary, replace(own.take(known), y=late.y[known])

    known = fit_reference(reference, scores.schema, allow_missing)
    costs = read_costs(costs, scores.schema.target.names)
    request = Request(
        level=level, reference=known, random_labels=random_labels, threshold=threshold, costs=costs
    )
    watch = Watch(split, scores.schema, request, rules, windows)
    keys = import_extra("tqdm", "files").tqdm(windows, unit=" windows") if progress else windows
    return watch.timeline({key: watch.window(*rows_of(key)) for key in keys})


class Watch:
    """Judges one window at a time, and then all of them together."""

    def __init__(
        self,
        split: Split,
        schema: Schema,
        request: Request,
        rules: Rules,
        keys: Collection[Hashable],
    ) -> None:
        if not keys:
            raise InputError("there are no rows")
        rules.check(replace(classes_of(schema), costs=request.costs))
        if not (schema.views or request.reference):
            raise InputError(f"to monitor one model, pass a labelled {option('reference')}")
        self.split, self.level, self.keys = split, request.level, split.in_order(list(keys))
        self.rules = replace(rules, has_costs=request.costs is not None)
        # Bonferroni's: some one of many segments would otherwise look bad by chance.
        level = 1 - (1 - request.level) / len(set(map(split.segment, keys)))
        self.request = replace(request, level=level, remedies=("reference", "labels", "features"))

    def window(self, summary: Summary, labelled: Rows | None) -> Window:
        """Without its title and state."""
        if not summary.sample.mass.any():
            return Window("", summary.n_rows, None)
        summary, request = aligned(summary, replace(self.request, labelled=labelled))
        blind, labelled = replace(request, labelled=None), request.labelled
        guide = too_short(summary, blind) or guide_for(summary, blind, generator(0))
        report = self._kept(assemble(guide, blind, summary.n_rows))
        if labelled is None or not labelled.mass.any():
            return Window("", summary.n_rows, report)
        corrected = with_labels(guide, labelled, reweigh=not request.random_labels, sharpen=False)
        other = self._kept(assemble(corrected, request, summary.n_rows))
        codes = {each.code for each in other.findings}
        if "labels_not_random" in codes:
            return Window("", summary.n_rows, other, n_labels=len(labelled))
        estimated, measured = (
            {str(x): x.of(each) for x in self.rules.figures} for each in (report, other)
        )
        window = Window("", summary.n_rows, other, n_labels=len(labelled), measured=measured)
        if report.verdict == "unreliable":
            return window
        overrule = "labels_contradict" in codes or self.rules.labels_overrule(report, other)
        return replace(window, report=other if overrule else report, estimated=estimated)

    def _kept(self, report: Report) -> Report:
        return replace(report._without_rows(metrics=True), level=self.level)

    def timeline(self, windows: Mapping[Hashable, Window]) -> Timeline:
        split, found = self.split, []
        for key in self.keys:
            window = windows.get(key) or Window("", 0, None)
            segment = split.segment(key) if split.ordered else None
            found.append(replace(window, label=split.title(key, window.n_rows), segment=segment))
        if not any(window.report for window in found):
            n = sum(window.n_rows for window in found)
            raise InputError(
                f"weights: each of the {n:,} rows has the weight 0, from the first to the last"
            )
        baseline = self._baseline(found)
        for i, window in enumerate(found):
            if report := window.report:
                alerts, state = (
                    self.rules.alerts(report, baseline),
                    self.rules.state(report, baseline),
                )
                found[i] = replace(window, alerts=tuple(alerts), state=state)
        return summed_up(Timeline(tuple(found), baseline, split.ordered, _rules=self.rules))

    def _baseline(self, windows: list[Window]) -> Estimate | None:
        if reference := self.request.reference:
            schema = reference.rows.schema.deciding(self.request.threshold)
            return reference.conformed(schema).accuracy.interval(self.level)
        candidates = windows if self.split.ordered else sorted(windows, key=lambda w: -w.n_rows)
        reports = (window.report for window in candidates if window.report)
        return next((x.accuracy for x in reports if x.verdict != "unreliable"), None)
