"""Sketches and references, as the command line makes and opens them."""

from dataclasses import dataclass, replace

import numpy as np

from ..._core.errors import InputError
from ..._core.numerics import generator
from ..._judge.rules import against_three_views
from ..._read.inputs import Input, find_inputs, standard_input
from ..._report.sentences import reasons_of
from ..._summarise.summary import SAMPLE_SIZE
from ..reference import Reference, reference_from
from ..sketch import RiskSketch
from ..sources import Sampled
from .source import Files


@dataclass(frozen=True)
class Sketches:
    """Saved sketches, which stand for the rows that they were made from."""

    inputs: list[Input]
    needs_model: bool = False

    allow_missing = False
    n_skipped = 0
    remedies = ("reference", "features", "sample_size")

    def merged(self) -> RiskSketch:
        total = _load_sketch(self.inputs[0])
        for file in self.inputs[1:]:
            sketch = _load_sketch(file)
            try:
                total += sketch
            except InputError as error:
                raise InputError(f"{file}: {error}") from None
        return total

    def sampled(self, size: int, rng: np.random.Generator, moments: bool = False) -> Sampled:
        summary = self.merged()._summary()
        if self.needs_model and not summary.schema.model_kind:
            raise InputError("these sketches were made without --model")
        return Sampled(summary)


def _load_sketch(file: Input) -> RiskSketch:
    if file.paths:
        return RiskSketch.load(file.paths[0])
    return RiskSketch.from_bytes(standard_input().read())


def is_saved(reference: str) -> bool:
    """Whether the path names a saved reference, rather than labelled logs."""
    return find_inputs([reference])[0].is_stored


def load_reference(path: str) -> Reference:
    return Reference.load(find_inputs([path])[0].paths[0])


def reference_on(files: Files) -> Reference:
    """Every row of the files must have a label."""
    labelled = files.sampled(SAMPLE_SIZE, generator(0), with_places=True).labelled
    assert labelled and labelled.places is not None
    # A sample of a stream is shuffled, but a reference's order shows how its rows vary with time.
    in_order = replace(labelled.take(np.argsort(labelled.places)), places=None)
    return reference_from(in_order, files.allow_missing, files.spec.model or ())


def describe_reference(reference: Reference) -> tuple[str, ...]:
    """Returns what someone who has just made it should know."""
    fit = reference._fit
    if not fit.rows.n_views:
        return (f"The model's accuracy on it is {fit.accuracy.interval(0.95)}.",)
    objections = reasons_of(against_three_views(fit))
    return objections or ("The views show no dependence within a class.",)
