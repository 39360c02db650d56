"""Labels for one view, made from the others, that are unbiased for any function of that view."""

from dataclasses import dataclass

import numpy as np

from .._check.scores import Scores
from .._core.arrays import Array, row_chunks
from .._core.numerics import Seed, generator
from .._fit.views.mixture import Posterior
from .._fit.views.naming import present_classes
from .._fit.views.unlabelled import fit_unlabelled
from .._judge.choose import Request, three_views
from .._report.report import Report, assemble
from .._summarise.summary import SAMPLE_SIZE, summarise
from ..kernels._lazy import outer, stored, sweep_groups


@dataclass(frozen=True)
class SoftLabels:
    by_view: list[Array]
    """One (rows, classes) array for each view. A row sums to 1, but its entries may be negative."""
    report: Report
    """The estimate from the same fit, whose verdict says whether the labels can be trusted."""


def soft_labels(scores: Scores, rng: Seed) -> SoftLabels:
    """Let u be the posterior from the other views, and N its means in each class. Then
    E[N^-1 u | this view, y] = onehot(y)    (M9)
    """
    rng = generator(rng)
    n_rows = len(scores)
    summary = summarise(scores, SAMPLE_SIZE, rng)
    population = summary.population()
    fitted = fit_unlabelled(population.sample, rng)
    report = assemble(three_views(summary, population, fitted, Request(), rng), Request(), n_rows)

    labels, class_sums = _from_other_views(scores, fitted.predict)
    present = present_classes(report.class_prior * n_rows)
    among_present = np.ix_(present, present)
    for of_view, sums in zip(labels, class_sums):
        class_means = sums[among_present] / sums[among_present].sum(1, keepdims=True)
        unmixer = np.eye(len(sums))
        unmixer[among_present] = np.linalg.pinv(class_means, 1e-3)
        of_view[:] = of_view @ unmixer
        # If N was singular, a row no longer sums to 1, and the class shares make up the rest.
        of_view += (1 - of_view.sum(1, keepdims=True)) * report.class_prior
    return SoftLabels(list(labels), report)


def _from_other_views(scores: Scores, posterior: Posterior) -> tuple[Array, Array]:
    """Returns each view's u as (views, rows, classes), and the sums of u in each class as
    (views, classes, classes). The posterior from all the views stands in for the class."""
    mixture = posterior.mixture
    k = mixture.n_classes
    views = range(mixture.n_views)
    labels = np.empty((len(views), len(scores), k))
    class_sums = np.zeros((len(views), k, k))
    for chunk in row_chunks(len(scores), k, 1 << 20):
        rows = scores.take(chunk)
        logits = mixture.logits(posterior.statistics(rows))
        from_all = mixture.given(logits, views).widened()
        from_others = [mixture.given(logits, [w for w in views if w != v]) for v in views]
        means, _ = sweep_groups(
            [outer(from_all, u) for u in from_others],
            [stored(u, out[chunk].T) for u, out in zip(from_others, labels)],
        )
        class_sums += np.array(means) * rows.mass.sum()
    return labels, class_sums
