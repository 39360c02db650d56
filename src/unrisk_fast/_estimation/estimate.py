"""The main job, on rows in memory."""

from typing import Any

import numpy as np

from .._arrays import Seed, as_rectangle, generator
from .._errors import InputError, check_between, check_choice, check_count
from .._scores.gate import Scores, read_labels, read_scores
from .._scores.summary import SAMPLE_SIZE, summarise
from .pipeline import METHODS, Labelled, make_report, warn_unless_reliable
from .reference import Reference, classes_of, fit_reference
from .report import Report


def estimate_risk(
    views: Any,
    *,
    kind: str = "auto",
    classes: Any = None,
    loss: str = "log",
    offset: Any = None,
    method: str = "auto",
    model: Any = None,
    reference: Reference | tuple[Any, ...] | None = None,
    labels: tuple[Any, Any] | None = None,
    random_labels: bool = True,
    level: float = 0.95,
    sample_size: int = SAMPLE_SIZE,
    rng: Seed = 0,
    threads: int | None = None,
) -> Report:
    """Estimates a classifier's risk and accuracy from its unlabelled scores (Theorem 2.2).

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
        Scores to judge instead of the views' sum. The views are then only witnesses.
    reference
        Labelled rows from before the shift, as ``(views, y)``, ``(views, y, model)`` or a
        `Reference`. Views that depend on each other need one.
    labels, random_labels
        ``(rows, y)``: the true classes of a few rows. They settle which class is which and, if
        they are a random sample, give intervals that hold whatever the dependence.
    sample_size
        The rows on which the mixture is fitted and tested. The risk uses every row.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(3, size=5000)
    >>> report = estimate_risk([2 * np.eye(3)[y] + rng.normal(size=(5000, 3)) for _ in range(3)])
    >>> report.verdict, round(report.accuracy.value, 2)
    ('reliable', 0.99)
    """
    check_choice("method", method, METHODS)
    check_between("level", level, 0, 1)
    check_count("sample_size", sample_size)
    classes = classes_of(reference) if classes is None else classes
    scores = read_scores(views, kind=kind, classes=classes, loss=loss, model=model, offset=offset)
    draws = generator(rng)
    summary = summarise(scores, sample_size, draws, threads)
    fitted = fit_reference(reference, scores.schema)
    labelled = None if labels is None else _read_labelled(scores, labels, random_labels)
    report = make_report(summary, method, fitted, labelled, level, draws)
    warn_unless_reliable(report.verdict, report.reasons)
    return report


def quiet_report(scores: Scores, rng: Seed, level: float = 0.95) -> Report:
    """For callers that pass the verdict on in their own result."""
    draws = generator(rng)
    return make_report(
        summarise(scores, SAMPLE_SIZE, draws, None), "auto", None, None, level, draws
    )


def _read_labelled(scores: Scores, labels: Any, random: bool) -> Labelled:
    if not isinstance(labels, tuple | list) or len(labels) != 2:
        raise InputError("labels must be (rows, y): row numbers or a mask, and their classes")
    rows = as_rectangle(labels[0], "labels")
    if rows.dtype == bool and rows.shape == (len(scores),):
        rows = np.flatnonzero(rows)
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or not len(rows):
        raise InputError("labels: rows must be one or more row numbers, or a mask over all rows")
    if (outside := (rows < 0) | (rows >= len(scores))).any():
        raise InputError(f"labels: row {rows[outside][0]} is not among the {len(scores)} rows")
    y = read_labels(labels[1], scores.schema.classes, len(rows), "labels")
    rows, first, inverse = np.unique(rows, return_index=True, return_inverse=True)
    if (clash := y != y[first][inverse]).any():
        raise InputError(f"labels: row {rows[inverse][clash][0]} has two different labels")
    return Labelled(scores.take(rows), y[first], random)
