"""Limited-memory BFGS (Nocedal and Wright, algorithm 7.4), with a backtracking line search.

SciPy's runs on SciPy's own BLAS, whose threads fight NumPy's at every step: an estimate took
three times as long. Importing it also takes longer than a whole estimate.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from ._arrays import Array

MEMORY = 12
HALVINGS = 12


def minimise(
    objective: Callable[[Array], tuple[float, Array]],
    start: Array,
    tolerance: float,
    max_iterations: int,
    enough: Callable[[Array, float], bool] | None = None,
) -> tuple[Array, bool]:
    """The minimiser of ``objective``, which returns a value and its gradient, and whether it
    converged: three steps in a row gained under ``tolerance`` each, or ``enough`` said so."""
    x, (value, gradient), quiet = start, objective(start), 0
    history: deque[tuple[Array, Array, float]] = deque(maxlen=MEMORY)
    for _ in range(max_iterations):
        direction = -_scaled(gradient, history)
        for _ in range(HALVINGS if history else 4 * HALVINGS):
            if not (slope := gradient @ direction) < -1e-3 * tolerance:
                return x, bool(np.isfinite(slope))
            new_value, new_gradient = objective(x + direction)
            if new_value <= value + 1e-4 * slope:
                break
            direction = direction / 3
        else:
            return x, True  # the objective's own rounding hides any further gain
        change = new_gradient - gradient
        if (curvature := direction @ change) > 1e-10 * -slope:
            history.append((direction, change, curvature))
        quiet = quiet + 1 if value - new_value < tolerance else 0
        x, value, gradient = x + direction, new_value, new_gradient
        if (enough and enough(x, value)) or quiet == 3:
            return x, True
    return x, False


def _scaled(gradient: Array, history: deque[tuple[Array, Array, float]]) -> Array:
    """The gradient times the inverse Hessian that the recent steps imply."""
    if not history:
        return gradient / (np.linalg.norm(gradient) or 1)
    result, weights = gradient.copy(), []
    for step, change, curvature in reversed(history):
        weights.append(step @ result / curvature)
        result -= weights[-1] * change
    _, change, curvature = history[-1]
    result *= curvature / (change @ change)
    for (step, change, curvature), weight in zip(history, reversed(weights)):
        result += (weight - change @ result / curvature) * step
    return result
