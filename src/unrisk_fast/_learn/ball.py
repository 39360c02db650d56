"""Equation 7: minimise the mean log-partition less a linear term, over a ball."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from .._core.arrays import Array
from .._core.lbfgs import minimise
from .._core.numerics import inverse_root, log_softmax
from .linear import Features, LinearModel

MAX_ITERATIONS = 500
MOST_WHITENED = 1024  # features of a view; more are only scaled, as whitening costs their cube
PATIENCE = 30  # steps without a lower held-out risk
OVERFITTED = 0.01  # a rise of the held-out risk by this much is more than its noise


@dataclass(frozen=True)
class Risk:
    """``weights @ A(x) - theta . linear - intercept . shares``"""

    features: list[Features]
    weights: Array
    linear: Array
    shares: Array

    @classmethod
    def of(cls, features: list[Features], labels: list[Array], weights: Array) -> "Risk":
        """``labels`` holds each view's (rows, classes) labels, soft or one-hot."""
        linear = [x.transposed_times(y * weights[:, None]) for x, y in zip(features, labels)]
        shares = np.mean([weights @ y for y in labels], axis=0).clip(1e-6)
        return cls(features, weights, np.vstack(linear), shares / shares.sum())

    def __call__(self, model: LinearModel) -> tuple[float, Array, Array]:
        scores = np.ascontiguousarray(np.sum(model.views(self.features), axis=0).T)
        log_p = log_softmax(scores)
        value = self.weights @ (scores[0] - log_p[0]) - np.vdot(np.vstack(model.theta), self.linear)
        if model.intercept is not None:
            value -= model.intercept @ self.shares
        p = (np.exp(log_p.clip(-60)) * self.weights).T
        gradient = np.vstack([x.transposed_times(p) for x in self.features]) - self.linear
        return value, gradient, p.sum(0) - self.shares


def _whitener(features: Features, curvature: float) -> Any:
    """U with U U' = (1 + curvature x x')^-1, or with that of its diagonal."""
    scales = 1 / np.sqrt(1 + curvature * features.squares(0) / len(features))
    if features.width > MOST_WHITENED:
        return scipy.sparse.dia_array((scales[None], [0]), (len(scales), len(scales)))
    moments = np.eye(features.width) + curvature * features.second_moments()
    # Scaled first, so that no feature drowns another in rounding.
    return scales[:, None] * inverse_root(scales[:, None] * moments * scales, 1e-14)


def minimise_in_ball(
    risks: list[Risk], centre: LinearModel, radius: float, held_out: Risk | None = None
) -> tuple[LinearModel, bool]:
    """The intercept, if the centre has one, is free.

    ``u -> radius * sin|u| * u / |u|`` maps all of space smoothly onto the ball, which lets plain
    L-BFGS do the work, on whitened features. The ball hardly restrains very large features, so it
    stops at the least ``held_out`` risk if that plainly rises.
    """
    origin, features = np.vstack(centre.theta), risks[0].features
    cuts, k = np.cumsum([len(block) for block in centre.theta])[:-1], origin.shape[1]
    whiteners = [_whitener(x, radius**2 / k) for x in features]

    def unpack(flat: Array) -> tuple[LinearModel, Array, float]:
        blocks = np.split(flat[:-k].reshape(origin.shape), cuts)
        u = np.vstack([whitener @ block for whitener, block in zip(whiteners, blocks)])
        length = float(np.linalg.norm(u)) + 1e-100
        theta = origin + radius * np.sin(length) / length * u
        intercept = None if centre.intercept is None else centre.intercept + flat[-k:]
        return LinearModel(np.split(theta, cuts), intercept), u / length, length

    def objective(flat: Array) -> tuple[float, Array]:
        model, direction, length = unpack(flat)
        value, by_theta, by_intercept = map(sum, zip(*(risk(model) for risk in risks)))
        along = np.vdot(by_theta, direction) * direction
        by_u = radius * (np.cos(length) * along + np.sin(length) / length * (by_theta - along))
        by_flat = np.vstack(
            [whitener.T @ x for whitener, x in zip(whiteners, np.split(by_u, cuts))]
        )
        return value, np.r_[by_flat.ravel(), by_intercept * (centre.intercept is not None)]

    start = best = np.zeros(origin.size + k)
    held = [np.inf]

    def overfits(flat: Array, _: float) -> bool:
        nonlocal best
        assert held_out
        held.append(held_out(unpack(flat)[0])[0])
        best = flat if held[-1] == min(held) else best
        return min(held[-PATIENCE:]) > min(held) + OVERFITTED

    found = minimise(objective, start, 1e-6, MAX_ITERATIONS, overfits if held_out else None)
    risen = held[-1] > min(held) + OVERFITTED
    return unpack(best if risen else found.x)[0], found.converged or risen
