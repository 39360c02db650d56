"""Equation 7: minimise the mean log-partition less a linear term, over a ball."""

from dataclasses import dataclass

import numpy as np

from .._core.arrays import Array
from .._core.lbfgs import minimise
from .._core.numerics import log_softmax
from .linear import Features, LinearModel

MAX_ITERATIONS = 500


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


def minimise_in_ball(
    risks: list[Risk], centre: LinearModel, radius: float
) -> tuple[LinearModel, bool]:
    """The intercept, if the centre has one, is free.

    ``u -> radius * sin|u| * u / |u|`` maps all of space smoothly onto the ball, which lets plain
    L-BFGS do the work, with each feature's own scale as its preconditioner.
    """
    origin, features = np.vstack(centre.theta), risks[0].features
    cuts, k = np.cumsum([len(block) for block in centre.theta])[:-1], origin.shape[1]
    power = np.concatenate([x.squares(0) / len(x) for x in features])[:, None]
    unit = 1 / np.sqrt(1 + radius**2 * power / k)

    def unpack(flat: Array) -> tuple[LinearModel, Array, float]:
        u = flat[:-k].reshape(origin.shape) * unit
        length = float(np.linalg.norm(u)) + 1e-100
        theta = origin + radius * np.sin(length) / length * u
        intercept = None if centre.intercept is None else centre.intercept + flat[-k:]
        return LinearModel(np.split(theta, cuts), intercept), u / length, length

    def objective(flat: Array) -> tuple[float, Array]:
        model, direction, length = unpack(flat)
        value, by_theta, by_intercept = map(sum, zip(*(risk(model) for risk in risks)))
        along = np.vdot(by_theta, direction) * direction
        by_u = radius * (np.cos(length) * along + np.sin(length) / length * (by_theta - along))
        return value, np.r_[(by_u * unit).ravel(), by_intercept * (centre.intercept is not None)]

    found = minimise(objective, np.zeros(origin.size + k), 1e-6, MAX_ITERATIONS)
    return unpack(found.x)[0], found.converged
