"""Limited-memory BFGS (Nocedal and Wright, algorithm 7.4), with a backtracking line search.

SciPy's is not used because importing it takes longer than a whole estimate.
"""

from collections import deque
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from .arrays import Array

MEMORY = 12  # steps that shape the inverse Hessian; the textbook advises 3 to 20
BACKTRACKS = 12  # each to a third; four times as many for a first step, whose scale is unknown
ARMIJO = 1e-4  # the share of the predicted fall that a step must reach; the textbook's value
ROUNDING = 10  # tolerances of gain that the rounding of a float32 objective may hide
LONGEST_STEP = 2  # with a preconditioner, in any one parameter: the curvature is only local

Preconditioner: TypeAlias = Callable[[Array], Array]
"""Multiplies by a rough inverse Hessian."""


class Minimum(NamedTuple):
    x: Array
    status: Literal["converged", "out of iterations", "line search failed", "not finite"]

    @property
    def converged(self) -> bool:
        return self.status == "converged"


def minimise(
    objective: Callable[[Array], tuple[float, Array]],
    start: Array,
    tolerance: float,
    max_iterations: int,
    enough: Callable[[Array, float], bool] | None = None,
    preconditioner_at: Callable[[Array], Preconditioner] | None = None,
) -> Minimum:
    """``objective`` returns a value and its gradient. It has converged once three steps in a row
    gain under ``tolerance`` each, no step could gain more than rounding hides, or ``enough`` says
    so of a point and the gain that the next step promises; with a preconditioner, which is renewed
    ever more rarely, also once a step promises less than that."""
    x, (value, gradient), small_steps = start, objective(start), 0
    history: deque[tuple[Array, Array, float]] = deque(maxlen=MEMORY)
    preconditioner = None
    for iteration in range(max_iterations):
        if preconditioner_at and (iteration + 2).bit_count() == 1:
            preconditioner = preconditioner_at(x)
        step = -_inverse_hessian_times(gradient, history, preconditioner)
        if not np.isfinite(value + (slope := gradient @ step)):
            return Minimum(x, "not finite")
        if iteration and enough and enough(x, -slope / 2):
            return Minimum(x, "converged")
        if preconditioner and history and -slope < tolerance:
            return Minimum(x, "converged")
        if preconditioner:
            step /= max(1, np.abs(step).max() / LONGEST_STEP)
        within_reach, finite, accepted = -slope, True, False
        for trial in range(BACKTRACKS if history else 4 * BACKTRACKS):
            if (slope := gradient @ step) >= -1e-3 * tolerance:
                break
            new_value, new_gradient = objective(x + step)
            curvature = step @ (new_gradient - gradient)
            if not np.isfinite(new_value + curvature):
                finite = False
            elif accepted := new_value <= value + ARMIJO * slope:
                break
            elif trial == 0 and curvature > 0:  # the fall of the parabola through both slopes
                within_reach = min(within_reach, slope**2 / (2 * curvature))
            step = step / 3
        if not accepted:
            failure: Literal["line search failed", "not finite"]
            failure = "line search failed" if finite else "not finite"
            return Minimum(x, "converged" if within_reach < ROUNDING * tolerance else failure)
        if curvature > 1e-10 * -slope:
            history.append((step, new_gradient - gradient, curvature))
        small_steps = small_steps + 1 if finite and value - new_value < tolerance else 0
        x, value, gradient = x + step, new_value, new_gradient
        if small_steps == 3:
            return Minimum(x, "converged")
    return Minimum(x, "out of iterations")


def _inverse_hessian_times(
    gradient: Array,
    history: deque[tuple[Array, Array, float]],
    preconditioner: Preconditioner | None,
) -> Array:
    """The two-loop recursion over (step, change of gradient, their product)."""
    if not history and not preconditioner:
        return gradient / (np.linalg.norm(gradient) or 1)
    result, weights = gradient.copy(), []
    for step, change, curvature in reversed(history):
        weights.append(step @ result / curvature)
        result -= weights[-1] * change
    result = preconditioner(result) if preconditioner else result
    if history:
        _, change, curvature = history[-1]
        result *= curvature / (change @ (preconditioner(change) if preconditioner else change))
    for (step, change, curvature), weight in zip(history, reversed(weights)):
        result += (weight - change @ result / curvature) * step
    return result
