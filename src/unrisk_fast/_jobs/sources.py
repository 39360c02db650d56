"""Where a job's rows come from. A job gives the same figures for arrays as for `files`."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._check.batches import By
from .._check.labelled import labels_by_row
from .._check.scores import Scores
from .._core.errors import InputError
from .._data.rows import Labels, Rows, widened
from .._data.schema import Schema
from .._fit.labels.estimator import LabelWeights
from .._monitor.checkpoint import Checkpoint
from .._monitor.windows import Windows
from .._summarise.summary import Summary, summarise

NOT_SPLIT = By()


class Planned(NamedTuple):
    """How labelled rows were drawn, if a plan chose them."""

    weights: LabelWeights
    n_missing: int
    """The plan's rows that have no label."""


class Sampled(NamedTuple):
    """All of a source's rows, as one estimate needs them."""

    summary: Summary
    labelled: Rows | None = None
    planned: Planned | None = None


class Source(Protocol):
    """Rows that a job takes all together."""

    @property
    def allow_missing(self) -> bool: ...

    @property
    def remedies(self) -> tuple[str, ...]:
        """The options that a finding may recommend for these rows."""

    def sampled(self, size: int, rng: np.random.Generator, moments: bool = False) -> Sampled:
        """The paper's own methods need the ``moments``."""


class Stream(Protocol):
    """Rows that a job takes window by window."""

    @property
    def allow_missing(self) -> bool: ...

    @property
    def shows_progress(self) -> bool: ...

    @property
    def passes_over_strays(self) -> bool:
        """Whether rows with a stray time are left out, rather than refused."""

    @property
    def checkpoint(self) -> Checkpoint | None:
        """Where `fill` has saved the windows, if anywhere."""

    def fill(self, windows: Windows) -> Schema:
        """Adds every batch to the windows, and returns the rows' schema."""


@dataclass(frozen=True)
class Arrays:
    """Rows in memory, which are one batch."""

    scores: Scores
    labels: Labels | None = None
    by: By = NOT_SPLIT
    shows_progress: bool = False

    checkpoint = None
    passes_over_strays = False
    remedies = ("reference", "labels", "features")

    @classmethod
    def of(cls, scores: Scores, labels: Any) -> "Arrays":
        """Takes the labels as a user gives them: ``(rows, y)``, or None."""
        return cls(scores, None if labels is None else labels_by_row(scores, labels))

    @property
    def allow_missing(self) -> bool:
        return self.scores.allow_missing

    def sampled(self, size: int, rng: np.random.Generator, moments: bool = False) -> Sampled:
        return Sampled(summarise(self.scores, size, rng, moments), self._labelled())

    def _labelled(self) -> Rows | None:
        if self.labels is None or not self.labels.known.any():
            return None
        rows = np.flatnonzero(self.labels.known)
        labelled = replace(self.scores.take(rows), y=widened(self.labels.y[rows]))
        check_labels_weigh(labelled)
        return labelled

    def fill(self, windows: Windows) -> Schema:
        if not len(self.scores):
            raise InputError("there are no rows")
        self.scores.check()
        windows.add(self.scores, self.by, self.labels)
        return self.scores.schema


def check_labels_weigh(labelled: Rows) -> None:
    if not labelled.mass.any():
        raise InputError("labels: every labelled row has the weight 0")
