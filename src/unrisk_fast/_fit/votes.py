"""A latent class model of votes, some of them missing (Dawid and Skene, 1979)."""

from dataclasses import dataclass

import numpy as np
import scipy

from .._core.arrays import Array
from .._core.numerics import softmax

SMOOTHING = 1.0  # pseudo-votes per voter and class, spread as the voter's overall accuracy says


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
    (n, n_voters), k = votes.shape, n_classes
    row, voter = np.nonzero(votes >= 0)
    cells = (row, voter * k + votes[row, voter])
    ballots = scipy.sparse.csr_array((np.ones(len(row)), cells), (n, n_voters * k))
    weight = np.ones((n, 1)) if weights is None else weights[:, None]
    posterior = ballots @ np.tile(np.eye(k), (n_voters, 1)) + 1e-3
    posterior = posterior / posterior.sum(1, keepdims=True) if start is None else start
    for _ in range(1000):
        mass = posterior * weight
        counts = (ballots.T @ mass).reshape(n_voters, k, k).transpose(0, 2, 1)
        right, cast = np.einsum("vcc->v", counts), counts.sum((1, 2))
        pooled = (right.sum() + 1) / (cast.sum() + 2)
        accuracy = ((right + 2 * pooled) / (cast + 2))[:, None, None]
        usual = np.where(np.eye(k), accuracy, (1 - accuracy) / (k - 1))
        confusion = counts + SMOOTHING * usual
        confusion /= confusion.sum(2, keepdims=True)
        shares = (mass.sum(0) + 1e-3) / (mass.sum() + 1e-3 * k)
        evidence = ballots @ np.log(confusion).transpose(0, 2, 1).reshape(-1, k)
        posterior, last = softmax(evidence + np.log(shares), axis=1), posterior
        if converged := bool(np.abs(posterior - last).max() < 1e-5):
            break
    return VoteModel(shares, confusion, counts, posterior, converged)


def excess_agreement(votes: Array, model: VoteModel) -> tuple[Array, Array, Array, Array]:
    """For each pair of voters: how often they agree, how much more that is than the model expects,
    that as a binomial z, and the number of rows on which both voted."""
    cast = (votes >= 0).astype(np.float32)
    ballots = ((votes == c).astype(np.float32) for c in range(len(model.shares)))
    shared, agreed = cast.T @ cast, sum(x.T @ x for x in ballots)
    weighted = (model.confusion * np.sqrt(model.shares)[:, None]).reshape(len(shared), -1)
    expected = (weighted @ weighted.T).clip(1e-3, 1 - 1e-3)
    excess = (agreement := agreed / np.maximum(shared, 1)) - expected
    return agreement, excess, excess * np.sqrt(shared / (expected * (1 - expected))), shared
