"""Gradient descent for views that are not linear in their parameters, guarded by Lemma 3.3."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .._check.gate import read_scores
from .._core.arrays import Array, as_numbers, check_finite
from .._core.errors import InputError, check_between, check_count, warn_unless_reliable
from .._core.numerics import Seed, generator, log_softmax
from .._fit.views import naming
from .adapt import held_out_rows
from .soft_labels import soft_labels

Scorer: TypeAlias = Callable[[Array], tuple[Sequence[Any], Callable[[list[Array]], Any]]]
HALVINGS = 30  # a billionth of a step
PATIENCE = 20  # steps without a lower held-out risk
ARMIJO = 0.1  # the share of the predicted fall that a step must reach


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
    verdict: str
    reasons: tuple[str, ...]


class _Point:
    def __init__(self, views: Sequence[Any], labels: list[Array]) -> None:
        self.total = np.asarray(views, np.float64).sum(0)
        log_p = log_softmax(self.total, axis=1)
        self.probabilities = np.exp(log_p)
        linear = sum((np.asarray(h) * y).sum(1) for h, y in zip(views, labels))
        self.losses = self.total[:, 0] - log_p[:, 0] - linear
        gains = np.sum([y.T @ np.asarray(h) for h, y in zip(views, labels)], axis=0)
        self.gap = naming.gap(gains / len(log_p), naming.present_classes(labels[0].sum(0)))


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
        The most steps, and the longest.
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
    ...     return moved, lambda by: [each.sum(0) for each in by]
    >>> found = ur.descend(score, [np.array([1.0, 0, 0])] * 3, steps=5)
    >>> bool(found.risks.min() < found.risks[0])
    True
    """
    check_count("steps", steps)
    check_between("step_size", step_size)
    parameters = as_numbers(start, "start").astype(np.float64)
    check_finite(parameters.ravel(), "start")
    views, pull_back = score(parameters)
    draws = generator(rng)
    labels = soft_labels(read_scores(list(views), kind="logits"), draws)
    report, now = labels.report, _Point(views, labels.by_view)
    held = held_out_rows(len(now.total), draws)
    weights = ~held / (~held).sum()
    best, risks, movements, allowances = parameters, [now.losses[held].mean()], [], []
    stopped = "the risk cannot be estimated" if report.verdict == "unreliable" else ""
    if not stopped and now.gap <= 0:
        stopped = "another naming of the classes suits the start better, so Lemma 3.3 cannot apply"
    while not stopped:
        by_scores = [(now.probabilities - y) * weights[:, None] for y in labels.by_view]
        gradient = as_numbers(pull_back(by_scores), "the gradient")
        if gradient.shape != parameters.shape:
            raise InputError(f"the gradient's shape is {gradient.shape}, not {parameters.shape}")
        check_finite(gradient.ravel(), "the gradient")
        for _ in range(HALVINGS):
            views, pull_back = score(proposal := parameters - step_size * gradient)
            if np.isfinite(views).all():
                new = _Point(views, labels.by_view)
                movement = np.abs(new.total - now.total).max(1).mean()
                allowance = (now.gap + new.gap) / 2
                fall = weights @ (now.losses - new.losses)
                enough = fall > ARMIJO * step_size * (gradient**2).sum()
                if new.gap > 0 and movement < allowance and enough:
                    break
            step_size /= 2
        else:
            stopped = "no certified step lowers the risk"
            break
        parameters, now, step_size = proposal, new, 2 * step_size
        movements.append(movement)
        allowances.append(allowance)
        risks.append(now.losses[held].mean())
        since_best = len(risks) - 1 - np.argmin(risks)
        best = parameters if since_best == 0 else best
        if since_best >= PATIENCE:
            stopped = "the held-out risk stopped falling"
        elif len(movements) == steps:
            stopped = "it took all its steps"
    warn_unless_reliable(report.verdict, report.reasons)
    history = np.array(risks), np.array(movements), np.array(allowances)
    return Descent(best, *history, stopped, report.verdict, report.reasons)
