"""Limited-memory BFGS (Nocedal and Wright, algorithm 7.4), with a backtracking line search.

SciPy's is not used because importing it takes longer than a whole estimate.
"""

from collections import deque
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from .arrays import Array

# So many past steps shape the inverse Hessian. The textbook advises 3 to 20.
MEMORY = 12
# A step is cut to a third at most so many times. A first step, whose scale is unknown, may be cut
# four times as often.
BACKTRACKS = 12
# A step must reach this share of the fall that its slope predicts. It is the textbook's value.
ARMIJO = 1e-4
# The rounding of a float32 objective may hide a gain of so many tolerances.
ROUNDING = 10
# A preconditioned step moves no parameter further than this, because the curvature is only local.
LONGEST_STEP = 2
# The search has converged when so many steps in a row each gain less than the tolerance.
SMALL_STEPS = 3

Objective: TypeAlias = Callable[[Array], tuple[float, Array]]
"""Returns the value at a point, and the gradient there."""
Preconditioner: TypeAlias = Callable[[Array], Array]
"""Multiplies by a rough inverse Hessian."""
Status: TypeAlias = Literal["converged", "out of iterations", "line search failed", "not finite"]


class Minimum(NamedTuple):
    x: Array
    status: Status

    @property
    def converged(self) -> bool:
        return self.status == "converged"


class _Point(NamedTuple):
    x: Array
    value: float
    gradient: Array


class _Secant(NamedTuple):
    step: Array
    change: Array
    """How the gradient changed over the step."""
    curvature: float
    """The product of the two."""


class _Move(NamedTuple):
    """A step that the line search accepted."""

    end: _Point
    secant: _Secant
    slope: float
    all_finite: bool
    """Whether the objective was finite at every point that was tried."""


def minimise(
    objective: Objective,
    start: Array,
    tolerance: float,
    max_iterations: int,
    enough: Callable[[Array, float], bool] | None = None,
    preconditioner_at: Callable[[Array], Preconditioner] | None = None,
) -> Minimum:
    """Returns the last point, and why the search ended there.

    It has converged when any of these holds:

    - `SMALL_STEPS` steps in a row each gained less than ``tolerance``.
    - No step could gain more than rounding hides.
    - ``enough`` is true of the point and of the gain that the next step promises.
    - There is a preconditioner, and the next step promises less than ``tolerance``.
    """
    point = _Point(start, *objective(start))
    history: deque[_Secant] = deque(maxlen=MEMORY)
    preconditioner = None
    small_steps = 0
    for iteration in range(max_iterations):
        # The preconditioner is costly, so it is only renewed at iterations 0, 2, 6, 14 and so on.
        if preconditioner_at and (iteration + 2).bit_count() == 1:
            preconditioner = preconditioner_at(point.x)
        step = -_inverse_hessian_times(point.gradient, history, preconditioner)
        slope = float(point.gradient @ step)
        if not np.isfinite(point.value + slope):
            return Minimum(point.x, "not finite")
        if iteration and enough and enough(point.x, -slope / 2):
            return Minimum(point.x, "converged")
        if preconditioner and history and -slope < tolerance:
            return Minimum(point.x, "converged")
        if preconditioner:
            step /= max(1, np.abs(step).max() / LONGEST_STEP)

        n_trials = BACKTRACKS if history else 4 * BACKTRACKS
        move = _line_search(objective, point, step, -slope, tolerance, n_trials)
        if not isinstance(move, _Move):
            return Minimum(point.x, move)
        # Only positive curvature keeps the inverse Hessian positive definite.
        if move.secant.curvature > 1e-10 * -move.slope:
            history.append(move.secant)
        is_small = move.all_finite and point.value - move.end.value < tolerance
        small_steps = small_steps + 1 if is_small else 0
        point = move.end
        if small_steps == SMALL_STEPS:
            return Minimum(point.x, "converged")
    return Minimum(point.x, "out of iterations")


def _line_search(
    objective: Objective,
    start: _Point,
    step: Array,
    most_gain: float,
    tolerance: float,
    n_trials: int,
) -> _Move | Status:
    """Shortens the step until it meets Armijo's condition. If it never does, this returns the
    status that ends the search, which is no failure if ``most_gain`` is within rounding."""
    all_finite = True
    for trial in range(n_trials):
        slope = start.gradient @ step
        if slope >= -1e-3 * tolerance:
            break
        x = start.x + step
        value, gradient = objective(x)
        change = gradient - start.gradient
        curvature = step @ change
        if not np.isfinite(value + curvature):
            all_finite = False
        elif value <= start.value + ARMIJO * slope:
            secant = _Secant(step, change, curvature)
            return _Move(_Point(x, value, gradient), secant, float(slope), all_finite)
        elif trial == 0 and curvature > 0:
            # The parabola that has both ends' slopes falls by only this much.
            most_gain = min(most_gain, slope**2 / (2 * curvature))
        step = step / 3

    if most_gain < ROUNDING * tolerance:
        return "converged"
    return "line search failed" if all_finite else "not finite"


def _inverse_hessian_times(
    gradient: Array, history: deque[_Secant], preconditioner: Preconditioner | None
) -> Array:
    """This is the two-loop recursion. With nothing known of the curvature, the length is 1."""
    if not history and not preconditioner:
        return gradient / (np.linalg.norm(gradient) or 1)
    result = gradient.copy()
    weights = []
    for step, change, curvature in reversed(history):
        weights.append(step @ result / curvature)
        result -= weights[-1] * change

    if preconditioner:
        result = preconditioner(result)
    if history:
        _, change, curvature = history[-1]
        result *= curvature / (change @ (preconditioner(change) if preconditioner else change))

    for (step, change, curvature), weight in zip(history, reversed(weights)):
        result += (weight - change @ result / curvature) * step
    return result
