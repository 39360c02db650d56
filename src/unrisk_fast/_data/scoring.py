"""What a labelled reference says about one model's outputs.

This is all that the search for a shift, and its repair, know of the target. They handle what is
believed of each row's outcome as a few numbers, its *beliefs*: the chances of the classes, or the
first two moments of a real value. The beliefs of a mixture are the mean of its parts' beliefs.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

from .._core.arrays import Array
from .predictive import Predictive
from .rows import Rows

Calibrator: TypeAlias = Callable[[Array, Array], Array]
"""Takes some rows' outputs and their table of features, and gives their beliefs."""
Adjustment: TypeAlias = Callable[[Array], Array]
"""Takes beliefs, and gives better ones."""


class Scoring(ABC):
    classes: Array | None = None
    """The class of each reference row, if the outcomes are classes. Beliefs are then chances, and
    a change in the classes' shares can explain a shift."""
    needs_only_outputs = True
    """Whether a calibrator does without the features, which only a sample of the rows keeps."""
    leaves_rows_out = False
    """Whether the beliefs of the reference's rows come from fits without their span of time."""
    has_bounded_errors = True
    """If not, a few rows with a wrong cell can account for most of a window's error."""

    @abstractmethod
    def outputs(self, rows: Rows) -> Array:
        """Returns the model's outputs as (rows, width), on a scale where effects add up."""

    @abstractmethod
    def with_outputs(self, rows: Rows, outputs: Array) -> Rows:
        """Returns the rows as they would be, had the model given these outputs."""

    @abstractmethod
    def summaries(self, outputs: Array, has_features: bool) -> Array:
        """Returns a few columns that sum up the outputs, to be compared as features are."""

    @abstractmethod
    def calibrated(
        self, outputs: Array, table: Array, y: Array, weights: Array
    ) -> tuple[Calibrator, Array]:
        """Fits a calibrator to labelled rows, and returns it with its beliefs of those rows."""

    @abstractmethod
    def mixed(self, calibrator: Calibrator, outputs: Array, shares: Array, table: Array) -> Array:
        """Returns the beliefs of rows whose ``outputs`` are (draws, rows, width), each draw with
        its share. The ``table`` is a typical draw's."""

    @abstractmethod
    def recalibrated(self, beliefs: Array, y: Array, weights: Array) -> Adjustment:
        """Fits the few numbers that bring beliefs in line with the labels."""

    def recalibrated_repair(self, beliefs: Array, y: Array, weights: Array) -> Adjustment:
        """Does the same for the repair of a fault that was replayed on the reference."""
        return self.recalibrated(beliefs, y, weights)

    @abstractmethod
    def predictive(self, rows: Rows, beliefs: Array) -> Predictive: ...

    @abstractmethod
    def distances(self, outputs: Array, others: Array) -> Array:
        """Returns how far each row's outputs are from the ``others``. A distance of 1 makes a
        wholly different prediction."""

    @abstractmethod
    def are_changed(self, rows: Rows, others: Rows) -> Array:
        """Returns, for each row, whether a user would call the two predictions different."""
