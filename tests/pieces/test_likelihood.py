"""The tilted mixture's likelihood against its formula, and its gradient against differences."""

import numpy as np
import pytest
from scipy.special import softmax
from synthetic import skewed

from unrisk_fast._fit.views.expansion import Expansion
from unrisk_fast._fit.views.families import PerClass, Shared
from unrisk_fast._fit.views.fitting import Objective
from unrisk_fast._fit.views.mixture import Likelihood
from unrisk_fast.kernels._lazy import lazy


def plain_likelihood(mixture, statistics, evenness=0):
    """mean_i log sum_c share[c] prod_v p[v, c, i] / mean_i p[v, c, i]"""
    x = np.array([each.values() for each in statistics], float)
    logits = np.einsum("vcj,vcjn->vcn", mixture.weights, x[:, mixture.columns])
    p = softmax(logits + mixture.biases[:, :, None], axis=1)
    shares = softmax(mixture.intercept + np.log(p.mean(2)).sum(0))
    return (
        np.log(shares @ (p / p.mean(2, keepdims=True)).prod(0)).mean()
        + evenness * np.log(shares).mean()
    )


@pytest.fixture(params=["shared", "chosen columns", "all columns"])
def setting(request):
    statistics = [Expansion.fitted(view)(lazy(view.T)) for view in skewed(4, 600)[0]]
    family = Shared(statistics, 4)
    if request.param != "shared":
        every = np.tile(np.arange(len(statistics[0])), (4, 1))
        columns = (
            every if request.param == "all columns" else np.c_[every[:, :2], family.columns[:, 1:]]
        )
        family = PerClass(statistics, family.unpack(family.start()), columns)
    start = family.start()
    return family, statistics, start + 0.2 * np.random.default_rng(0).normal(size=len(start))


def test_the_likelihood_is_the_formula(setting):
    family, statistics, parameters = setting
    mixture = family.unpack(parameters)
    expected = plain_likelihood(mixture, statistics)
    assert Likelihood(mixture, statistics).value == pytest.approx(expected, abs=1e-5)


def test_the_gradient_is_the_formulas(setting):
    family, statistics, parameters = setting

    def loss(x):
        ridge = 0.1 / 2 * (x[: family.size] ** 2).sum()
        return ridge - plain_likelihood(family.unpack(x), statistics, 0.5)

    steps = 1e-3 * np.eye(len(parameters))
    expected = [(loss(parameters + h) - loss(parameters - h)) / 2e-3 for h in steps]
    gradient = Objective(family, statistics, family.ridge / 0.1, 0.5)(parameters)[1]
    np.testing.assert_allclose(gradient, expected, atol=2e-5)
