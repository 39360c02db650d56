"""All that is kept of any number of rows: a sample and, for views, the moments of every row."""

from dataclasses import dataclass, replace

import numpy as np

from .._check.scores import Scores
from .._check.weights import check_some_weight
from .._core.errors import InputError
from .._data.rows import Rows
from .._data.schema import Schema
from . import sampling
from .memory import check_memory
from .moments import Moments, Squashing, can_have_moments, checked_moments, moments_of_rows
from .population import Population, Replay

SAMPLE_SIZE = 50_000  # So many rows give an accuracy to about 0.003, in a sketch of a few MB.
# A sample holds at most so many cells of features. For the widest table that is 8,192 rows, and a
# comparison with the reference takes no more.
SAMPLE_CELLS = 1 << 25


@dataclass(frozen=True, eq=False)
class Summary:
    """It is never changed, only replaced, which makes updates atomic and snapshots free."""

    n_rows: int
    sample: Rows
    moments: Moments | None
    fitted_squashing: Squashing | None
    """The squashing of the views' moments, or None for the standard one and without views."""
    sample_size: int
    replay: Replay | None = None
    """Gives all the rows again, if they can be read again."""
    miss_correlation: float = 1
    """As `Population` takes it."""

    @classmethod
    def empty(
        cls, schema: Schema, fitted_squashing: Squashing | None, size: int, moments: bool
    ) -> "Summary":
        zero = Moments.zero(schema.target.width) if moments and can_have_moments(schema) else None
        return cls(0, Rows.blank(schema, 0), zero, fitted_squashing, size)

    @property
    def schema(self) -> Schema:
        return self.sample.schema

    @property
    def squashing(self) -> Squashing:
        return self.fitted_squashing or Squashing.standard(self.sample.width)

    def population(self) -> Population:
        check_some_weight(self.sample, self.n_rows)
        return Population(self.sample, self.n_rows, self.replay, self.miss_correlation)

    def with_moments(self) -> "Summary":
        """Adds the moments, if it can have them and its sample still holds every row."""
        if self.moments or not can_have_moments(self.schema) or self.n_rows > len(self.sample):
            return self
        if not self.n_rows:
            return replace(self, moments=Moments.zero(self.sample.width))
        return replace(self, moments=moments_of_rows(self.sample, self.squashing))

    def check_room(self, more_rows: int) -> None:
        check_memory(self.schema, min(self.n_rows + more_rows, self.sample_size))

    def merged(self, other: "Summary") -> "Summary":
        self.check_room(other.n_rows)
        sample = sampling.merged(
            self.sample, self.n_rows, other.sample, other.n_rows, self.sample_size
        )
        return self._with(other.n_rows, other.moments, sample)

    def added(self, scores: Scores) -> "Summary":
        return self.extended(scores, self.checked(scores))

    def checked(self, scores: Scores) -> Moments | None:
        """Validates a batch for `extended`, and returns its moments if this summary keeps any."""
        self.check_room(len(scores))
        if self.moments and len(scores):
            return checked_moments(scores, self.squashing)
        scores.check()
        return None

    def extended(self, new: sampling.UncopiedRows, moments: Moments | None) -> "Summary":
        """Adds rows that were checked and summed already."""
        if not len(new):
            return self
        may_be_outlying = moments is not None and moments.has_extremes
        sample = sampling.extended(self.sample, self.n_rows, new, self.sample_size, may_be_outlying)
        return self._with(len(new), moments, sample)

    def _with(self, n_new: int, moments: Moments | None, sample: Rows) -> "Summary":
        total = self.moments + moments if self.moments and moments else None
        return replace(self, n_rows=self.n_rows + n_new, sample=sample, moments=total)


def sample_size_for(schema: Schema, size: int) -> int:
    return min(size, SAMPLE_CELLS // max(1, len(schema.features)))


def summarise(
    scores: Scores, size: int, rng: np.random.Generator, moments: bool = False
) -> Summary:
    """Summarises rows that are all at hand. Only the paper's own methods then need ``moments``,
    and their squashing is fitted to the sample."""
    schema = scores.schema
    n_rows = len(scores)
    if n_rows == 0:
        title, _ = schema.sources[0]
        raise InputError(f"{title} has no rows")
    size = sample_size_for(schema, size)
    check_memory(schema, min(n_rows, size))
    scores.check()
    chosen = np.sort(rng.choice(n_rows, min(n_rows, size), replace=False))
    sample = scores.take(chosen if n_rows > size else slice(None), by_column=True)

    squashing = Squashing.fitted(sample) if moments and can_have_moments(schema) else None
    sums = checked_moments(scores, squashing) if squashing else None
    if not sampling.uniform_serves(sample, n_rows):
        empty = Rows.blank(schema, 0)
        sample = sampling.extended_by_priority(empty, 0, scores, size, rng)
    return Summary(n_rows, sample, sums, squashing, size, lambda: [scores.without_features()])
