"""The main job, on rows in memory."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .._check.decisions import check_threshold
from .._check.features import with_features
from .._check.labelled import labelled_among
from .._check.scores import Scores
from .._core.errors import check_count, warn_unless_reliable
from .._core.numerics import Seed, generator
from .._data.rows import Rows
from .._judge.choose import Request, choose
from .._report.report import Report, assemble
from .._summarise.summary import SAMPLE_SIZE, Summary, summarise
from ..kernels._backend import using_threads
from .reference import Reference, fit_reference, read_like


def estimate_risk(
    views: Any = None,
    *,
    kind: str = "auto",
    classes: Any = None,
    loss: str = "log",
    offset: Any = None,
    method: str = "auto",
    model: Any = None,
    features: Any = None,
    reference: Reference | tuple[Any, ...] | None = None,
    labels: tuple[Any, Any] | None = None,
    random_labels: bool = True,
    weights: Any = None,
    allow_missing: bool = False,
    threshold: float | None = None,
    level: float = 0.95,
    sample_size: int = SAMPLE_SIZE,
    rng: Seed = 0,
    threads: int | None = None,
) -> Report:
    """Estimates a classifier's risk and accuracy from its unlabelled scores: from three views
    (Theorem 2.2), or from one ``model`` with its ``features`` and a labelled ``reference``.

    Parameters
    ----------
    views
        Three or more (rows, classes) arrays that are independent given the true class: a list,
        a mapping by name, or a table with columns ``<view>_<class>``. Their sum is judged.
    kind
        ``"logits"``, ``"probabilities"``, ``"votes"``, or ``"auto"`` to recognise it.
    classes
        The class of each column. With two classes, the second one's column is enough.
    loss, offset
        ``"log"``, ``"squared"``, or ``"additive"``: ``offset[row] - sum(view[row, y])``.
    method
        ``"auto"``; or for the risk, the paper's ``"power"`` or ``"lbfgs"``.
    model
        One model's (rows, classes) scores, to be judged. Any views are then only witnesses.
    features
        That model's inputs or embedding, without views: an array, a sparse matrix, or a pandas,
        Polars or Arrow table with any text and gaps. `Report.shift` then names what changed.
    reference
        Labelled rows from before the shift, as a `Reference`, or as the start of the tuple
        ``(views, y, model, features)``. One model, and views that depend on each other, need one.
    labels, random_labels
        ``(rows, y)``: the true classes of a few rows. They settle which class is which and, if
        they are a random sample, give intervals that hold whatever the dependence.
    weights
        For a log that was sampled unevenly: how many rows each one stands for.
    allow_missing
        Accepts a view that is absent from a row: all NaN, or no vote. The others are summed.
    threshold
        For two classes: the second is predicted from this probability up. The risk is unchanged.
    sample_size
        The rows on which the mixture is fitted and tested. Every figure then uses every row.
    level
        Of the intervals.
    rng
        A seed or a NumPy generator. The same one gives the same report.
    threads
        By default, all that the process is allowed.

    Returns
    -------
    Report
        It also raises `ReliabilityWarning`, unless its verdict is ``"reliable"``.

    Examples
    --------
    >>> report = ur.estimate_risk(views)
    >>> report.verdict, round(report.accuracy.value, 2)
    ('reliable', 0.99)
    >>> ur.estimate_risk(model=scores, features=x, reference=reference).shift.kind
    'none'
    """
    request = Request(
        method,
        level,
        random_labels=random_labels,
        threshold=threshold,
        remedies=("reference", "labels", "features"),
    )
    check_count("sample_size", sample_size)
    by_row = {"model": model, "offset": offset, "weights": weights, "allow_missing": allow_missing}
    scores = read_like(reference, views, kind, classes, loss=loss, features=features, **by_row)
    with using_threads(threads):
        summary = summarise(scores, sample_size, draws := generator(rng), moments=method != "auto")
        labelled = None if labels is None else labelled_among(scores, labels)
        known = fit_reference(reference, scores.schema, allow_missing)
        report = report_on(summary, replace(request, reference=known, labelled=labelled), draws)
    warn_unless_reliable(report.verdict, report.reasons)
    return report


def report_on(summary: Summary, request: Request, rng: Seed = 0) -> Report:
    """Stages 4 to 6. It does not warn: each caller passes the verdict on in its own way."""
    summary, request = aligned(summary, request)
    return assemble(choose(summary, request, generator(rng)), request, summary.n_rows)


def aligned(summary: Summary, request: Request) -> tuple[Summary, Request]:
    """All the rows with the reference's features, and with the request's threshold."""
    reference, threshold, replay = request.reference, request.threshold, summary.replay
    names = reference.rows.schema.features if reference else ()
    if threshold is not None:
        check_threshold(threshold, summary.schema)
    elif not names:
        return summary, request

    def alike(rows: Rows) -> Rows:
        return (with_features(rows, names, "the reference") if names else rows).deciding(threshold)

    def again() -> Iterator[Scores]:
        assert replay
        return (replace(x, schema=x.schema.deciding(threshold)) for x in replay())

    summary = replace(summary, sample=alike(summary.sample), replay=replay and again)
    reference = reference and reference.conformed(summary.schema)
    return summary, replace(
        request, reference=reference, labelled=request.labelled and alike(request.labelled)
    )


def report_on_scores(scores: Scores, rng: Seed, level: float = 0.95) -> Report:
    draws = generator(rng)
    return report_on(summarise(scores, SAMPLE_SIZE, draws), Request(level=level), draws)
