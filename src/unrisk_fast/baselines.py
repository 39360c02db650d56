"""The usual label-free estimates, for when one model's scores are all there is.

``scores`` and ``reference`` are one model's (rows, classes) logits or probabilities on the
unlabelled rows and on a labelled set from before the shift; ``y`` is that set's labels.
None of these can tell when it is wrong. `unrisk_fast.backtest` measures them on your history.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ._check.gate import read_scores
from ._check.indexes import common_index
from ._core.arrays import Array
from ._core.errors import InputError
from ._core.names import read_labels
from ._core.numerics import log_softmax, softmax
from ._data.rows import Rows
from ._targets.classes.scores import one_hot, true_accuracy
from ._targets.classes.softmax_fit import balancing_shift, fit_temperature
from .kernels._lazy import mean, sweep

__all__ = ["atc", "calibrated_confidence", "cot", "difference_of_confidences", "predictive_entropy"]


class _Calibrated(NamedTuple):
    target: Array
    reference: Array
    accuracy: float
    shares: Array


def _read(scores: Any, name: str, classes: Any) -> Rows:
    rows = read_scores({name: scores}, classes=classes, fewest_views=1).checked_rows()
    if rows.schema.kind == "votes" or not len(rows):
        raise InputError(f"{name} must hold one or more rows of logits or probabilities")
    return rows


def _calibrated(scores: Any, reference: Any, y: Any, classes: Any) -> _Calibrated:
    common_index({"reference": reference, "y": y})
    known = _read(reference, "reference", classes)
    rows = _read(scores, "scores", known.schema.target.names)
    known = replace(known, y=read_labels(y, known.schema.target.names, len(known), "y"))
    target, before = (each.total().widened().values() for each in (rows, known))
    temperature, shares = fit_temperature(before, known.labels), sweep(mean(one_hot(known)))[0]
    target, before = (softmax(temperature * x) for x in (target, before))
    return _Calibrated(target, before, true_accuracy(known), shares)


def calibrated_confidence(scores: Any, reference: Any, y: Any, *, classes: Any = None) -> float:
    """Accuracy as the mean top probability, after temperature scaling on the reference.

    Parameters
    ----------
    scores, reference, y, classes
        As for `atc`.

    Returns
    -------
    float
        The accuracy.

    Examples
    --------
    >>> round(ur.baselines.calibrated_confidence(scores[:1500], scores[1500:], y[1500:]), 1)
    1.0
    """
    return float(_calibrated(scores, reference, y, classes).target.max(0).mean())


def difference_of_confidences(scores: Any, reference: Any, y: Any, *, classes: Any = None) -> float:
    """The reference's accuracy, moved by the change in confidence (Guillory et al., 2021).

    Parameters
    ----------
    scores, reference, y, classes
        As for `atc`.

    Returns
    -------
    float
        The accuracy.

    Examples
    --------
    >>> round(ur.baselines.difference_of_confidences(scores[:1500], scores[1500:], y[1500:]), 1)
    1.0
    """
    found = _calibrated(scores, reference, y, classes)
    change = found.target.max(0).mean() - found.reference.max(0).mean()
    return float(np.clip(found.accuracy + change, 0, 1))


def atc(scores: Any, reference: Any, y: Any, *, classes: Any = None) -> float:
    """Average thresholded confidence (Garg et al., 2022): the share of rows above the confidence
    that as many reference rows pass as are right.

    Parameters
    ----------
    scores, reference
        The model's (rows, classes) logits or probabilities on the unlabelled rows, and on a
        labelled set from before the shift.
    y, classes
        That set's labels, and the class of each column.

    Returns
    -------
    float
        The accuracy.

    Examples
    --------
    >>> round(ur.baselines.atc(scores[:1500], scores[1500:], y[1500:]), 1)
    1.0
    """
    found = _calibrated(scores, reference, y, classes)
    threshold = np.quantile(found.reference.max(0), 1 - found.accuracy)
    return float(np.mean(found.target.max(0) >= threshold))


def cot(scores: Any, reference: Any, y: Any, *, classes: Any = None) -> float:
    """Confidence optimal transport (Lu et al., 2023), with an entropic plan: the mean probability
    of the classes that the rows get when the reference's class mix is imposed on them.

    Parameters
    ----------
    scores, reference, y, classes
        As for `atc`.

    Returns
    -------
    float
        The accuracy.

    Examples
    --------
    >>> round(ur.baselines.cot(scores[:1500], scores[1500:], y[1500:]), 1)
    1.0
    """
    found = _calibrated(scores, reference, y, classes)
    gain = 30 * found.target
    plan = softmax(
        gain
        + balancing_shift(gain, found.shares + 1e-12, np.ones(gain.shape[1]), steps=200)[:, None]
    )
    return float((plan * found.target).sum(0).mean())


def predictive_entropy(scores: Any) -> float:
    """The log loss that the model expects of itself.

    Parameters
    ----------
    scores
        (rows, classes) logits or probabilities.

    Returns
    -------
    float
        In nats.

    Examples
    --------
    >>> round(predictive_entropy([[0.5, 0.5]]), 4)
    0.6931
    """
    log_p = log_softmax(_read(scores, "scores", None).total().widened().values())
    return float(-(np.exp(log_p) * log_p).sum(0).mean())
