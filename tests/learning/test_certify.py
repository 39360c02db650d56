import math
from itertools import permutations

import numpy as np
import pytest
from scipy.special import log_softmax
from synthetic import problem

import unrisk_fast as ur

VIEWS, Y = problem(3, 2000)
FEATURES = np.c_[np.hstack(VIEWS), np.random.default_rng(1).normal(size=(2000, 60))]


def test_a_good_model_is_certified_and_an_unreliable_one_is_not():
    certificate = ur.certify(VIEWS, FEATURES)
    assert certificate.certified and certificate.report.risk.high < certificate.r0 < math.log(3)
    assert (
        certificate.separation == pytest.approx(4.2, abs=0.4)
        and "deliberately permuted" in certificate.assumes
    )
    duplicated = ur.certify([VIEWS[0], VIEWS[1], VIEWS[1]], FEATURES)
    assert not duplicated.certified and "unreliable" in duplicated.reasons[0]
    assert not ur.certify([50 * view for view in VIEWS], FEATURES).certified


def test_fresh_labellings_fall_under_r0_at_most_delta_of_the_time():
    views = [0.3 * view for view in VIEWS]
    features = np.hstack(VIEWS)
    r0 = ur.certify(views, features, delta=0.1).r0
    losses = -log_softmax(sum(views), axis=1)
    rng = np.random.default_rng(7)
    under = []
    for _ in range(1000):
        y = (features @ rng.normal(size=(9, 3))).argmax(1)
        under.append(
            min(losses[np.arange(2000), np.array(p)[y]].mean() for p in permutations(range(3)))
            <= r0
        )
    assert r0 < 1.05 and 0.01 < np.mean(under) <= 0.1


def test_the_bound_follows_the_theorem_and_admits_that_it_is_useless_here():
    certificate = ur.certify(VIEWS, np.hsplit(FEATURES, 3), method="bound")
    unit = FEATURES / np.linalg.norm(FEATURES, axis=1, keepdims=True)
    assert certificate.gamma == pytest.approx(
        np.linalg.eigvalsh(unit.T @ unit / 2000)[-1], rel=1e-4
    )
    assert math.exp(
        -(((math.log(3) - certificate.r0) / 9) ** 4) / certificate.gamma
    ) == pytest.approx(0.05 / 6)
    assert (
        not certificate.certified
        and certificate.dimension_needed > 1e4
        and "certifies nothing" in certificate.reasons[-1]
    )


def test_a_users_index_and_covering_number():
    def index(r):
        return math.exp(-100 * (math.log(3) - r))

    alone = ur.certify(VIEWS, FEATURES, method="bound", index=index)
    assert alone.certified and alone.r0 == pytest.approx(math.log(3) - math.log(120) / 100)
    family = ur.certify(VIEWS, FEATURES, method="bound", index=index, log_covering=lambda r: 20)
    assert family.r0 == pytest.approx(alone.r0 - 0.2, abs=1e-3)
    low, high = ur.log_index_bounds(lambda r: 50 * math.log(2 / r), 1.0, 4, 0.5)
    assert low == pytest.approx(-50 * math.log(2))
    assert high == pytest.approx(math.log(1 + 50 * math.log(4 * 52**3)) - 50 * math.log(4))
