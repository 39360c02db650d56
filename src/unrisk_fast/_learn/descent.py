"""Gradient descent for views that are not linear in their parameters, guarded by Lemma 3.3."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._check.gate import read_scores
from .._core.arrays import Array, as_numbers, check_finite
from .._core.errors import InputError, check_between, check_count, warn_unless_reliable
from .._core.numerics import Seed, generator, log_softmax
from .._fit.views import naming
from .adapt import held_out_rows
from .soft_labels import soft_labels

Scorer: TypeAlias = Callable[[Array], tuple[Sequence[Any], Callable[[list[Array]], Any]]]
# A step is halved at most so many times, which leaves a billionth of it.
HALVINGS = 30
# The descent stops after so many steps without a lower held-out risk.
PATIENCE = 20
# A step must reach this share of the fall that its slope predicts.
ARMIJO = 0.1


@dataclass(frozen=True)
class Descent:
    """What `descend` gives.

    Examples
    --------
    >>> def score(bias):
    ...     return [view + bias for view in views], lambda by: sum(by).sum(0)
    >>> ur.descend(score, [1.0, 0, 0], steps=5).verdict
    'reliable'
    """

    parameters: Array
    """Those with the least estimated risk on held-out rows; the start if none beat it."""
    risks: Array
    """That risk at the start and after each step."""
    movements: Array
    """Each step's ``E max_j |f(new) - f(old)|``, the left side of equation 8."""
    allowances: Array
    """Each step's (gap(old) + gap(new)) / 2, the right side."""
    stopped: str
    """Why the descent ended."""
    verdict: str
    reasons: tuple[str, ...]


class _Point:
    """Some parameters, with the model's scores there and their losses under the soft labels."""

    def __init__(
        self,
        parameters: Array,
        views: Sequence[Any],
        pull_back: Callable[[list[Array]], Any],
        labels: list[Array],
    ) -> None:
        self.parameters = parameters
        self.pull_back = pull_back
        self.labels = labels
        self.total = np.asarray(views, np.float64).sum(0)
        log_p = log_softmax(self.total, axis=1)
        self.probabilities = np.exp(log_p)
        log_partition = self.total[:, 0] - log_p[:, 0]
        pairs = [(np.asarray(view), of_view) for view, of_view in zip(views, labels)]
        self.losses = log_partition - sum((view * y).sum(1) for view, y in pairs)
        class_scores = np.sum([y.T @ view for view, y in pairs], axis=0) / len(log_p)
        self.gap = naming.gap(class_scores, naming.present_classes(labels[0].sum(0)))

    def gradient(self, weights: Array) -> Array:
        """Returns the gradient by the parameters of the losses' sum with these weights."""
        by_scores = [(self.probabilities - y) * weights[:, None] for y in self.labels]
        gradient = as_numbers(self.pull_back(by_scores), "the gradient")
        shape = self.parameters.shape
        if gradient.shape != shape:
            raise InputError(f"the gradient's shape is {gradient.shape}, not {shape}")
        check_finite(gradient.ravel(), "the gradient")
        return gradient


class _Step(NamedTuple):
    end: _Point
    size: float
    movement: float
    allowance: float


def _certified_step(score: Scorer, start: _Point, weights: Array, size: float) -> _Step | None:
    """Halves a step down the gradient until it meets Armijo's condition and equation 8."""
    gradient = start.gradient(weights)
    for _ in range(HALVINGS):
        parameters = start.parameters - size * gradient
        views, pull_back = score(parameters)
        if np.isfinite(views).all():
            end = _Point(parameters, views, pull_back, start.labels)
            movement = np.abs(end.total - start.total).max(1).mean()
            allowance = (start.gap + end.gap) / 2
            is_certified = end.gap > 0 and movement < allowance
            fall = weights @ (start.losses - end.losses)
            if is_certified and fall > ARMIJO * size * (gradient**2).sum():
                return _Step(end, size, movement, allowance)
        size /= 2
    return None


def descend(
    score: Scorer, start: Any, *, steps: int = 200, step_size: float = 1.0, rng: Seed = 0
) -> Descent:
    """Minimises the log loss of any differentiable per-view scores on unlabelled rows.

    Every step is halved until the risk falls and Lemma 3.3 certifies that the classes keep their
    names. The soft labels are made once, from the starting model.

    Parameters
    ----------
    score
        Takes parameters. It returns each view's (rows, classes) scores, and a function that maps
        the gradients with respect to those to the gradient with respect to the parameters, as
        ``jax.vjp`` does. Each view's scores must depend on that view's input alone.
    start
        The first parameters.
    steps, step_size
        The most steps, and the size that the first one tries. Each later step tries twice the size
        of the one before.
    rng
        A seed or a NumPy generator.

    Returns
    -------
    Descent
        The best parameters, and the path to them.

    Examples
    --------
    >>> def score(biases):
    ...     moved = [view + bias for view, bias in zip(views, biases)]
    ...     return moved, lambda by: [gradient.sum(0) for gradient in by]
    >>> result = ur.descend(score, [np.array([1.0, 0, 0])] * 3, steps=5)
    >>> bool(result.risks.min() < result.risks[0])
    True
    """
    check_count("steps", steps)
    check_between("step_size", step_size)
    parameters = as_numbers(start, "start").astype(np.float64)
    check_finite(parameters.ravel(), "start")
    views, pull_back = score(parameters)
    rng = generator(rng)
    labels = soft_labels(read_scores(list(views), kind="logits"), rng)
    report = labels.report
    point = _Point(parameters, views, pull_back, labels.by_view)
    held_out = held_out_rows(len(point.total), rng)
    weights = ~held_out / (~held_out).sum()

    stopped = ""
    if report.verdict == "unreliable":
        stopped = "the risk cannot be estimated"
    elif point.gap <= 0:
        stopped = "another naming of the classes suits the start better, so Lemma 3.3 cannot apply"
    best = parameters
    risks = [point.losses[held_out].mean()]
    movements = []
    allowances = []
    while not stopped:
        step = _certified_step(score, point, weights, step_size)
        if step is None:
            stopped = "no certified step lowers the risk"
            break
        point = step.end
        step_size = 2 * step.size
        movements.append(step.movement)
        allowances.append(step.allowance)
        risks.append(point.losses[held_out].mean())
        since_best = len(risks) - 1 - np.argmin(risks)
        if since_best == 0:
            best = point.parameters
        if since_best >= PATIENCE:
            stopped = "the held-out risk stopped falling"
        elif len(movements) == steps:
            stopped = "it took all its steps"

    warn_unless_reliable(report.verdict, report.reasons)
    return Descent(
        parameters=best,
        risks=np.array(risks),
        movements=np.array(movements),
        allowances=np.array(allowances),
        stopped=stopped,
        verdict=report.verdict,
        reasons=report.reasons,
    )
