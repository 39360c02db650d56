"""Labels for the rows that they cover, and the estimate without labels for the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..._core.arrays import Array
from ..._data.estimate import Mean
from ..._data.predictive import Predictive, Predictor
from ..._data.quantity import Quantity
from ..._data.rows import Rows
from ..._summarise.population import Population
from ...kernels._lazy import Lazy, inner, lazy, sweep
from ..base import Fit
from .corrected import Corrected
from .coverage import Coverage

TYPICAL_ROWS = 3000  # So many rows show how a figure responds to a change.
# A surprise of up to so many standard errors may be noise, and widens no interval.
NOISE_Z = 2
# A model that is carried over to other scores is shrunk, and noisy, so its change is enlarged.
CARRY_FACTOR = 1.6


@dataclass(frozen=True)
class _Patched:
    """One predictor for the covered rows, and another for the rest."""

    coverage: Coverage
    covered: Predictor
    rest: Predictor

    def __call__(self, rows: Rows) -> Predictive:
        is_covered = lazy(self.coverage(rows))
        return self.covered(rows) * is_covered - self.rest(rows) * (is_covered - 1)


class PartlyCorrected(Fit):
    """With c the covered share of the rows, each figure is

        c x the labels' mean on the covered rows + (1 - c) x the blind fit's mean on the rest

    Whatever the labels show to be wrong with the blind fit may be wrong with it on the rest too.
    So two standard errors reach two rivals: the labels' own working model, carried over to the
    rest; and that as large a share of the rest has another outcome than was expected.
    """

    name = "prediction-powered"

    def __init__(
        self, blind: Fit, corrected: Corrected, coverage: Coverage, is_trusted: bool
    ) -> None:
        """``corrected`` is of the covered rows alone. Unless the blind fit ``is_trusted``, any of
        the other rows may have any outcome."""
        self.blind = blind
        self.corrected = corrected
        self.coverage = coverage
        self.population = Population(blind.rows, blind.population.n_seen)
        self.predictor = _Patched(coverage, corrected.predictor, blind.predictor)
        is_covered = coverage(self.rows)
        covered = blind.on_sample.take(_typical(self.rows, is_covered))
        self._on_rest = blind.on_sample.take(_typical(self.rows, ~is_covered))
        self._carried_over = corrected.predictor(self._on_rest.rows) - self._on_rest

        quantities = self.target.reported(self.rows)
        self.expected = dict(zip(quantities, self._blind_means(quantities, are_covered=True)))
        """What the blind fit says of the covered rows."""
        surprises = []
        noises = []
        reaches = []
        for quantity, expected in self.expected.items():
            measured = corrected.mean_of(quantity)
            surprises.append(np.abs(measured.value - expected.value))
            noises.append(np.hypot(measured.error, expected.error))
            reaches.append(_reach(covered, quantity))
        self.distances = np.hstack(surprises) / (np.hstack(noises) + 1e-300)
        """How many standard errors each figure of the covered rows lies from that."""
        beyond_noise = np.sqrt(1 - (NOISE_Z / np.maximum(self.distances, NOISE_Z)) ** 2)
        shares = beyond_noise * np.hstack(surprises) / (np.hstack(reaches) + 1e-300)
        self._credence = beyond_noise.max()
        self._surprising_share = min(1, shares.max()) if is_trusted else 1
        blind.population.release()

    def _rival_distance(self, quantity: Quantity) -> Array:
        """Returns how far the farther rival's figure of the rest lies from the blind fit's."""
        by_model = quantity.shaped(
            self._carried_over.terms(quantity._replace(plus=None)).values().mean(1)
        )
        by_share = self._surprising_share * _reach(self._on_rest, quantity)
        return np.asarray(np.maximum(CARRY_FACTOR * self._credence * np.abs(by_model), by_share))

    def corrections(self) -> tuple[float, list[Predictive]]:
        factor, of_blind = self.blind.corrections()
        of_rest = [
            part * lazy(~self.coverage(part.rows))
            for part in (self.blind.on_sample * factor, *of_blind)
        ]
        slope, of_labels = self.corrected.corrections()
        of_covered = [self.corrected.on_sample * slope, *of_labels]
        return 0, of_rest + [part * self.coverage.share for part in of_covered]

    def means(self, quantities: list[Quantity]) -> list[Mean]:
        measured = self.corrected.means(quantities)
        estimated = self._blind_means(quantities, are_covered=False)
        return list(map(self._joined, quantities, measured, estimated))

    def _joined(self, quantity: Quantity, measured: Mean, estimated: Mean) -> Mean:
        covered = self.coverage.share
        rest = 1 - covered
        of_labels = (covered * measured.error) ** 2
        of_rest = rest**2 * (estimated.error**2 + (self._rival_distance(quantity) / 2) ** 2)
        of_shares = covered * rest * (measured.value - estimated.value) ** 2
        variance = of_labels + of_rest + of_shares / self.population.effective_rows
        # This is Welch and Satterthwaite's count, for the figure that rests most on the labels.
        freedom = measured.freedom * max(1, np.min(variance / (of_labels + 1e-100))) ** 2
        value = covered * measured.value + rest * estimated.value
        return Mean(value, np.sqrt(variance), self.n_rows, estimated.effective_rows, freedom)

    def _blind_means(self, quantities: list[Quantity], are_covered: bool) -> list[Mean]:
        """Returns the blind fit's means over the covered rows, or over the rest.

        Each is a ratio of two means over all the rows. Its error is that of the terms less their
        own mean, over the part's share.
        """
        blind = self.blind
        share = self.coverage.share if are_covered else 1 - self.coverage.share
        in_part = cache(lambda rows: lazy(self.coverage(rows) == are_covered))
        sums = [inner(blind.on_sample.terms(each), in_part(self.rows)) for each in quantities]
        centres = [total / share for total in sweep(*sums)]
        centred = [_centred_in(in_part, *pair) for pair in zip(quantities, centres)]

        means = []
        sample = self.population.subsample()
        for quantity, centre, mean in zip(centred, centres, blind.means(centred)):
            variance = mean.error**2
            if not blind.population.is_sample:  # Its errors are those of a mean over every row.
                of_sample = sweep(sample.variance(blind.on_sample.terms(quantity)))[0]
                variance = variance + quantity.shaped(of_sample)
            value = quantity.shaped(centre) + mean.value / share
            means.append(mean._replace(value=value, error=np.sqrt(variance) / share))
        return means


def _centred_in(in_part: Callable[[Rows], Lazy], quantity: Quantity, centre: Array) -> Quantity:
    """Returns the quantity less ``centre`` on the rows of a part, and 0 on the others."""

    def g(rows: Rows, support: Lazy | None) -> Lazy:
        values = quantity.g(rows, support)
        return (values if quantity.by_outcome else values - float(centre[0])) * in_part(rows)

    def plus(rows: Rows) -> Lazy:
        centring = -centre[:, None] @ in_part(rows)
        return centring + quantity.plus(rows) * in_part(rows) if quantity.plus else centring

    return quantity._replace(g=g, plus=plus if quantity.by_outcome else None)


def _typical(rows: Rows, is_chosen: Array) -> Array:
    """Returns the positions of a few of the chosen rows, which need no weights."""
    positions = np.flatnonzero(is_chosen)
    return positions[rows.take(positions).typical(TYPICAL_ROWS)]


def _reach(predictive: Predictive, quantity: Quantity) -> Array:
    """Returns how far another outcome can move a row's term, on average."""
    return np.asarray(quantity.shaped(np.ptp(predictive.surprises(quantity), axis=0).mean(1)))
