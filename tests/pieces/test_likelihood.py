"""The tilted mixture's likelihood against its formula, and its gradient against differences."""

import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp
from synthetic import skewed

from unrisk_fast._core.lbfgs import Minimum
from unrisk_fast._fit.expansion import Expansion
from unrisk_fast._fit.three_view import fitting
from unrisk_fast._fit.three_view.mixture import PerClass, Shared


def plain_likelihood(mixture, features):
    """mean_i log sum_c share[c] prod_v p[v, c, i] / mean_i p[v, c, i]"""
    logits = [w @ x.astype(float) for w, x in zip(mixture.weights, features)]
    log_p = log_softmax(np.array(logits) + mixture.biases[:, :, None], axis=1)
    log_tilt = log_p - np.log(np.exp(log_p).mean(2, keepdims=True))
    return logsumexp(mixture.log_shares[:, None] + log_tilt.sum(0), axis=0).mean()


@pytest.fixture(params=["shared", "per class"])
def setting(request):
    features = [Expansion.fitted(view.T)(view.T) for view in skewed(4, 600)[0]]
    family = Shared(features, 4)
    if request.param == "per class":
        columns = np.tile(np.arange(len(features[0])), (4, 1))
        family = PerClass(features, family.unpack(family.start()), columns)
    start = family.start()
    return family, features, start + 0.2 * np.random.default_rng(0).normal(size=len(start))


def test_the_likelihood_is_the_formula(setting):
    family, features, parameters = setting
    mixture = family.unpack(parameters)
    expected = plain_likelihood(mixture, features)
    assert fitting._likelihood(mixture, features)[0] == pytest.approx(expected, abs=1e-5)


def test_the_gradient_is_the_formulas(setting, monkeypatch):
    family, features, parameters = setting
    objectives = []
    monkeypatch.setattr(
        fitting, "minimise", lambda f, x, *_: objectives.append(f) or Minimum(x, "converged")
    )
    fitting._minimise(family, features)

    def loss(x):
        return -plain_likelihood(family.unpack(x), features)

    steps = 1e-2 * np.eye(len(parameters))
    expected = [(loss(parameters + h) - loss(parameters - h)) / 2e-2 for h in steps]
    np.testing.assert_allclose(objectives[0](parameters)[1], expected, atol=2e-4)
