"""Labels for one view, made from the others, that are unbiased for any function of that view."""

from dataclasses import dataclass

import numpy as np

from .._check.scores import Scores
from .._core.arrays import Array, row_chunks
from .._core.numerics import Seed, generator
from .._fit.views.naming import present_classes
from .._fit.views.unlabelled import fit_unlabelled
from .._judge.choose import Request, three_views
from .._report.report import Report, assemble
from .._summarise.summary import SAMPLE_SIZE, summarise
from ..kernels._lazy import outer, stored, sweep


@dataclass(frozen=True)
class SoftLabels:
    by_view: list[Array]
    """(rows, classes) each. Rows sum to 1, and entries may be negative."""
    report: Report


def soft_labels(scores: Scores, rng: Seed) -> SoftLabels:
    """(M9): with u the others' posterior and N its class means, E[N^-1 u | x_v, y] = onehot(y)."""
    draws, n, k = generator(rng), len(scores), scores.schema.target.width
    summary = summarise(scores, SAMPLE_SIZE, draws)
    population = summary.population()
    fitted = fit_unlabelled(population.sample, draws)
    predict, mixture = fitted.predict, fitted.predict.mixture
    report = assemble(three_views(summary, population, fitted, Request(), draws), Request(), n)
    others = np.empty((len(scores.arrays), n, k))
    sums = np.zeros((len(others), k, k))
    for rows in row_chunks(n, k, 1 << 20):
        statistics = predict.statistics(some := scores.take(rows))
        logits = mixture.logits(statistics)
        views = range(len(logits))
        posterior = mixture.given(logits, views).widened()
        rest = [mixture.given(logits, [u for u in views if u != v]) for v in views]
        storing = (stored(u, out[rows].T) for u, out in zip(rest, others))
        found = sweep(*(outer(posterior, u) for u in rest), *storing)
        sums += np.array(found[: len(rest)]) * some.mass.sum()
    present = present_classes(report.class_prior * n)
    for u, total in zip(others, sums):
        unmix, square = np.eye(k), np.ix_(present, present)
        unmix[square] = np.linalg.pinv(total[square] / total[square].sum(1, keepdims=True), 1e-3)
        u[:] = u @ unmix
        u += (1 - u.sum(1, keepdims=True)) * report.class_prior  # only if N was singular
    return SoftLabels(list(others), report)
