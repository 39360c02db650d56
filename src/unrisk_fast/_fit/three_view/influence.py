"""Estimates under the three-view assumption: efficient from the mixture, checked without it.

Averaging the mixture's posterior is efficient when its tilts are right, and biased when they are
not. Soft labels made from third moments are unbiased whatever the scores' distribution, and
noisier, and far more upset by slight dependence. The posterior is moved towards them as far as
their precision warrants, and a plain disagreement widens the intervals.
"""

from functools import cached_property
from typing import Self

import numpy as np

from ..._core.arrays import Array
from ..._core.numerics import softmax
from ..._core.rows import Rows
from ..base import ACCURACY, RISK, Fit, Mean, Quantity, Sensitivity
from ..expansion import MAX_DENSE_CLASSES
from ..naming import RARE_ROWS
from .dependence import shared_noise
from .mixture import Posterior
from .unbiased import unbiased_terms

CORRELATION = 0.02  # the undetected dependence for which a fit states its sensitivity
MISFIT = {False: 0.008, True: 0.025}
"""The bias allowed for where the unbiased labels are too noisy to show it, in posterior standard
deviations of the loss, for regular and irregular mixtures. The skewed and heavy-tailed views in
bench/intervals.py set its size."""


class ThreeView(Fit):
    def __init__(self, rows: Rows, predict: Posterior) -> None:
        self.rows, self.predict = rows, predict
        self.name = "three-view" if rows.n_classes <= MAX_DENSE_CLASSES else "structured"
        self.effective_rows, self.disagreement = self.work.size, self.work.disagreement
        self.soft_labels = self.work.labels
        self.has_every_class = bool(self.work.shares.min() * len(rows) >= RARE_ROWS)
        if rows.n_classes <= MAX_DENSE_CLASSES:
            shifts = (self.work.bias(quantity, self.density()) for quantity in (RISK, ACCURACY))
            self.sensitivity = Sensitivity(CORRELATION, *shifts)

    @cached_property
    def work(self) -> "_Work":
        return _Work(self.rows, self.predict, self.predict.statistics(self.rows))

    def without_work(self) -> Self:
        vars(self).pop("work", None)
        return self

    def density(self) -> Array:
        return CORRELATION * shared_noise(self.predict.statistics(self.rows), self.work.posterior)

    def mean(self, quantity: Quantity) -> Mean:
        value, error = (x if quantity.by_class else x[0] for x in self.work.mean(quantity))
        return Mean(value, error, len(self.rows), self.effective_rows)

    predict: Posterior


