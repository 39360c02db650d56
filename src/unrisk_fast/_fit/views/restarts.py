"""Other starts for the mixture's fit, so that it does not lose a class."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import effective_count, thinned
from ..._data.rows import Rows
from ...kernels._api import third_moment
from ...kernels._lazy import Lazy, on_rows, stack
from ..votes import fit_votes
from .canonical import Agreement, canonical, whitened
from .decomposition import by_power_method
from .fitting import CLEAR_CLASS, CLEAR_GAIN, MOST_FREE_CLASSES, Refiner, fit_shared, kish_rows
from .mixture import Likelihood, Mixture

# Both of these are shares of 1 / k. In an irregular fit, a class under the first may have lost rows
# to another. In any fit, a class under the second may have been lost altogether.
AILING = 0.6
DEAD = 0.1
# A rare class starts at this share of the commonest. The solver reaches a true share of 0.0001
# or of 0.03 alike from there.
RARE_START = 0.003
# This factor turns the moments' unmixed indicators, which are about 0 or 1, into logits.
START_SHARPNESS = 3
# Scores are like votes if the top score's lead has a spread of under this share of its mean.
EVEN_LEADS = 0.15
# The logits of a model of votes are matched on at most so many rows with each vote.
ROWS_PER_VOTE = 50


def fit_rare(statistics: list[Lazy], k: int, common: Iterable[int]) -> Mixture | None:
    """Looks for classes that are too rare to show in the views' correlations.

    It returns the best fit that starts with nearly all rows in one of the ``common`` classes, or
    None if that fit does not clearly show any other class.
    """
    by_evidence = {}
    for c in common:
        fit = fit_shared(statistics, k, np.where(np.arange(k) == c, 1, RARE_START))
        by_evidence[Likelihood(fit, statistics).evidence] = fit
    most = max(by_evidence, default=0)
    return by_evidence[most] if most > CLEAR_CLASS + 2 * k else None


def revived(fit: Mixture, refiner: Refiner) -> Mixture:
    """Returns the fit, or a rival that recovers a class which the fit let shrink.

    After a strong shift, or in the middle of an ordinal scale, a class's score does not single it
    out. The class then shrinks before its weights are free to find it. One rival holds the shares
    nearly equal until they are free, and another starts from the tensor power method.
    """
    if not refiner.allows_dense:
        return fit
    k = refiner.k
    if fit.irregular and fit.shares.min() < AILING / k:
        fit = _against_even_shares(fit, refiner)

    n_alive = int((fit.shares > DEAD / k).sum())
    start = _start_from_moments(refiner.train, k, n_alive) if n_alive < k else None
    if start is None:
        return fit
    rival = refiner.dense(start)
    return rival if refiner.gain(rival, fit) > 3 * CLEAR_GAIN else fit


def _against_even_shares(fit: Mixture, refiner: Refiner) -> Mixture:
    even = refiner(fit_shared(refiner.statistics, refiner.k, evenness=1), evenness=1)
    rival = refiner.dense(even)
    # Splitting a class in two costs no likelihood, so the rival must also tell k classes apart.
    noise = 2 / np.sqrt(kish_rows(refiner.test))
    needed = max(_weakest_correlation(fit, refiner.test), noise)
    separates = _weakest_correlation(rival, refiner.test) > needed
    return rival if separates and refiner.gain(rival, fit) > -CLEAR_GAIN else fit


def _weakest_correlation(mixture: Mixture, statistics: list[Lazy]) -> float:
    """Returns the mean over pairs of views of the least canonical correlation between their class
    probabilities. Those sum to 1, so the very last correlation is always 0 and does not count."""
    agreement = Agreement([logits.softmax()[0] for logits in mixture.logits(statistics)])
    return float(np.mean([pair.correlations[-2] for pair in agreement.pairs.values()]))


def _start_from_moments(statistics: list[Lazy], k: int, n_alive: int) -> Mixture | None:
    """Returns a start from the tensor power method on the first three views, or None unless they
    agree on more classes than are alive."""
    n_statistics = len(statistics[0])
    views = whitened(statistics[:3])
    pairs = [canonical(views[v], views[v - 1]) for v in range(3)]
    noise = 2 * np.sqrt(n_statistics / kish_rows(statistics))
    if min(pair.correlations[n_alive - 1] for pair in pairs) < 2 * noise:
        return None

    # Each view is reduced to its k - 1 leading canonical variables and a constant.
    maps = [pair.left[:, : k - 1].T @ view.whitener for pair, view in zip(pairs, views)]
    a, b, c = (stack([matrix @ x, x.constant(1.0)]) for matrix, x in zip(maps, statistics))
    tensor = third_moment(a.by_weight().values().T, b.values().T, c.values().T)
    components = by_power_method(tensor, k, 0)

    weights = np.zeros((len(statistics), k, n_statistics))
    biases = np.zeros((len(statistics), k))
    for v, means in enumerate(components.means):
        unmixer = START_SHARPNESS * np.linalg.pinv(means, 1e-3)
        weights[v] = unmixer[:, :-1] @ maps[v]
        biases[v] = unmixer[:, -1]
    return _dense_mixture(weights, biases, np.zeros(k), statistics, irregular=True)


def best_for_votes(fit: Mixture, rows: Rows, statistics: list[Lazy]) -> Mixture:
    """Returns the fit, or Dawid and Skene's if the scores are like votes and it clearly gains.

    Votes have few values, so the likelihood has ridges on which L-BFGS stalls.
    """
    k = rows.width
    n_views = len(statistics)
    scores = rows.scores[:, :n_views]
    if k > MOST_FREE_CLASSES or not all(map(_is_like_votes, scores.swapaxes(0, 1))):
        return fit
    rival = _from_votes(np.where(scores.any(2), scores.argmax(2), -1), rows, statistics)
    gain = Likelihood(rival, statistics).evidence - Likelihood(fit, statistics).evidence
    more_weights = n_views * k * (k - 2)
    return rival if gain > CLEAR_GAIN + more_weights else fit


def _is_like_votes(scores: Array) -> bool:
    top_two = np.sort(scores[thinned(len(scores), 200)])[:, -2:]
    leads = np.diff(top_two.astype(float))
    leads = leads[leads > 0]
    return bool(len(leads)) and bool(leads.std() < EVEN_LEADS * leads.mean())


def _from_votes(votes: Array, rows: Rows, statistics: list[Lazy]) -> Mixture:
    """Returns Dawid and Skene's fit as a mixture. Least squares finds the weights whose logits are
    log share[c] + log confusion[v, c, vote]."""
    k = rows.width
    patterns, codes = np.unique(votes, axis=0, return_inverse=True)
    mass = rows.mass * effective_count(rows.mass) / rows.mass.sum()
    model = fit_votes(patterns, k, np.bincount(codes.ravel(), mass))
    log_shares = np.log(model.shares)

    solutions = []
    for of_view, confusion, x in zip(votes.T, model.confusion, statistics):
        by_vote = [np.flatnonzero(of_view == vote)[:ROWS_PER_VOTE] for vote in range(-1, k)]
        sample = np.concatenate(by_vote)
        cast = of_view[sample]
        logits = log_shares + (cast[:, None] >= 0) * np.log(confusion.T[cast])
        inputs = np.c_[on_rows(sample, x)[0].values().T, np.ones(len(sample))]
        solutions.append(np.linalg.lstsq(inputs, logits, rcond=1e-4)[0].T)
    solved = np.array(solutions)
    return _dense_mixture(solved[..., :-1], solved[..., -1], log_shares, statistics, k > 2)


def _dense_mixture(
    weights: Array, biases: Array, log_shares: Array, statistics: list[Lazy], irregular: bool
) -> Mixture:
    """Returns a mixture in which each class reads every statistic, and which has those shares on
    these rows."""
    _, k, n_statistics = weights.shape
    columns = np.tile(np.arange(n_statistics), (k, 1))
    unnormalised = Mixture.unnormalised(columns, weights, biases, np.zeros(k))
    mixture = Likelihood(unnormalised, statistics).mixture
    intercept = log_shares - mixture.log_normalisers.sum(0)
    return replace(mixture, intercept=intercept, irregular=irregular)
