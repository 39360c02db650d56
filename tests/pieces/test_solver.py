import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize, rosen, rosen_der
from scipy.special import expit

from unrisk_fast._core.lbfgs import minimise


def logistic(seed, width):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(200, width)) * rng.uniform(0.2, 5, width)
    y = rng.integers(2, size=200)
    return lambda w: (
        np.mean(np.logaddexp(0, x @ w) - y * (x @ w)) + 0.01 * w @ w,
        x.T @ (expit(x @ w) - y) / len(y) + 0.02 * w,
    )


@given(seed=st.integers(0, 10**6), width=st.integers(1, 30))
def test_it_finds_scipys_minimum(seed, width):
    objective = logistic(seed, width)
    start = np.ones(width)
    solution = minimise(objective, start, 1e-12, 500)
    expected = minimize(objective, start, jac=True, method="L-BFGS-B", tol=1e-14)
    assert solution.converged
    np.testing.assert_allclose(solution.x, expected.x, atol=1e-4)


def test_it_needs_no_more_evaluations_than_scipy_by_much():
    calls = []

    def objective(x):
        calls.append(x)
        return rosen(x), rosen_der(x)

    solution = minimise(objective, np.zeros(10), 1e-10, 500)
    ours = len(calls)
    np.testing.assert_allclose(solution.x, 1, atol=1e-3)
    assert ours < 1.5 * minimize(objective, np.zeros(10), jac=True, method="L-BFGS-B").nfev


@pytest.mark.parametrize(
    ("objective", "status"),
    [
        (lambda x: (x @ x, -2 * x), "line search failed"),
        (lambda x: (1.0, np.ones(2)), "line search failed"),
        (lambda x: (np.nan, 2 * x), "not finite"),
        (lambda x: (np.nan, 0 * x), "not finite"),
        (lambda x: (x @ x, np.nan * x), "not finite"),
        (lambda x: (x.sum() if x[0] > 0.5 else np.nan, np.ones(2)), "not finite"),
        (lambda x: (x.sum() if x[0] > 0.5 else -np.inf, np.ones(2)), "not finite"),
        (lambda x: (x.sum(), np.ones(2)), "out of iterations"),
    ],
)
def test_a_failure_is_not_convergence(objective, status):
    solution = minimise(objective, np.ones(2), 1e-8, 100)
    assert (solution.status, solution.converged) == (status, False) and np.isfinite(
        solution.x
    ).all()


def test_rounding_at_the_minimum_is_no_failure():
    objective = logistic(0, 8)

    def coarse(w):
        value, gradient = objective(w)
        return round(value, 5), gradient

    solution = minimise(coarse, np.ones(8), 2e-6, 200)
    assert solution.converged and minimise(coarse, solution.x, 2e-6, 200).converged
