"""Voters' accuracies from a few random labels, with Dawid and Skene's posterior as the guide."""

from dataclasses import replace

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import softmax
from ..base import Mean
from ..._targets.classes.softmax_fit import fit_softmax, shapes_of
from ..votes import VoteModel
from .design import Weights
from .guides import RIDGES


def with_labels(
    model: VoteModel, votes: Array, rows: Array, y: Array
) -> tuple[VoteModel, list[Mean]]:
    """Voters who share errors make the posterior too sure, so the labels calibrate it first."""
    k, shapes = len(model.shares), shapes_of(np.log(model.posterior + 1e-6))
    start, ridges = np.append(1.0, np.zeros(2 + k)), np.repeat(RIDGES[::2], [3, k])
    flat = fit_softmax(shapes[:, rows], y, np.ones(len(y)), start, ridges)
    guess = softmax(np.tensordot(flat[:3], shapes, 1) + flat[3:], 1)
    residuals, counts, accuracies = np.eye(k)[y] - guess[rows], [], []
    for own in votes.T:
        cast, seen = np.flatnonzero(own >= 0), np.flatnonzero(own[rows] >= 0)
        right, vote, n = guess[cast, own[cast]], own[rows[seen]], len(seen)
        table = guess[cast].T @ np.eye(k)[own[cast]] / len(cast)
        counts.append(
            len(cast) * (table + residuals[seen].T @ np.eye(k)[vote] / max(1, n)).clip(1e-12)
        )
        if not n:
            accuracies.append(Mean(right.mean(), np.inf, 0, np.inf))
            continue
        weights, misses, chances = (
            Weights.random(np.ones(n)),
            residuals[seen, vote],
            guess[rows[seen], vote],
        )
        error = np.sqrt(weights.variance(misses, min(3, n // 8)))
        jumps = tuple(weights.jumps(np.array([chances, 1 - chances]) + 1e-6))
        accuracies.append(Mean(right.mean() + misses.mean(), error, n, np.inf, jumps=jumps))
    shares, tables = (guess.mean(0) + residuals.mean(0)).clip(1e-12), np.array(counts)
    guess[rows] = np.eye(k)[y]
    confusion = tables / tables.sum(2, keepdims=True)
    return replace(
        model, shares=shares / shares.sum(), confusion=confusion, counts=tables, posterior=guess
    ), accuracies
