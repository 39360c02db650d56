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

# `cot` weighs the transport cost so many times as much as the entropy of the transport plan, and
# finds that plan in so many of Sinkhorn's steps.
TRANSPORT_SHARPNESS = 30
TRANSPORT_STEPS = 200


class _Calibrated(NamedTuple):
    """One model after temperature scaling on the reference."""

    target: Array
    """Its (classes, rows) probabilities on the unlabelled rows."""
    reference: Array
    """The same on the reference."""
    accuracy: float
    """Its accuracy on the reference."""
    shares: Array
    """The reference's class mix."""


def _read(scores: Any, name: str, classes: Any) -> Rows:
    rows = read_scores({name: scores}, classes=classes, fewest_views=1).checked_rows()
    if rows.schema.kind == "votes" or not len(rows):
        raise InputError(f"{name} must hold one or more rows of logits or probabilities")
    return rows


def _logits(rows: Rows) -> Array:
    """Returns (classes, rows) in float64."""
    return rows.total().widened().values()


def _calibrated(scores: Any, reference: Any, y: Any, classes: Any) -> _Calibrated:
    common_index({"reference": reference, "y": y})
    labelled = _read(reference, "reference", classes)
    names = labelled.schema.target.names
    rows = _read(scores, "scores", names)
    labelled = replace(labelled, y=read_labels(y, names, len(labelled), "y"))
    reference_logits = _logits(labelled)
    temperature = fit_temperature(reference_logits, labelled.labels)
    return _Calibrated(
        target=softmax(temperature * _logits(rows)),
        reference=softmax(temperature * reference_logits),
        accuracy=true_accuracy(labelled),
        shares=sweep(mean(one_hot(labelled)))[0],
    )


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
    model = _calibrated(scores, reference, y, classes)
    change = model.target.max(0).mean() - model.reference.max(0).mean()
    return float(np.clip(model.accuracy + change, 0, 1))


def atc(scores: Any, reference: Any, y: Any, *, classes: Any = None) -> float:
    """Average thresholded confidence (Garg et al., 2022): the share of rows whose confidence
    passes a threshold. The threshold is set so that, on the reference, this share is the accuracy.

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
    model = _calibrated(scores, reference, y, classes)
    threshold = np.quantile(model.reference.max(0), 1 - model.accuracy)
    return float(np.mean(model.target.max(0) >= threshold))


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
    model = _calibrated(scores, reference, y, classes)
    gain = TRANSPORT_SHARPNESS * model.target
    shift = balancing_shift(gain, model.shares + 1e-12, np.ones(gain.shape[1]), TRANSPORT_STEPS)
    plan = softmax(gain + shift[:, None])
    return float((plan * model.target).sum(0).mean())


def predictive_entropy(scores: Any) -> float:
    """The log loss that the model expects of itself.

    Parameters
    ----------
    scores
        (rows, classes) logits or probabilities.

    Returns
    -------
    float
        The loss, in nats.

    Examples
    --------
    >>> round(predictive_entropy([[0.5, 0.5]]), 4)
    0.6931
    """
    log_p = log_softmax(_logits(_read(scores, "scores", None)))
    return float(-(np.exp(log_p) * log_p).sum(0).mean())
