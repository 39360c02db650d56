"""Guesses of each row's class, for labels to correct. The better the guess, the fewer it takes."""

from dataclasses import dataclass

import numpy as np

from ..._data.rows import Rows
from ..._core.arrays import Array
from ..._core.numerics import log_softmax, softmax
from ..._data.schema import PROBABILITY_FLOOR
from ..._summarise.population import Population
from ...kernels._lazy import Lazy, lazy, mean_and_variance
from ..base import Fit, Mean, as_means
from ..._data.quantity import Columns, Quantity, stacked_terms
from ..._targets.classes.softmax_fit import fit_softmax, shapes_of

MOST_SOURCES = 8  # views, each with a slope of its own; more are too many for a few labels
RIDGES = 1.0, 4.0, 2.0  # nats for a change of 1: in the guide's slopes, a source's, and a bias
CLEAR_GAIN = 3  # nats beyond one for each number fitted, for a guide to be replaced


class Guide(Fit):
    """Class probabilities taken at their word."""

    name = "confidence"

    def __init__(
        self,
        population: Population,
        predict: Columns = Rows.probabilities,
        fitted: int = 0,
        doubt: float = 0,
    ) -> None:
        self.population, self.predict, self.fitted = population, predict, fitted
        self.doubt = doubt
        """Is added to every error."""

    def rectifier(self) -> tuple[float, list[tuple[Rows, Lazy]]]:
        return 1, []

    def means(self, quantities: list[Quantity]) -> list[Mean]:
        values, variances = mean_and_variance(
            stacked_terms(quantities, self.rows, self.predict(self.rows))
        )
        n, size = self.population.n_rows, self.population.effective_rows
        return as_means(
            quantities,
            values,
            np.sqrt(variances / size) + self.doubt * (1 + np.abs(values)),
            n,
            size,
        )


@dataclass(frozen=True)
class Blend:
    """softmax(slopes . (a guide's shapes, each source's bounded scores) + biases)"""

    guide: Columns
    units: Array
    flat: Array | None = None

    def shapes(self, rows: Rows) -> Array:
        logs = np.log(self.guide(rows).values().T.astype(float) + PROBABILITY_FLOOR)
        sources = rows.scores[:, rows.scores.shape[1] - len(self.units) :].swapaxes(0, 1)
        return np.concatenate([shapes_of(logs), np.arcsinh(sources * self.units[:, None, None])])

    def logits(self, shapes: Array) -> Array:
        assert self.flat is not None
        return np.tensordot(self.flat[: len(shapes)], shapes, 1) + self.flat[len(shapes) :]

    def __call__(self, rows: Rows) -> Lazy:
        return lazy(softmax(self.logits(self.shapes(rows)), 1).T, rows.lazy_weights)


def recalibrated(guide: Fit, labelled: Rows) -> Fit:
    """The guide, refitted to the labels if they plainly show it wrong. A model's own confidence
    always is. Rows that were chosen by their scores need no weights for this."""
    is_raw, k, y = isinstance(guide, Guide), labelled.n_classes, labelled.labels
    sources = guide.rows.scores[guide.rows.typical(2000)].astype(float)
    spreads = sources.std((0, 2))[: 0 if is_raw or sources.shape[1] > MOST_SOURCES else None]
    blend = Blend(guide.predict, 1 / (spreads + 1e-30))
    shapes, counts = blend.shapes(labelled), [3, len(spreads), k]
    start = np.append(1.0, np.zeros(sum(counts) - 1))
    flat = fit_softmax(shapes, y, np.ones(len(y)), start, np.repeat(RIDGES, counts))
    blend, fitted = Blend(guide.predict, blend.units, flat), min(len(spreads) + k + 1, len(y) // 8)
    gain = (log_softmax(blend.logits(shapes), 1) - log_softmax(shapes[0], 1))[
        np.arange(len(y)), y
    ].sum()
    if not is_raw and gain < CLEAR_GAIN + fitted:
        return guide
    return Guide(Population(guide.rows, guide.population.n_seen), blend, fitted)