class _Work:
    """Works in a basis of scores ``(y == c) * f(x_v)``, with a few f for each class and view."""

    def __init__(self, rows: Rows, predict: Posterior, statistics: list[Array]) -> None:
        self.rows, self.predict = rows, predict
        logits = predict.mixture.logits(statistics)
        self.posterior = q = softmax(sum(logits, predict.mixture.log_prior[:, None]))
        k, n = q.shape
        self.size = n**2 / float((np.bincount(rows.originals) ** 2).sum())
        self.shares = q.mean(1, np.float64)
        self.trust = 0.0
        """How far the posterior was moved to agree with the unbiased labels, from 0 to 1."""
        self.disagreement = 0.0
        """The risk from the unbiased labels less the posterior's, if that is beyond noise."""
        self.labels = q.astype(np.float64)
        self._gaps: Array | None = None

        basis = [np.ones_like(q)]
        if k <= MAX_DENSE_CLASSES:
            groups = [range(g, len(logits), 3) for g in range(3)]
            own = np.array([self._group_posterior([logits[v] for v in each]) for each in groups])
            scores = np.array([sum(rows.source(v) for v in each) for each in groups])
            basis += [self._standardised(f) for f in (*scores, *own, *np.sqrt(own))]
        self._basis = np.stack(basis, axis=1)
        self._scores = (self._basis * q[:, None]).reshape(-1, n)
        observed = (self._scores @ self._scores.T).astype(np.float64) / n
        complete = np.zeros((k, len(basis), k, len(basis)))
        blocks = self._scores.reshape(k, -1, n) @ self._basis.transpose(0, 2, 1) / n
        complete[np.arange(k), :, np.arange(k)] = blocks
        complete = complete.reshape(observed.shape)
        one_row = np.eye(len(observed)) / n
        self._observed = observed + 1e-5 * complete + 0.01 * one_row
        self._missing = complete - observed + 1e-3 * complete + one_row
        if k <= MAX_DENSE_CLASSES:
            self._correct(own)

    def _group_posterior(self, logits: list[Array]) -> Array:
        own = softmax(sum(logits[1:], logits[0]))
        own *= (self.shares / own.mean(1)).astype(np.float32)[:, None]
        return own / own.sum(0)

    def _standardised(self, values: Array) -> Array:
        """To mean 0 and variance 1 within each class, for the linear algebra's sake."""
        values = values / (np.abs(values).max() or 1)
        weights = self.posterior / self.posterior.sum(1, keepdims=True)
        values -= np.einsum("kn,kn->k", weights, values)[:, None]
        spread = np.sqrt(np.einsum("kn,kn,kn->k", weights, values, values))
        return values / (spread + 1e-3 * values.std(1) + 1e-20)[:, None]

    def _correct(self, own: Array) -> None:
        q, (k, n) = self.posterior, self.posterior.shape
        common = self.shares * self.size >= RARE_ROWS
        if common.sum() < 2:
            return
        with np.errstate(all="ignore"):
            unbiased = unbiased_terms(own[:, common], q[common], self._basis[common])
        if unbiased is None:
            return
        gaps = np.zeros_like(self._basis)
        gaps[common] = unbiased - self._scores.reshape(k, -1, n)[common]
        gaps = gaps.reshape(-1, n)

        loss = self.rows.loss()
        terms, pull = self._linearise(RISK, loss)
        gap = _times(np.linalg.solve(self._missing, pull), gaps)
        noise = gap.var() / self.size
        doubt = (
            MISFIT[self.predict.mixture.irregular] ** 2 * (q * (loss - terms) ** 2).sum(0).mean()
        )
        self.trust = float(doubt / (doubt + noise)) if noise > 0 else 0.0
        plain = 3.3 + 2 * k**1.5 / np.sqrt(self.size)  # the second term is the labels' own bias
        if gap.mean() ** 2 > plain**2 * noise + 4 * doubt:
            self.disagreement = float(gap.mean())
        self._gaps = gaps
        step = np.linalg.solve(self._missing, gaps.mean(1, np.float64)).reshape(k, 1, -1)
        tilt = self.trust * (step.astype(np.float32) @ self._basis)[:, 0]
        self.labels += q * (tilt - (q * tilt).sum(0))

    def _linearise(self, quantity: Quantity, gain: Array) -> tuple[Array, Array]:
        """Each row's term, and how tilting the posterior along the basis would move their mean."""
        q, (k, n) = self.posterior, self.posterior.shape
        terms = np.atleast_2d(quantity.terms(self.rows, q, gain))
        if not quantity.by_class:
            residual = (gain - terms).astype(np.float32)[:, :, None]
            return terms, (self._scores.reshape(k, -1, n) @ residual).reshape(-1, 1) / np.float64(n)
        gain = gain.astype(np.float32)
        pull = -(self._scores @ (q * gain).T).reshape(k, -1, k)
        own = self._scores.reshape(k, -1, n) @ gain[:, :, None]
        pull[np.arange(k), :, np.arange(k)] += own[:, :, 0]
        return terms, pull.reshape(-1, k) / np.float64(n)

    def _influence(self, terms: Array, pull: Array) -> Array:
        """The efficient influence function: the row's term plus its effect through the fit."""
        return terms + _times(np.linalg.solve(self._observed, pull), self._scores)

    def mean(self, quantity: Quantity) -> tuple[Array, Array]:
        gain = quantity.g(self.rows)
        terms, pull = self._linearise(quantity, gain)
        variance = self._influence(terms, pull).var(1)
        if self._gaps is not None:
            gap = _times(np.linalg.solve(self._missing, pull), self._gaps)
            variance += self.trust * gap.var(1)
            if self.disagreement:  # either may be the one that is wrong, so reach to both
                variance += self.size * (gap.mean(1) / 2) ** 2
        values = np.atleast_2d(quantity.terms(self.rows, self.labels, gain)).mean(1)
        return values, np.sqrt(variance / self.size)

    def bias(self, quantity: Quantity, density: Array) -> float:
        """How the estimate would stray if each (class, row)'s density rose by this factor."""
        gain = quantity.g(self.rows)
        terms, pull = self._linearise(quantity, gain)
        influence = self._influence(terms, pull)
        return float((self.posterior * density * (influence - gain)).sum(0).mean())


def _times(coefficients: Array, basis: Array) -> Array:
    """``coefficients.T @ basis`` without widening the basis, or overflowing its float32."""
    scale = np.abs(coefficients).max() or 1.0
    return ((coefficients / scale).T.astype(np.float32) @ basis).astype(np.float64) * scale
