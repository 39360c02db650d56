"""Maximising the mixture's likelihood L, without labels, in families of more and more weights.

Gains are in nats. They are summed over all the rows unless a comment says that they are per row.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._core.arrays import Array
from ..._core.lbfgs import Minimum, minimise
from ...kernels._lazy import Lazy, added, effective_rows, on_rows, outer, sweep
from .families import Family, PerClass, Shared
from .mixture import Likelihood, Mixture

# Any class may resemble any other if there are ROWS_PER_CONFUSION rows for each pair of classes.
# With fewer rows, a class may only resemble CONFUSIONS others.
ROWS_PER_CONFUSION = 40
CONFUSIONS = 4
# Every weight is freed only if there are so many rows for each weight of one view, and at most so
# many classes. With more classes it is slow.
ROWS_PER_WEIGHT = 4
MOST_FREE_CLASSES = 32
# With so few classes, a view can be irregular in ways that linear weights do not show.
FEW_CLASSES = 4

# A gain is clear from this size, which is a likelihood ratio of 20.
CLEAR_GAIN = 3
# So much evidence shows that a rare class is real. Chance gives up to 8, and 2 for each class.
CLEAR_CLASS = 12
# A fit to weighted rows has strayed once its evidence is under this share of the most that it had.
STRAYED = 0.5
# All later steps together are taken to gain at most this many times what the next one promises.
HOPE = 5

MAX_ITERATIONS = 120
# A fit has converged when a step gains less than this. It is then within a third of a standard
# error of the maximum, in any direction.
TOLERANCE = 0.04
# The tolerance is at least this much per row, which float32 can still show.
FINEST_TOLERANCE = 2e-6
# The freest fit stops when PATIENCE steps gain under STALLED per held-out row, plus one nat. If it
# runs out of steps while they still gain STILL_CLIMBING per row, it has not converged.
PATIENCE = 8
STALLED = 1e-4
STILL_CLIMBING = 0.02


def kish_rows(statistics: list[Lazy]) -> float:
    """Returns how many unweighted rows would give a plain mean the same variance (Kish, 1965)."""
    return float(effective_rows(statistics[0].constant(1.0))[0])


class Objective:
    """ridge |weights|^2 / (2 n_rows) - L, and its gradient. ``n_rows`` counts effective rows."""

    def __init__(
        self, family: Family, statistics: list[Lazy], n_rows: float, evenness: float
    ) -> None:
        self.family = family
        self.statistics = statistics
        self.n_rows = n_rows
        self.evenness = evenness
        self.likelihoods: list[float] = []
        """L at each call so far."""

    def __call__(self, parameters: Array) -> tuple[float, Array]:
        family = self.family
        likelihood = Likelihood(family.unpack(parameters), self.statistics, self.evenness)
        self.likelihoods.append(likelihood.value)
        self._latest_parameters = parameters
        self._latest_mixture = likelihood.mixture

        ridge = family.ridge / self.n_rows
        weights = parameters[: family.size]
        by_weights, by_biases, by_intercept = likelihood.gradient()
        by_family = family.gradient(by_weights, by_biases) - ridge * weights
        gradient = -np.concatenate([by_family, *by_biases, by_intercept])
        return float(ridge / 2 * weights @ weights) - likelihood.value, gradient

    def minimum(
        self, start: Array, enough: Callable[[Array, float], bool] | None = None
    ) -> Minimum:
        nats = max(TOLERANCE, FINEST_TOLERANCE * min(self.n_rows, self.statistics[0].n_rows))
        # The gain that is left is spread over every class, so more classes may leave more.
        nats *= max(1, self.family.n_classes / 10)
        tolerance = nats / self.n_rows
        return minimise(self, start, tolerance, MAX_ITERATIONS, enough, self.family.preconditioner)

    def falls_short(self, freedom: int, promised: float = 0.0) -> bool:
        """Whether the gain so far fails Akaike's test for ``freedom`` more weights, even with
        `HOPE` times the gain per row that the next step has ``promised``."""
        gain = max(self.likelihoods) - self.likelihoods[0] + HOPE * promised
        return gain * self.n_rows <= freedom + CLEAR_GAIN

    def mixture(self, parameters: Array, converged: bool, statistics: list[Lazy]) -> Mixture:
        """Returns the mixture at these parameters, with the normalisers of these rows."""
        if statistics is self.statistics and np.array_equal(self._latest_parameters, parameters):
            mixture = self._latest_mixture
        else:
            mixture = Likelihood(self.family.unpack(parameters), statistics).mixture
        return replace(mixture, converged=converged, irregular=isinstance(self.family, PerClass))


def fit_shared(
    statistics: list[Lazy], k: int, shares: Array | None = None, evenness: float = 0
) -> Mixture:
    """Fits one slope for each view and block, so that a rare or absent class borrows from the
    others. It starts from equal shares, or from these."""
    family = Shared(statistics, k)
    start = family.start(shares)
    if statistics[0].weights:
        return _fit_weighted_rows(family, statistics, start, evenness)
    objective = Objective(family, statistics, statistics[0].n_rows, evenness)
    best = objective.minimum(start)
    return objective.mixture(best.x, best.converged, statistics)


def _fit_weighted_rows(
    family: Shared, statistics: list[Lazy], start: Array, evenness: float
) -> Mixture:
    """A few heavy rows that agree by chance look like a rare class. They raise L but give little
    evidence, so this fit stops if its evidence collapses, and keeps the point before that."""
    parameters = start
    most_evidence = -np.inf

    def has_strayed(proposal: Array, _: float) -> bool:
        nonlocal parameters, most_evidence
        evidence = Likelihood(family.unpack(proposal), statistics).evidence
        if most_evidence > CLEAR_CLASS and evidence < STRAYED * most_evidence:
            return True
        most_evidence = max(most_evidence, evidence)
        parameters = proposal
        return False

    # The effective rows set the ridge and the tolerance, but they depend on the fit. It is
    # therefore made again for as long as they more than double.
    n_rows = 0.0
    while True:
        now = Likelihood(family.unpack(parameters), statistics).effective_rows
        if not now > 2 * n_rows:
            break
        n_rows = now
        objective = Objective(family, statistics, n_rows, evenness)
        converged = objective.minimum(parameters, has_strayed).converged
        if not converged:
            # So many effective rows can ask for more precision than float32 has.
            objective = Objective(family, [x.widened() for x in statistics], n_rows, evenness)
            converged = objective.minimum(parameters, has_strayed).converged
    return objective.mixture(parameters, converged, statistics)


@dataclass(frozen=True)
class Refiner:
    """Frees a shared fit's weights in two stages, and keeps each stage only if it plainly gains.

    First, linear weights for each class learn which classes resemble which. Then every weight is
    freed.
    """

    statistics: list[Lazy]
    held_out: Array
    """A mask of the rows that judge the fits, and take no part in them."""
    k: int

    @cached_property
    def train(self) -> list[Lazy]:
        return on_rows(slice(None), *self.statistics, factors=~self.held_out)

    @cached_property
    def test(self) -> list[Lazy]:
        return on_rows(self.held_out, *self.statistics)

    @cached_property
    def has_rows(self) -> bool:
        """Whether both the fitted and the held-out rows number two for each class."""
        held_out = self.held_out
        if weights := self.statistics[0].weights:
            held_out = held_out[weights.values()[0] > 0]
        return bool(np.bincount(held_out, minlength=2).min() >= 2 * self.k)

    @property
    def allows_dense(self) -> bool:
        needed = ROWS_PER_WEIGHT * self.k * len(self.statistics[0])
        return self.has_rows and self.k <= MOST_FREE_CLASSES and len(self.held_out) >= needed

    def __call__(self, fit: Mixture, evenness: float = 0) -> Mixture:
        if self.has_rows:
            fit = self.linear(fit, evenness)
        # With two classes, the linear stage has read every statistic already.
        is_worthwhile = fit.irregular or 2 < self.k <= FEW_CLASSES
        if is_worthwhile and self.allows_dense:
            fit = self.dense(fit, evenness)
        return fit

    def gain(self, fit: Mixture, over: Mixture) -> float:
        """Returns how much likelier the held-out rows are under ``fit``."""
        per_row = Likelihood(fit, self.test).value - Likelihood(over, self.test).value
        return per_row * kish_rows(self.test)

    def linear(self, fit: Mixture, evenness: float) -> Mixture:
        """This stage runs to convergence, because what the classes' overlap hides is fitted last
        and matters most."""
        n_rows = kish_rows(self.train)
        scores, others = self._linear_columns(fit, n_rows)
        family = PerClass(self.train, fit, np.c_[scores, others])
        # Both the scores and the logits are only known up to a constant on each row.
        freedom = len(self.train) * (min(scores.size, (self.k - 1) ** 2) + others.size)
        objective = Objective(family, self.train, n_rows, evenness)

        def is_hopeless(_: Array, promised: float) -> bool:
            return objective.falls_short(freedom, promised)

        best = objective.minimum(family.start(), is_hopeless)
        if objective.falls_short(freedom):
            return fit
        return objective.mixture(best.x, best.converged, self.statistics)

    def _linear_columns(self, fit: Mixture, n_rows: float) -> tuple[Array, Array]:
        """Returns two arrays of the statistics that each class reads. The first has the linear
        scores that rise most with the class. The second has the class's place in each later block,
        and the last statistic."""
        k = self.k
        summed_scores = added([x[:k] for x in self.train])
        rises = sweep(outer(fit.posterior(self.train), summed_scores))[0]
        np.fill_diagonal(rises, np.inf)
        n_scores = k if n_rows >= ROWS_PER_CONFUSION * k * k else 1 + CONFUSIONS
        scores = np.argsort(-rises, axis=1)[:, :n_scores]

        n_statistics = len(self.train[0])
        others = np.minimum(np.arange(k)[:, None] + np.arange(k, n_statistics, k), n_statistics - 1)
        return scores, others

    def dense(self, fit: Mixture, evenness: float = 0) -> Mixture:
        """This stage is stopped early, because so many weights would overfit before converging."""
        every_column = np.tile(np.arange(len(self.train[0])), (self.k, 1))
        family = PerClass(self.train, fit, every_column)
        objective = Objective(family, self.train, kish_rows(self.train), evenness)
        # A fit that is already irregular is judged by the held-out rows alone.
        freedom = 0 if fit.irregular else family.size * (self.k - 1) // self.k
        path = [family.start()]
        held_out_likelihoods: list[float] = []

        def recent_gain() -> float:
            """Returns the held-out gain per row of the last `PATIENCE` steps. The path is only
            scored here, so a hopeless fit never sweeps the held-out rows."""
            for parameters in path[len(held_out_likelihoods) :]:
                likelihood = Likelihood(family.unpack(parameters), self.test, evenness)
                held_out_likelihoods.append(likelihood.value)
            earlier = max(held_out_likelihoods[:-PATIENCE], default=-np.inf)
            return max(held_out_likelihoods) - earlier

        def enough(parameters: Array, promised: float) -> bool:
            path.append(parameters)
            if objective.falls_short(freedom):
                return objective.falls_short(freedom, promised)
            return recent_gain() < STALLED + 1 / kish_rows(self.test)

        last = objective.minimum(path[0], enough)
        if objective.falls_short(freedom):
            return fit
        converged = recent_gain() < STILL_CLIMBING or last.converged
        gain = (max(held_out_likelihoods) - held_out_likelihoods[0]) * kish_rows(self.test)
        if gain < CLEAR_GAIN:
            return fit
        return objective.mixture(path[np.argmax(held_out_likelihoods)], converged, self.statistics)
