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
from .fitting import CLEAR_CLASS, CLEAR_GAIN, MOST_FREE_CLASSES, Freer, fit_shared, kish
from .mixture import Likelihood, Mixture

DEAD = 0.1  # of an equal share: a class under this may have died in the fit
RARE_START = 0.003  # of the commonest class; from here the solver reaches 0.0001 and 0.03 alike
START_SHARPNESS = 3  # turns the moments' unmixed indicators, 0 or 1, into logits
EVEN_LEADS = 0.15  # scores whose best leads by so nearly the same on every row are like votes
AILING = 0.6  # of an equal share: in an irregular fit, such a class may have lost rows to another


def fit_rare(statistics: list[Lazy], k: int, common: Iterable[int]) -> Mixture | None:
    """The best fit that starts with nearly all rows in one of the ``common`` classes; None if it
    does not clearly show any other. Correlations between the views miss classes so rare."""
    starts = (np.where(np.arange(k) == c, 1, RARE_START) for c in common)
    fits = {
        Likelihood(x, statistics).evidence: x
        for x in (fit_shared(statistics, k, s) for s in starts)
    }
    return fits[max(fits)] if max(fits, default=0) > CLEAR_CLASS + 2 * k else None


def revived(fit: Mixture, freer: Freer) -> Mixture:
    """A class whose own score does not single it out, after a strong shift or in the middle of an
    ordinal scale, shrinks before its weights are free to find it. One rival holds the shares
    nearly equal until they are, and another starts from the tensor power method."""
    if not freer.allows_dense:
        return fit
    k = freer.k
    if fit.irregular and np.exp(fit.log_shares.min()) < AILING / k:
        rival = freer.dense(freer(fit_shared(freer.statistics, k, evenness=1), evenness=1))
        # Splitting a class in two costs no likelihood, so the rival must tell k classes apart.
        needed = max(_weakest_correlation(fit, freer.test), 2 / np.sqrt(kish(freer.test)))
        if (
            _weakest_correlation(rival, freer.test) > needed
            and freer.gain(rival, fit) > -CLEAR_GAIN
        ):
            fit = rival
    alive = int((np.exp(fit.log_shares) > DEAD / k).sum())
    if alive < k and (start := _from_moments(freer.train, k, alive)):
        rival = freer.dense(start)
        return rival if freer.gain(rival, fit) > 3 * CLEAR_GAIN else fit
    return fit


def best_for_votes(fit: Mixture, rows: Rows, statistics: list[Lazy]) -> Mixture:
    """Votes have few values, so the likelihood has ridges on which L-BFGS stalls. The rival is
    Dawid and Skene's fit from the majority, as logits: log share[c] + log confusion[v, c, vote]."""
    k, scores = rows.width, rows.scores[:, : len(statistics)]
    if k > MOST_FREE_CLASSES or not all(map(_is_like_votes, scores.swapaxes(0, 1))):
        return fit
    votes = np.where(scores.any(2), scores.argmax(2), -1)
    patterns, codes = np.unique(votes, axis=0, return_inverse=True)
    mass = rows.mass * effective_count(rows.mass) / rows.mass.sum()
    model = fit_votes(patterns, k, np.bincount(codes.ravel(), mass))
    solved = []
    for own, confusion, x in zip(votes.T, model.confusion, statistics):
        some = np.concatenate([np.flatnonzero(own == vote)[:50] for vote in range(-1, k)])
        logits = np.log(model.shares) + (own[some, None] >= 0) * np.log(confusion.T[own[some]])
        values = np.c_[on_rows(some, x)[0].values().T, np.ones(len(some))]
        solved.append(np.linalg.lstsq(values, logits, rcond=1e-4)[0].T)
    weights, biases = np.array(solved)[..., :-1], np.array(solved)[..., -1]
    columns = np.tile(np.arange(weights.shape[2]), (k, 1))
    rival = Mixture(columns, weights, biases, np.zeros(k), 0 * biases, irregular=k > 2)
    rival = Likelihood(rival, statistics).mixture
    rival = replace(rival, intercept=np.log(model.shares) - rival.log_normalisers.sum(0))
    gain = Likelihood(rival, statistics).evidence - Likelihood(fit, statistics).evidence
    return rival if gain > CLEAR_GAIN + len(statistics) * k * (k - 2) else fit


def _is_like_votes(scores: Array) -> bool:
    leads = np.diff(np.sort(scores[thinned(len(scores), 200)])[:, -2:].astype(float))
    leads = leads[leads > 0]
    return bool(len(leads)) and bool(leads.std() < EVEN_LEADS * leads.mean())


def _weakest_correlation(mixture: Mixture, statistics: list[Lazy]) -> float:
    """The last canonical correlation between the views' own posteriors."""
    agreement = Agreement([x.softmax()[0] for x in mixture.logits(statistics)])
    return float(np.mean([values[-2] for _, values, _ in agreement.pairs.values()]))


def _from_moments(statistics: list[Lazy], k: int, alive: int) -> Mixture | None:
    """A start from the tensor power method, if the views agree on more classes than are alive."""
    (width, n), white = (len(statistics[0]), kish(statistics)), whitened(statistics[:3])
    bases, strengths, _ = zip(*(canonical(white[v], white[v - 1]) for v in range(3)))
    if min(each[alive - 1] for each in strengths) < 4 * np.sqrt(width / n):  # twice the noise's
        return None
    maps = [basis[:, : k - 1].T @ x.whitener for basis, x in zip(bases, white)]
    a, b, c = (stack([m @ x, x[:1].affine(0.0, 1.0)]) for m, x in zip(maps, statistics))
    found = by_power_method(
        third_moment(a.by_weight().values().T, b.values().T, c.values().T), k, 0
    )
    weights, biases = np.zeros((len(statistics), k, width)), np.zeros((len(statistics), k))
    for v, means in enumerate(found.means):
        unmix = START_SHARPNESS * np.linalg.pinv(means, 1e-3)
        weights[v], biases[v] = unmix[:, :-1] @ maps[v], unmix[:, -1]
    start = Mixture(np.tile(np.arange(width), (k, 1)), weights, biases, np.zeros(k), 0 * biases)
    start = Likelihood(start, statistics).mixture
    return replace(start, intercept=-start.log_normalisers.sum(0), irregular=True)
