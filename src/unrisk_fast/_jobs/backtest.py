"""Every method's error on labelled history."""

from typing import Any

import numpy as np

from .._core.errors import InputError
from .._core.series import collected
from .._data.rows import Labels
from .._monitor.backtest import Backtest, LabelledWindows, run_backtest
from .._monitor.split import Split, read_split
from .._summarise.summary import SAMPLE_SIZE
from .reference import Reference, fit_reference, read_like
from .sources import Arrays, Stream


def backtest(
    views: Any = None,
    y: Any = None,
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
    weights: Any = None,
    groups: Any = None,
    allow_missing: bool = False,
    date_order: str | None = None,
) -> Backtest:
    """Hides each window's labels, and compares our estimate of its accuracy or MAE, and those of
    the usual methods, with the truth.

    Parameters
    ----------
    y
        The true class or value of each row.
    times, every, rows, segments, date_order
        The windows, as for `monitor`.
    reference
        Without one, the first window is that.
    views, model, features, kind, classes, weights, groups, allow_missing
        As for `estimate_risk`.

    Returns
    -------
    Backtest
        Each method's error in each window.

    Examples
    --------
    >>> ur.backtest(views, y, rows=1000).mean_errors["unrisk"] < 0.01
    True
    """
    if y is None:
        raise InputError("a backtest needs y, the true class or value of each row")
    y = collected(y, "y")
    scores = read_like(
        reference,
        views,
        kind,
        classes,
        model=model,
        features=features,
        weights=weights,
        groups=groups,
        allow_missing=allow_missing,
        y=y,
    )
    labels = Labels(scores.labels(y), np.ones(len(scores), bool))
    split, by = read_split(scores, times, every, rows, segments, date_order)
    return backtest_on(Arrays(scores, labels, by), split, reference)


def backtest_on(source: Stream, split: Split, reference: Any) -> Backtest:
    """Every row of the source must have a label."""
    windows = LabelledWindows(split, SAMPLE_SIZE)
    schema = source.fill(windows)
    fitted = fit_reference(reference, schema, source.allow_missing)
    return run_backtest(windows, fitted, source.shows_progress)
