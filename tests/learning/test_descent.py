import numpy as np
import pytest
from synthetic import accuracy, shifted_features

import unrisk_fast as ur

X, Y, THETA = shifted_features()


def saturating(features):
    def score(theta):
        views = [4 * np.tanh(x @ t / 4) for x, t in zip(features, theta)]
        return views, lambda by: [
            x.T @ (g * (1 - (h / 4) ** 2)) for x, g, h in zip(features, by, views)
        ]

    return score


def test_non_linear_views_improve_by_certified_steps():
    descent = ur.descend(saturating(X), THETA, steps=60, step_size=1000)
    fresh, y, _ = shifted_features(seed=1)
    before, after = (accuracy(sum(saturating(fresh)(t)[0]), y) for t in (THETA, descent.parameters))
    assert after > before + 0.05 and descent.risks.min() < 0.7 * descent.risks[0]
    assert len(descent.movements) and (descent.movements < descent.allowances).all()


def test_it_does_not_move_on_an_unreliable_estimate():
    start = [THETA[0], THETA[1], THETA[1]]
    descent = ur.descend(saturating([X[0], X[1], X[1]]), start)
    assert descent.verdict == "unreliable" and np.array_equal(descent.parameters, start)


def test_a_gradient_of_the_wrong_shape_is_refused():
    with pytest.raises(ur.InputError, match="gradient's shape"):
        ur.descend(lambda theta: (saturating(X)(theta)[0], lambda by: [0.0]), THETA)
