"""What a model predicts. Estimators ask the target whatever depends on the kind of outcome."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

from .._core.arrays import Array
from .._core.names import Names
from ..kernels._lazy import Lazy
from .column import Column, FaultLog
from .cut import Cut
from .metric import Metric
from .predictive import Predictive, Predictor
from .quantity import Quantity
from .rows import Labels, Rows
from .scoring import Scoring

QUICK_ROWS = 16  # A quick check takes at most so many rows.
QuickCheck: TypeAlias = Callable[[Sequence[Any]], bytes | None]
"""From each source's predictions, it gives the bytes of (rows, sources, width) in float64, as
`Target.as_matrix` would. It gives None unless they are few and plainly valid."""


class Declared(NamedTuple):
    """What is known of the predictions before any is read."""

    kind: str
    loss: str
    names: Names | None
    """Those of the outcomes."""
    are_names_from_header: bool
    """Whether the user did not list them."""
    width: int | None = None
    are_models: bool = False
    """Whether the views are models to compare."""
    labels: Array | None = None
    """Any labels that are at hand, as numbers or NaN. They tell values from classes."""


class Settled(NamedTuple):
    """The parts of a `Schema` that the first rows show."""

    target: "Target"
    kind: str
    model_kind: str | None


class Recalibration(NamedTuple):
    """A predictor that was refitted to some rows' labels."""

    predictor: Predictor
    n_fitted: int
    """How many numbers the labels set. An error that is measured on them must allow for that."""
    gain: float
    """By how many nats it raised the labels' log-likelihood."""


