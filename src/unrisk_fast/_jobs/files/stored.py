"""Sketches and references, as the command line makes and opens them."""

import hashlib
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._check.batches import NO_INPUTS
from ..._check.decisions import check_threshold
from ..._check.features import with_features
from ..._check.outputs_among import OUTPUT, column_of, why_no_inputs
from ..._check.roles import AUTO
from ..._core.errors import InputError
from ..._core.numerics import generator
from ..._data import storage
from ..._data.pickling import Storable
from ..._data.rows import Rows
from ..._judge.figures import Figure
from ..._judge.rules import against_three_views
from ..._read.columns import fold
from ..._read.inputs import Input, find_inputs, sources_of, standard_input
from ..._report.sentences import reasons_of
from ..._summarise.summary import SAMPLE_SIZE
from ..reference import Reference, reference_from
from ..sketch import RiskSketch
from ..sources import Sampled
from .decisions import Decisions, logged_decisions
from .source import Files

# Partitions with such names follow one another in time.
PERIOD_NAME = re.compile(r"(.*_)?(hour|day|date|week|month|quarter|year|batch)")
WITHOUT_FEATURES = (
    "It has none of the model's inputs, so no broken column can be named, and many faults will be "
    "missed. If the table has them, add --features auto."
)
DIGEST_BYTES = 12  # Even a billion sketches hardly ever share a digest.


@dataclass(frozen=True)
class Sketches:
    """Saved sketches, which stand for the rows that they were made from."""

    inputs: list[Input]
    needs_model: bool = False
    reference: Reference | None = None

    allow_missing = False
    n_skipped = 0
    remedies = ("reference", "features", "sample_size")

    def merged(self) -> tuple[RiskSketch, list[str]]:
        """Returns their sum, and the digests of all the files that went into it, at any remove.
        A file that is already part of another is left out."""
        # A pipe can be read only once, and files are read twice so that one is held at a time.
        piped = {file: _bytes_of(file) for file in self.inputs if not file.can_be_read_again}
        by_digest: dict[str, tuple[Input, list[str]]] = {}
        for file in self.inputs:
            data = piped[file] if file in piped else _bytes_of(file)
            parts = storage.unpack(data, "sketch", _parts_of, str(file))
            digest = hashlib.blake2s(data, digest_size=DIGEST_BYTES).hexdigest()
            by_digest.setdefault(digest, (file, parts))
        within_others = {part for _, parts in by_digest.values() for part in parts}

        total = None
        holders: dict[str, Input] = {}
        for digest, (file, parts) in by_digest.items():
            if digest in within_others:
                continue
            data = piped[file] if file in piped else _bytes_of(file)
            sketch = storage.unpack(data, "sketch", RiskSketch._from_stored, str(file))
            for part in (digest, *parts) if sketch.n_rows else ():
                if holders.setdefault(part, file) != file:
                    raise InputError(
                        f"{holders[part]} and {file} were merged from some of the same sketches, "
                        "whose rows would count twice; name those sketches instead"
                    )
            try:
                total = sketch if total is None else total + sketch
            except InputError as error:
                raise InputError(f"{file}: {error}") from None
        assert total is not None
        return total, list(holders)

    def sampled(self, size: int, rng: np.random.Generator, moments: bool = False) -> Sampled:
        summary = self.merged()[0]._summary_for(self.reference)
        if self.needs_model and not summary.schema.model_kind:
            raise InputError("these sketches were made without --model")
        return Sampled(summary)


def _bytes_of(file: Input) -> bytes:
    if not file.paths:
        return bytes(standard_input().read())
    if file.can_be_read_again and not file.is_stored:  # It may be a huge log.
        raise InputError(f"{file} is not an unrisk_fast sketch")
    return file.paths[0].read_bytes()


def _parts_of(meta: dict[str, Any], _: object) -> list[str]:
    return [str(digest) for digest in meta.get("merged_from", ())]


def save_made_from(inputs: list[Input], made: Storable, path: str, **more_meta: Any) -> None:
    """Saves a sketch or a reference, for no more readers than its inputs have."""
    meta, arrays = made._to_stored()
    data = storage.pack(made._content, meta | more_meta, arrays)
    storage.write_atomically(path, data, sources_of(inputs))


def is_saved(reference: str) -> bool:
    """Whether the path names a saved reference, rather than labelled logs."""
    return find_inputs([reference])[0].is_stored


def load_reference(path: str) -> Reference:
    return Reference.load(find_inputs([path])[0].paths[0])


def reference_on(files: Files, threshold: float | None) -> Reference:
    """Every row of the files must have a label. Without a ``threshold``, it takes that of any
    decisions that were logged."""
    decisions = logged_decisions(files) if threshold is None else Decisions(threshold)
    labelled = files.sampled(SAMPLE_SIZE, generator(0), with_places=True).labelled
    assert labelled and labelled.places is not None
    # A sample of a stream is shuffled, but a reference's order shows how its rows vary with time.
    in_order = replace(labelled.take(np.argsort(labelled.places)), places=None)
    if files.spec.features == AUTO:
        in_order = _with_only_inputs(in_order, files, decisions)
    in_order = _with_partitions_side_by_side(in_order, files.inputs[0].varying)
    reference = reference_from(in_order, files.allow_missing, files.spec.model or ())
    reference._decide_at(*decisions)
    return reference


def _with_partitions_side_by_side(rows: Rows, partitions: frozenset[str]) -> Rows:
    """Folders such as region=EU and region=US cover the same period. One after the other, they
    would show a region that changes with time, and so make a later fault in it look usual."""
    parallel = {fold(name) for name in partitions if not PERIOD_NAME.fullmatch(fold(name))}
    columns = [j for j, name in enumerate(rows.schema.features) if fold(name) in parallel]
    if not columns:
        return rows
    _, parts, sizes = np.unique(
        rows.features.cells[:, columns], axis=0, return_inverse=True, return_counts=True
    )
    progress = np.empty(len(rows))
    by_part = np.argsort(parts.ravel(), kind="stable")
    progress[by_part] = np.concatenate([(np.arange(size) + 0.5) / size for size in sizes])
    return rows.take(np.argsort(progress, kind="stable"))


def _with_only_inputs(labelled: Rows, files: Files, decisions: Decisions) -> Rows:
    threshold, decision_column = decisions
    if threshold is not None:
        check_threshold(threshold, labelled.schema)
    reasons = why_no_inputs(labelled.deciding(threshold))
    if decision_column in labelled.schema.features:
        reasons[decision_column] = OUTPUT
    inputs = tuple(name for name in labelled.schema.features if name not in reasons)
    files.left_out |= {column_of(name): why for name, why in reasons.items()}
    files.tell_features(inputs)
    if not inputs:
        raise InputError(NO_INPUTS)
    return with_features(labelled, inputs, "the reference")


def describe_reference(reference: Reference) -> tuple[str, ...]:
    """Returns what someone who has just made it should know."""
    fit = reference._fit
    if not fit.rows.n_views:
        rows = fit.rows.deciding(reference.threshold)
        target = rows.schema.target
        figure = Figure.headline(target).under(target.observed(rows), target)
        measured = f"The model's {target.headline.title} on it is {figure}."
        return (measured,) if rows.schema.features else (measured, WITHOUT_FEATURES)
    objections = reasons_of(against_three_views(fit))
    return objections or ("The views show no dependence within a class.",)
