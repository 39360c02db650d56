"""Labels for one view, made from the others, that are unbiased for any function of that view."""

from dataclasses import dataclass

import numpy as np

from .._arrays import Array, Seed, row_chunks, softmax
from .._estimation.estimate import quiet_report
from .._estimation.naming import present_classes
from .._estimation.report import Report
from .._estimation.three_view import Posterior
from .._scores.gate import Scores


@dataclass(frozen=True)
class SoftLabels:
    by_view: list[Array]
    """(rows, classes) each. Rows sum to 1, and entries may be negative."""
    report: Report


def soft_labels(scores: Scores, rng: Seed) -> SoftLabels:
    """With u the other views' posterior and N its class means, E[N^-1 u | x_v, y] = onehot(y)."""
    report = quiet_report(scores, rng)
    predict, n, k = report._held().predict, len(scores), len(report.classes)
    assert isinstance(predict, Posterior)
    mixture = predict.mixture
    others = np.empty((len(scores.arrays), n, k))
    sums = np.zeros((len(others), k, k))
    for rows in row_chunks(n, k, 1 << 20):
        features = predict.features(scores.take(np.arange(rows.start, rows.stop)))
        logits = mixture.logits(features)
        joint = sum(logits, mixture.log_prior[:, None])
        posterior = softmax(joint).astype(np.float64)
        for v, own in enumerate(logits):
            others[v, rows] = softmax(joint - own + mixture.log_normalisers[v][:, None]).T
            sums[v] += posterior @ others[v, rows]
    present = present_classes(report.class_prior[:, None] * n)
    for u, total in zip(others, sums):
        unmix, square = np.eye(k), np.ix_(present, present)
        unmix[square] = np.linalg.pinv(total[square] / total[square].sum(1, keepdims=True), 1e-3)
        u[:] = u @ unmix
        u += (1 - u.sum(1, keepdims=True)) * report.class_prior  # only if N was singular
    return SoftLabels(list(others), report)