class Target(ABC):
    """Each subclass is immutable, and compares by value."""

    kinds: ClassVar[tuple[str, ...]]
    """The forms that its predictions may take, as ``kind=`` names them."""
    names: Names
    """Those of its outcomes, if they have names."""
    metrics: Mapping[str, Metric]
    headline: Metric
    """The metric that is watched and compared when the user names none."""
    headline_quantity: Quantity
    """The headline metric is the mean of this."""
    risk: Quantity

    @property
    def has_classes(self) -> bool:
        """Whether the outcomes are a fixed set, each with a name."""
        return bool(self.names)

    @property
    @abstractmethod
    def width(self) -> int:
        """How many numbers a prediction has."""

    @abstractmethod
    def n_constants(self, n_sources: int) -> int:
        """Returns how many columns `Rows.constants` has."""

    @abstractmethod
    def to_stored(self) -> dict[str, Any]:
        """Returns its keys in a stored schema."""

    @abstractmethod
    def are_outcomes(self, y: Array) -> bool:
        """Returns whether these stored labels are all possible."""

    @abstractmethod
    def deciding(self, threshold: float | None) -> "Target":
        """Returns the target of a model whose decisions are cut at this threshold."""

    @abstractmethod
    def observed(self, labelled: Rows) -> Predictive:
        """Returns the distribution that puts all the weight on each row's label."""

    @abstractmethod
    def as_claimed(self, rows: Rows) -> Predictive:
        """Returns the distribution that takes the model at its word."""

    @abstractmethod
    def recalibrated(
        self, predictor: Predictor, rows: Rows, labelled: Rows, with_scores: bool
    ) -> Recalibration:
        """Refits a predictor to a few labels; ``with_scores``, also on each source's scores."""

    @abstractmethod
    def strata(self, rows: Rows, labelled: Rows, count: int) -> tuple[Array, Array]:
        """Returns each row's and each labelled row's stratum. The strata are about ``count``
        ranges of the prediction with equal shares of the rows."""

    def sort_keys(self, rows: Rows) -> Array:
        """Returns (keys, rows): the numbers by which rows may have been chosen for labelling."""
        return rows.total().values()

    @abstractmethod
    def scoring(self, reference: Rows) -> Scoring:
        """Returns how one model's outputs are read beside this labelled reference."""

    @abstractmethod
    def best_predictions(self, advice: Predictive) -> Array:
        """Returns each row's best outcome under that distribution, as the user would write it."""

    @abstractmethod
    def gain(self, advice: Predictive, truth: Predictive) -> float:
        """Returns how much better the headline metric is for the best predictions under ``advice``
        than for the model's own, if the outcomes follow ``truth``."""

    @abstractmethod
    def worth_watching(self, reference: Rows) -> list[tuple[str, Hashable]]:
        """Returns the metrics, each with an outcome or None, that matter for this model's job. The
        headline comes first, and the one that matters most comes last."""

    @abstractmethod
    def with_costs(self, costs: Array | None) -> "Target":
        """``costs`` are what `read_costs` gave."""

    @abstractmethod
    def reported(self, rows: Rows) -> list[Quantity]:
        """Returns the quantities that every report needs."""

    @abstractmethod
    def also_swept(self, on_sample: Predictive) -> list[Quantity]:
        """Returns the other quantities whose means should rest on every row, because a metric may
        ask for them when the rows are gone."""

    @abstractmethod
    def tables(self, predictive: Predictive) -> list[Lazy]:
        """Returns the results of a sweep that a report needs beside the means, such as a confusion
        matrix. Each must be linear in the predictive's weights."""

    @abstractmethod
    def labels_by_outcome(self, labelled: Rows, tables: list[Array]) -> Array | float:
        """Returns, for labels that were drawn unevenly, how many bear on each outcome's own
        figures, divided by the outcome's share of the rows."""

    def of_predictions(self, rows: Rows) -> list[Array]:
        """Returns what else a log may hold of the model's prediction, with one value a row. Floats
        stand for any column that rises or falls with them, and integers for any recoding."""
        return list(rows.scores[:, -1].T)

    def of_labels(self, labelled: Rows) -> list[Array]:
        """Returns the same for the label, such as whether the prediction was right."""
        return [labelled.labels]

    def check_meaning(self, labelled: Rows) -> None:  # noqa: B027
        """Refuses one model's predictions if the labels show that they are some other number."""

    def cut_of(self, rows: Rows, name: str, decisions: Array) -> Cut | None:
        """For a logged column of two values: the thresholds on the predictions that give it, or
        None if they take no threshold. It refuses predictions that the column shows are misread."""
        return None

    # The gate reads predictions, labels and options with the methods from here on.

    @classmethod
    @abstractmethod
    def check_options(cls, kind: str, loss: str) -> None:
        """Refuses a loss that it lacks, or that does not suit the kind."""

    @classmethod
    @abstractmethod
    def settle(cls, views: list[Column], model: Column | None, declared: Declared) -> Settled:
        """Decides from the first rows whatever the user left open. Bad rows must not sway it."""

    @property
    def needs_offset(self) -> bool:
        """Whether its loss needs a number for each row, beside the predictions."""
        return False

    @abstractmethod
    def read_predictions(self, column: Column, kind: str, faults: FaultLog) -> Array:
        """Returns the predictions with one entry a row, uncopied if they are numbers already. It
        refuses a wrong shape, and leaves the numbers themselves to `check_predictions`."""

    @abstractmethod
    def check_predictions(
        self, column: Column, predictions: Array, kind: str, faults: FaultLog
    ) -> None:
        """Notes each invalid row of the ``predictions`` that were read from the column."""

    @abstractmethod
    def check_kind(self, predictions: Array, kind: str, title: str) -> None:
        """Refuses later rows that are valid, but look like another kind than the first rows'."""

    @abstractmethod
    def as_matrix(self, predictions: Array, kind: str, may_be_absent: bool) -> Array:
        """Returns them as (rows, width) floats without gaps, uncopied if they are so already."""

    def from_matrix(self, matrix: Array, kind: str) -> Array:
        """Returns valid predictions of which `as_matrix` gives this matrix."""
        return matrix

    @abstractmethod
    def fill(self, rows: Rows, block: slice, matrices: list[Array], offset: Array | None) -> float:
        """Writes a block of `Rows.scores` and `Rows.constants`, from each source's matrix. Returns
        the size of the largest score that it wrote."""

    def quick_check(self, kind: str) -> QuickCheck | None:
        """Returns a fast way round the gate for a few rows, if it has one."""
        return None

    @abstractmethod
    def read_labels(self, column: Column, faults: FaultLog) -> Labels:
        """Notes each invalid label, and each gap unless the column may have gaps."""

    @abstractmethod
    def check_threshold(self, threshold: float, kind: str) -> None:
        """Refuses a threshold that cannot cut predictions of this kind into decisions."""

    @abstractmethod
    def read_costs(self, costs: Array) -> Array:
        """Returns the user's costs as (true outcome, predicted outcome), or refuses them."""
