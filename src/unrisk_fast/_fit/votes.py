"""A latent class model of votes, some of them missing (Dawid and Skene, 1979)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from .._core.arrays import Array
from .._core.numerics import softmax

# Each voter gets so many pseudo-votes in each class, spread as the voter's overall accuracy says.
SMOOTHING = 1.0
# EM ends after so many steps, or when no row's posterior changes by the tolerance.
MAX_ITERATIONS = 1000
TOLERANCE = 1e-5


@dataclass(frozen=True)
class VoteModel:
    shares: Array
    confusion: Array
    """(voters, true class, vote), each row summing to 1."""
    counts: Array
    """The same in expected votes, before smoothing."""
    posterior: Array
    """(rows, classes)"""
    converged: bool


def fit_votes(
    votes: Array, n_classes: int, weights: Array | None = None, start: Array | None = None
) -> VoteModel:
    """Maximises prod_i sum_c share[c] prod_v confusion[v, c, vote[i, v]] by EM, from the majority
    vote. ``votes`` is (rows, voters) with -1 for a missing vote."""
    n_rows, n_voters = votes.shape
    k = n_classes
    # A row of ``ballots`` holds one indicator for each voter and class.
    row, voter = np.nonzero(votes >= 0)
    cells = (row, voter * k + votes[row, voter])
    ballots = scipy.sparse.csr_array((np.ones(len(row)), cells), (n_rows, n_voters * k))
    weight = np.ones((n_rows, 1)) if weights is None else weights[:, None]
    if start is None:
        tallies = ballots @ np.tile(np.eye(k), (n_voters, 1)) + 1e-3
        start = tallies / tallies.sum(1, keepdims=True)

    posterior = start
    for _ in range(MAX_ITERATIONS):
        mass = posterior * weight
        counts = (ballots.T @ mass).reshape(n_voters, k, k).transpose(0, 2, 1)
        confusion = _smoothed_confusion(counts)
        shares = (mass.sum(0) + 1e-3) / (mass.sum() + 1e-3 * k)

        previous = posterior
        evidence = ballots @ np.log(confusion).transpose(0, 2, 1).reshape(-1, k)
        posterior = softmax(evidence + np.log(shares), axis=1)
        converged = bool(np.abs(posterior - previous).max() < TOLERANCE)
        if converged:
            break
    return VoteModel(shares, confusion, counts, posterior, converged)


def _smoothed_confusion(counts: Array) -> Array:
    """Shrinks each voter's matrix towards one with that voter's accuracy in every class. That
    accuracy is itself shrunk, by two votes, towards the accuracy of all the voters."""
    k = counts.shape[1]
    right = np.einsum("vcc->v", counts)
    cast = counts.sum((1, 2))
    pooled = (right.sum() + 1) / (cast.sum() + 2)
    accuracy = ((right + 2 * pooled) / (cast + 2))[:, None, None]
    prior = np.where(np.eye(k), accuracy, (1 - accuracy) / (k - 1))
    confusion = counts + SMOOTHING * prior
    confusion /= confusion.sum(2, keepdims=True)
    return confusion


class ExcessAgreement(NamedTuple):
    """Each array is (voters, voters)."""

    agreement: Array
    """How often two voters agree."""
    excess: Array
    """How much more often that is than the model expects."""
    z: Array
    """The excess in binomial standard errors."""
    shared: Array
    """The number of rows on which both voted."""


def excess_agreement(votes: Array, model: VoteModel) -> ExcessAgreement:
    cast = (votes >= 0).astype(np.float32)
    shared = cast.T @ cast
    ballots = ((votes == c).astype(np.float32) for c in range(len(model.shares)))
    agreement = sum(for_class.T @ for_class for for_class in ballots) / np.maximum(shared, 1)

    weighted = (model.confusion * np.sqrt(model.shares)[:, None]).reshape(len(shared), -1)
    expected = (weighted @ weighted.T).clip(1e-3, 1 - 1e-3)
    excess = agreement - expected
    z = excess * np.sqrt(shared / (expected * (1 - expected)))
    return ExcessAgreement(agreement, excess, z, shared)
