"""The main job: one estimate for all the rows."""

from dataclasses import replace
from typing import Any

from .._check.decisions import read_costs
from .._check.labelled import rereadable, y_of
from .._check.scores import Scores
from .._core.errors import check_count, warn_unless_reliable
from .._core.numerics import Seed, generator
from .._judge.aligned import aligned
from .._judge.choose import Request, choose, with_plan, working_model_for
from .._report.alerts import Rules
from .._report.report import Report, assemble
from .._summarise.summary import SAMPLE_SIZE, Summary, summarise
from ..kernels._backend import using_threads
from .reference import Reference, fit_reference, read_like, threshold_of
from .sources import Arrays, Planned, Source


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
    groups: Any = None,
    allow_missing: bool = False,
    threshold: float | None = None,
    level: float = 0.95,
    sample_size: int = SAMPLE_SIZE,
    rng: Seed = 0,
    threads: int | None = None,
) -> Report:
    """Estimates a classifier's risk and accuracy from its unlabelled scores: from three views
    (Theorem 2.2), or from one ``model`` with its ``features`` and a labelled ``reference``. For one
    model that predicts values, it estimates the MAE, the RMSE and so on.

    Parameters
    ----------
    views
        Three or more (rows, classes) arrays that are independent given the true class: a list,
        a mapping by name, or a table with columns ``<view>_<class>``. Their sum is judged.
    kind
        ``"logits"``, ``"probabilities"``, ``"votes"``, or a regression's ``"values"``. By default
        it is recognised; values only by a reference or labels.
    classes
        The class of each column. With two classes, the second one's column is enough.
    loss, offset
        ``"log"``, ``"squared"``, or ``"additive"``: ``offset[row] - sum(view[row, y])``.
    method
        ``"auto"``; or for the risk, the paper's ``"power"`` or ``"lbfgs"``.
    model
        One model's (rows, classes) scores or predicted values, to be judged. Any views then only
        tell the classes.
    features
        That model's inputs or embedding, without views: an array, a sparse matrix, or a pandas,
        Polars or Arrow table with any text and gaps. `Report.shift` then names what changed.
    reference
        Labelled rows from before the shift, as a `Reference`, or as the start of the tuple
        ``(views, y, model, features, groups)``. One model, and dependent views, need one.
    labels, random_labels
        ``(rows, y)``: the true outcomes of a few rows. They settle which class is which and, if
        they are a random sample, give intervals that hold whatever the dependence.
    weights
        For a log that was sampled unevenly: how many rows each one stands for.
    groups
        An id for each row that is the same where rows belong together, as one customer's do. The
        intervals then allow for rows that are alike, or wrong, together.
    allow_missing
        Accepts a view that is absent from a row: all NaN, or no vote. The others are summed.
    threshold
        For two classes: the second is predicted from this probability up. The risk is unchanged.
    sample_size
        The rows on which the estimator is fitted and tested. The figures then use every row,
        except one model's after a fault or a drift; `Report.rows_used` has the counts.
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
    reference = rereadable(reference)
    labels = rereadable(labels)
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
    with using_threads(threads):
        report = estimate_on(
            Arrays.of(scores, labels),
            reference=reference,
            method=method,
            level=level,
            random_labels=random_labels,
            threshold=threshold,
            sample_size=sample_size,
            rng=rng,
        )
    warn_unless_reliable(report.verdict, report.reasons)
    return report


def estimate_on(
    source: Source,
    *,
    reference: Any,
    method: str,
    level: float,
    random_labels: bool,
    threshold: float | None,
    sample_size: int,
    costs: Any = None,
    rules: Rules | None = None,
    rng: Seed = 0,
) -> Report:
    """Any ``rules`` that will be applied to the report are checked before the fit."""
    request = Request(
        method, level, random_labels=random_labels, remedies=source.remedies, threshold=threshold
    )
    check_count("sample_size", sample_size)
    draws = generator(rng)
    summary, labelled, planned = source.sampled(sample_size, draws, moments=method != "auto")

    schema = summary.schema
    costs = read_costs(costs, schema.target)
    if rules:
        rules.check(schema.target.with_costs(costs))
    fitted = fit_reference(reference, schema, source.allow_missing)
    request = replace(request, reference=fitted, labelled=labelled, costs=costs)
    request = replace(request, threshold=threshold_of(reference, schema, threshold))
    if planned:
        return _report_on_plan(summary, request, planned)
    return report_on(summary, request, draws)


def _report_on_plan(summary: Summary, request: Request, planned: Planned) -> Report:
    """As in `Plan.estimate`, the working model sees only the sample, and none of the labels."""
    summary, request = aligned(replace(summary, replay=None), request)
    assert request.labelled
    working_model = working_model_for(summary, replace(request, labelled=None), generator(0))
    judgement = with_plan(working_model, request.labelled, planned.weights, planned.n_missing)
    return assemble(judgement, request, summary.n_rows)


def report_on(summary: Summary, request: Request, rng: Seed = 0) -> Report:
    """Fits, judges and reports. It does not warn: each caller passes the verdict on in its way."""
    summary, request = aligned(summary, request)
    return assemble(choose(summary, request, generator(rng)), request, summary.n_rows)


def report_on_scores(scores: Scores, rng: Seed, level: float = 0.95) -> Report:
    draws = generator(rng)
    return report_on(summarise(scores, SAMPLE_SIZE, draws), Request(level=level), draws)
