"""Equation 7: minimise the mean log-partition less a linear term, over a ball."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from .._core.arrays import Array
from .._core.lbfgs import minimise
from .._core.numerics import inverse_root, log_softmax
from .linear import Features, LinearModel

MAX_ITERATIONS = 500
TOLERANCE = 1e-6
# A view with more features is only scaled, because whitening costs the cube of their number.
MOST_WHITENED = 1024
# The solver stops when the held-out risk has stayed OVERFITTED above its least for PATIENCE steps.
# A rise of that size is more than its noise.
PATIENCE = 30
OVERFITTED = 0.01


class RiskAt(NamedTuple):
    """A model's risk, and the gradients of that."""

    value: float
    by_theta: Array
    by_intercept: Array


@dataclass(frozen=True)
class LinearRisk:
    """The log loss of a linear model, in which the labels only enter through two means:

        weights @ A(x) - theta . linear - intercept . shares

    A is the log-partition. ``linear`` is the mean of the features times the labels, with the views
    stacked, and ``shares`` is the mean of the labels.
    """

    features: list[Features]
    weights: Array
    linear: Array
    shares: Array

    @classmethod
    def of(cls, features: list[Features], labels: list[Array], weights: Array) -> "LinearRisk":
        """``labels`` holds each view's (rows, classes) labels, soft or one-hot."""
        linear = [x.transposed_times(y * weights[:, None]) for x, y in zip(features, labels)]
        shares = np.mean([weights @ y for y in labels], axis=0).clip(1e-6)
        return cls(features, weights, np.vstack(linear), shares / shares.sum())

    def __call__(self, model: LinearModel) -> RiskAt:
        scores = np.ascontiguousarray(np.sum(model.views(self.features), axis=0).T)
        log_p = log_softmax(scores)
        log_partition = scores[0] - log_p[0]
        value = self.weights @ log_partition - np.vdot(np.vstack(model.theta), self.linear)
        if model.intercept is not None:
            value -= model.intercept @ self.shares
        # The floor keeps float32 products clear of subnormal numbers, which are slow.
        p = (np.exp(log_p.clip(-60)) * self.weights).T
        gradient = np.vstack([x.transposed_times(p) for x in self.features]) - self.linear
        return RiskAt(value, gradient, p.sum(0) - self.shares)


def _whitener(features: Features, curvature: float) -> Any:
    """Returns U with U U' = (I + curvature E[x x'])^-1. For many features, U is diagonal."""
    scales = 1 / np.sqrt(1 + curvature * features.squares(0) / len(features))
    if features.width > MOST_WHITENED:
        return scipy.sparse.dia_array((scales[None], [0]), (len(scales), len(scales)))
    moments = np.eye(features.width) + curvature * features.second_moments()
    # The moments are scaled first, so that no feature drowns another in rounding.
    return scales[:, None] * inverse_root(scales[:, None] * moments * scales, 1e-14)


class _Ball:
    """Maps all of space smoothly onto the ball, so that plain L-BFGS can search it.

    A point holds a whitened vector u, and then a change in the intercept. Its model has

        theta = centre + radius sin(|u|) u / |u|
    """

    def __init__(self, centre: LinearModel, radius: float, features: list[Features]) -> None:
        self.radius = radius
        self.theta = np.vstack(centre.theta)
        self.intercept = centre.intercept
        self.n_classes = self.theta.shape[1]
        self.cuts = np.cumsum([len(block) for block in centre.theta])[:-1]
        self.whiteners = [_whitener(x, radius**2 / self.n_classes) for x in features]
        self.start = np.zeros(self.theta.size + self.n_classes)

    def _u_and_length(self, point: Array) -> tuple[Array, float]:
        blocks = np.split(point[: self.theta.size].reshape(self.theta.shape), self.cuts)
        u = np.vstack([whitener @ block for whitener, block in zip(self.whiteners, blocks)])
        return u, float(np.linalg.norm(u)) + 1e-100

    def _model(self, point: Array, u: Array, length: float) -> LinearModel:
        theta = self.theta + self.radius * np.sin(length) / length * u
        intercept = None if self.intercept is None else self.intercept + point[self.theta.size :]
        return LinearModel(np.split(theta, self.cuts), intercept)

    def model(self, point: Array) -> LinearModel:
        return self._model(point, *self._u_and_length(point))

    def total_risk(self, point: Array, risks: list[LinearRisk]) -> tuple[float, Array]:
        """Returns the sum of the risks, and its gradient by the point."""
        u, length = self._u_and_length(point)
        model = self._model(point, u, length)
        parts = [risk(model) for risk in risks]
        value = sum(part.value for part in parts)
        by_theta = np.sum([part.by_theta for part in parts], axis=0)
        by_intercept = np.sum([part.by_intercept for part in parts], axis=0)

        direction = u / length
        along = np.vdot(by_theta, direction) * direction
        across = by_theta - along
        by_u = self.radius * (np.cos(length) * along + np.sin(length) / length * across)
        blocks = np.split(by_u, self.cuts)
        by_point = np.vstack(
            [whitener.T @ block for whitener, block in zip(self.whiteners, blocks)]
        )
        if self.intercept is None:
            by_intercept = np.zeros(self.n_classes)
        return value, np.r_[by_point.ravel(), by_intercept]


def minimise_in_ball(
    risks: list[LinearRisk], centre: LinearModel, radius: float, held_out: LinearRisk | None = None
) -> tuple[LinearModel, bool]:
    """Returns the model of least total risk, and whether the solver converged.

    The intercept, if the centre has one, is free. The ball hardly restrains very large features, so
    the search goes back to the least ``held_out`` risk if that plainly rises.
    """
    ball = _Ball(centre, radius, risks[0].features)
    held_out_risks = [np.inf]
    best_held_out = ball.start

    def objective(point: Array) -> tuple[float, Array]:
        return ball.total_risk(point, risks)

    def overfits(point: Array, _: float) -> bool:
        nonlocal best_held_out
        if held_out is None:
            return False
        held_out_risks.append(held_out(ball.model(point)).value)
        least = min(held_out_risks)
        if held_out_risks[-1] == least:
            best_held_out = point
        return min(held_out_risks[-PATIENCE:]) > least + OVERFITTED

    last = minimise(objective, ball.start, TOLERANCE, MAX_ITERATIONS, overfits)
    if held_out_risks[-1] > min(held_out_risks) + OVERFITTED:
        return ball.model(best_held_out), True
    return ball.model(last.x), last.converged
