"""Voters' accuracies from a few random labels, with Dawid and Skene's posterior as the guess."""

from dataclasses import replace

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import softmax
from ..._data.estimate import Mean
from ..._targets.classes.blend import BIAS_RIDGE, LABELS_PER_PARAMETER, SHAPE_RIDGE
from ..._targets.classes.softmax_fit import N_SHAPES, SoftmaxFit, shapes_of
from ..votes import VoteModel
from .estimator import LabelWeights, corrected_mean


def with_labels(
    model: VoteModel, votes: Array, rows: Array, y: Array
) -> tuple[VoteModel, list[Mean]]:
    """Returns the model as the labels ``y`` of those ``rows`` correct it, and each voter's
    accuracy. Voters who share errors make the posterior too sure, so it is recalibrated first."""
    n_classes = len(model.shares)
    one_hot = np.eye(n_classes)
    shapes = shapes_of(np.log(model.posterior + 1e-6))
    ridges = np.full(N_SHAPES, SHAPE_RIDGE)
    recalibration = SoftmaxFit.fitted(shapes[:, rows], y, np.ones(len(y)), ridges, BIAS_RIDGE)
    guess = softmax(recalibration.logits(shapes), 1)
    residuals = one_hot[y] - guess[rows]

    counts = []
    accuracies = []
    for own in votes.T:
        cast = np.flatnonzero(own >= 0)
        checked = np.flatnonzero(own[rows] >= 0)
        checked_votes = own[rows[checked]]
        guessed = guess[cast].T @ one_hot[own[cast]] / len(cast)
        correction = residuals[checked].T @ one_hot[checked_votes] / max(1, len(checked))
        counts.append(len(cast) * (guessed + correction).clip(1e-12))
        chances = guess[rows[checked], checked_votes]
        accuracies.append(_accuracy(np.trace(guessed), chances, checked_votes == y[checked]))

    shares = (guess.mean(0) + residuals.mean(0)).clip(1e-12)
    guess[rows] = one_hot[y]
    tables = np.array(counts)
    confusion = tables / tables.sum(2, keepdims=True)
    model = replace(
        model, shares=shares / shares.sum(), confusion=confusion, counts=tables, posterior=guess
    )
    return model, accuracies


def _accuracy(guessed: float, chances: Array, are_right: Array) -> Mean:
    """``chances`` are the guesses that the voter is right, on its labelled rows."""
    if not len(chances):
        return Mean(guessed, np.inf, 0, np.inf)
    weights = LabelWeights.random(np.ones(len(chances)))
    n_fitted = min(N_SHAPES, len(chances) // LABELS_PER_PARAMETER)
    residuals = are_right - chances
    mean = corrected_mean(guessed, residuals, weights, n_fitted)
    # However sure a guess is, either outcome stays possible.
    surprises = np.array([-chances - 1e-6, 1 - chances + 1e-6])[:, None]
    allowance = weights.allowance(surprises, residuals)
    return mean._replace(allowance=tuple(side[0] for side in allowance))
