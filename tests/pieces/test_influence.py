"""The three-view error bars and bias check against independent truth."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from synthetic import accuracy, log_loss, problem

from unrisk_fast._check.gate import read_scores
from unrisk_fast._fit.views import influence
from unrisk_fast._fit.views.unlabelled import fit_unlabelled
from unrisk_fast._summarise.population import Population
from unrisk_fast._targets.classes.scores import ACCURACY, PRIOR, RISK, credit, loss
from unrisk_fast._targets.classes.tables import Tables


def fitted(views):
    rows = read_scores(views).checked_rows()
    mixture = fit_unlabelled(rows, np.random.default_rng(0))
    return influence.ThreeView(Population(rows), *mixture[:2], mixture.diagnostics.dependence)


def test_the_errors_are_those_of_the_efficient_influence_function(monkeypatch):
    """By regression: the observed scores, as combined by Louis's identity, in float64."""
    for name in "REGULAR_BIAS", "IRREGULAR_BIAS", "LASTING_BOUNDED", "LASTING_LOSS":
        monkeypatch.setattr(influence, name, 0)
    views, _ = problem(3, 4000)
    fit = fitted(views)
    q = fit.on_sample.weights.values().astype(float)
    mixture = fit.posterior.mixture
    logits = [x.values() for x in mixture.logits(fit.posterior.statistics(fit.rows))]
    intercepts = mixture.log_shares - mixture.log_normalisers
    own = softmax(logits + intercepts[:, :, None], axis=1)
    scores = [view.T - view.mean(1) for view in views]
    basis = np.array([np.ones_like(q), *scores, *own, *np.sqrt(own)])
    observed = (basis * q).reshape(-1, q.shape[1])

    def error(gain):
        terms = (q * gain).sum(0)
        covariance = (basis * q * (gain - terms)).mean(2).ravel()
        slopes = np.linalg.lstsq(observed @ observed.T / q.shape[1], covariance, rcond=1e-6)[0]
        of_these_rows = (slopes @ observed).var() + (q * (gain - terms) ** 2).sum(0).mean()
        return np.sqrt(max((terms + slopes @ observed).var(), of_these_rows) / q.shape[1])

    rows = fit.rows
    assert fit.mean_of(RISK).error == pytest.approx(error(loss(rows).values()), rel=0.03)
    assert fit.mean_of(ACCURACY).error == pytest.approx(error(credit(rows).values()), rel=0.03)
    expected = [error(np.eye(3)[c][:, None]) for c in range(3)]
    np.testing.assert_allclose(fit.mean_of(PRIOR).error, expected, rtol=0.03)


def test_the_bias_check_repairs_a_posterior_that_is_too_sure(monkeypatch):
    monkeypatch.setattr(influence, "REGULAR_BIAS", 1)
    monkeypatch.setattr(influence, "IRREGULAR_BIAS", 1)
    monkeypatch.setattr(influence, "NEWTON_ROWS", np.inf)  # that step would repair it too
    views, y = problem(3, 50_000)
    fit = fitted(views)
    risk = log_loss(sum(views), y)
    rows = fit.rows
    mixture = fit.posterior.mixture
    sharper = replace(fit.posterior, mixture=replace(mixture, weights=1.15 * mixture.weights))
    spoilt = influence.ThreeView(fit.population, sharper, sharper.statistics(rows), fit.dependence)
    assert (sharper(rows) * loss(rows)).values().sum(0).mean() < risk - 0.02
    assert spoilt.mean_of(RISK).value == pytest.approx(risk, abs=0.01)
    assert spoilt.mean_of(ACCURACY).value == pytest.approx(accuracy(sum(views), y), abs=0.004)
    assert np.trace(Tables.of(rows, spoilt.tables).confusion) == pytest.approx(
        spoilt.mean_of(ACCURACY).value, abs=1e-6
    )
