"""What a labelled reference says about one model's outputs.

This is all that the search for a shift, and its repair, know of the target. They see the outcome
as one of a few strata, which for a classifier are its classes.
"""

from abc import ABC, abstractmethod
from typing import Protocol

from .._core.arrays import Array
from .rows import Rows


class Calibrator(Protocol):
    def __call__(self, outputs: Array) -> Array:
        """Returns the chance of each stratum, as (rows, strata)."""

    def tilted(self, ratios: Array) -> "Calibrator":
        """Returns the calibrator for strata that are so many times as common."""


class Scoring(ABC):
    strata: Array
    """The stratum of each reference row's outcome."""

    @abstractmethod
    def outputs(self, rows: Rows) -> Array:
        """Returns the model's outputs as (rows, width), on a scale where effects add up."""

    @abstractmethod
    def summaries(self, outputs: Array, has_features: bool) -> Array:
        """Returns a few columns that sum up the outputs, to be compared as features are."""

    @abstractmethod
    def calibrator(self, outputs: Array, strata: Array, weights: Array) -> Calibrator:
        """Fits the chances of the strata to labelled rows' outputs."""

    @abstractmethod
    def as_outputs(self, chances: Array) -> Array:
        """Returns the outputs of a model that gives these chances."""

    @abstractmethod
    def effect(self, before: Array, after: Array, chances: Array) -> tuple[float, float]:
        """Returns the share of predictions that differ between two sets of outputs, and what the
        headline metric gains by the second, if the strata have those ``chances``."""
