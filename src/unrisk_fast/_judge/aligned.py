"""Brings the rows, their labels and the reference to one schema before anything is fitted."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from .._check.decisions import check_threshold
from .._check.features import with_features
from .._check.rounding import unrounded
from .._check.scores import Scores
from .._data.rows import Rows
from .._summarise.population import Replay, miss_correlation
from .._summarise.summary import Summary
from .choose import Request


def aligned(summary: Summary, request: Request) -> tuple[Summary, Request]:
    """Returns both with the reference's features and the request's threshold in all their rows.
    The reference also shows how far the rows of a group err together."""
    reference = request.reference
    threshold = request.threshold
    features = reference.rows.schema.features if reference else ()
    if reference and summary.sample.groups is not None:
        summary = replace(summary, miss_correlation=miss_correlation(reference.rows))
    if threshold is not None:
        check_threshold(threshold, summary.schema)
    elif not features:
        return summary, request

    def conformed(rows: Rows) -> Rows:
        if reference and features:
            rows = with_features(rows, features, "the reference")
            rows = replace(rows, features=unrounded(rows.features, reference.rows.features))
        return rows.deciding(threshold)

    replay = partial(_deciding, summary.replay, threshold) if summary.replay else None
    summary = replace(summary, sample=conformed(summary.sample), replay=replay)
    if reference:
        request = replace(request, reference=reference.conformed(summary.schema))
    if request.labelled:
        request = replace(request, labelled=conformed(request.labelled))
    return summary, request


def _deciding(replay: Replay, threshold: float | None) -> Iterator[Scores]:
    for scores in replay():
        yield replace(scores, schema=scores.schema.deciding(threshold))
