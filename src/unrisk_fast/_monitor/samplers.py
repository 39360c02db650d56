"""Keeps a bounded sample of a window's rows while they stream in."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from .._check.scores import Scores
from .._core.arrays import Array
from .._data.rows import Rows
from .._data.schema import Schema
from .._summarise import sampling
from .._summarise.moments import Squashing
from .._summarise.summary import Summary, sample_size_for
from .waiting import Waiting

# Each block costs milliseconds whatever its length. So a tiny sample gets longer blocks, and those
# of a long window double, up to this many times the first and to so many cells. The rows that wait
# for a block's end take memory, and room in a checkpoint.
SHORTEST_BLOCK = 4096
MOST_GROWTH = 4
GROWN_BLOCK_CELLS = 1 << 22


@dataclass(frozen=True, eq=False)
class Sampler:
    """A sample that depends only on the window's rows and their order.

    Rows enter the sample in blocks that end at fixed counts of rows, and wait until their block
    is complete. So it makes no difference how they were cut into files and chunks, or where a run
    was interrupted.
    """

    summary: Summary
    """It stands for the rows of the complete blocks."""
    waiting: Waiting

    @classmethod
    def empty(cls, schema: Schema, sample_size: int) -> Self:
        summary = summary_of(Rows.blank(schema, 0), sample_size_for(schema, sample_size))
        return cls(summary, Waiting(schema))

    @property
    def n_rows(self) -> int:
        return self.summary.n_rows + len(self.waiting)

    @property
    def n_bytes(self) -> int:
        moments = self.summary.moments
        of_moments = moments.tensor.nbytes if moments else 0
        return of_moments + self.summary.sample.n_bytes + self.waiting.n_bytes

    def added(self, scores: Scores, y: Array | None = None) -> Self:
        """Returns the sampler after these rows, which must have been checked."""

        def fetch(part: slice) -> Waiting:
            return Waiting.of_scores(scores.subset(part), None if y is None else y[part])

        return self._extended(len(scores), fetch)

    def followed_by(self, rows: Rows) -> Self:
        return self._extended(len(rows), lambda part: Waiting.of_rows(rows.take(part)))

    def coded(self) -> Self:
        """Returns the same sampler, which no longer refers to the batches that it was given."""
        return replace(self, waiting=self.waiting.coded())

    def _extended(self, n_new: int, fetch: Callable[[slice], Waiting]) -> Self:
        self.summary.check_room(len(self.waiting) + n_new)
        sampler = self
        start = 0
        while start < n_new:
            block_end = sampler._block_end()
            part = slice(start, start + block_end - sampler.n_rows)
            sampler = replace(sampler, waiting=sampler.waiting.followed_by(fetch(part)))
            if sampler.n_rows == block_end:
                sampler = type(self)(sampler.finished(), Waiting(self.summary.schema))
            start = part.stop
        return sampler

    def _block_end(self) -> int:
        """Returns the count of rows at which the current block is complete."""
        sample_size = self.summary.sample_size
        if self.n_rows < sample_size:
            return sample_size
        length = max(sample_size, SHORTEST_BLOCK)
        schema = self.summary.schema
        longest = min(self.n_rows, MOST_GROWTH * length, GROWN_BLOCK_CELLS // schema.n_cells)
        while 2 * length <= longest:
            length *= 2
        return (self.n_rows // length + 1) * length

    def finished(self) -> Summary:
        """Returns the summary of all the rows so far, the waiting ones included."""
        if not len(self.waiting):
            return self.summary
        return replace(self._with_block(self.waiting), n_rows=self.n_rows)

    def _with_block(self, block: Waiting) -> Summary:
        summary = self.summary
        # The k^3 moments of views are of no use while the sample holds every row.
        if self.n_rows > summary.sample_size:
            summary = summary.with_moments()
        moments = summary.moments
        if moments and (of_block := summary_of(block.take(slice(None))).with_moments().moments):
            moments += of_block
        sample = sampling.extended(summary.sample, summary.n_rows, block, summary.sample_size, True)
        return replace(summary, sample=sample, moments=moments)


class LabelSampler(Sampler):
    """Samples labelled rows. It favours none, because the estimators take labels as random."""

    def _with_block(self, block: Waiting) -> Summary:
        summary = self.summary
        sample = sampling.uniform(
            summary.sample, summary.n_rows, block, len(block), summary.sample_size
        )
        return replace(summary, sample=sample)


class SketchSampler(Sampler):
    """Samples rows that are not split into windows. Like a `RiskSketch`, it takes each batch as it
    comes and copies only the rows that enter the sample, which is several times as fast."""

    def added(self, scores: Scores, y: Array | None = None) -> Self:
        return replace(self, summary=self.summary.with_moments().added(scores))


def rows_of(scores: Scores, y: Array | None) -> Rows:
    return replace(scores.take(slice(None)), y=y)


def summary_of(rows: Rows, sample_size: int | None = None) -> Summary:
    """Returns a summary whose sample is all of these rows."""
    squashing = Squashing.standard(rows.width)
    return Summary(len(rows), rows, None, squashing, sample_size or len(rows))


def laid_out(rows: Rows, order: Literal["C", "F"]) -> Rows:
    """BLAS rounds by the layout, so equal rows give equal figures only in equal layouts."""
    return replace(rows, scores=np.asarray(rows.scores, order=order))
