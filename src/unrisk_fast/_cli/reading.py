"""From a command's flags to its rows."""

import contextlib
import importlib.util
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from .._check.batches import Reader
from .._check.faults import Faults
from .._check.roles import AUTO, Spec, require_column, source_columns
from .._check.scores import Scores
from .._core.errors import InputError, check_between, check_count
from .._core.names import as_names, brief, is_positional
from .._fit.alignment import Alignment, align
from .._jobs.reference import Reference, named_classes, reference_from
from .._jobs.scan import Scan
from .._jobs.sketch import RiskSketch
from .._read.cells import are_missing, to_names, to_numbers
from .._read.columns import as_classes
from .._read.inputs import READ, Dialect, Input, find_inputs, standard_input
from .._summarise.summary import SAMPLE_SIZE, Summary
from .._summarise.windows import Split
from .outputs import outputs_of, say

AS_GIVEN = "views kind loss model offset encoding skip_bad_rows weight allow_missing no_quoting"
CHEAP_TEXT_CELLS = 50_000_000  # a few seconds of parsing
NEEDS = {
    "date_order": ["time"],
    "checkpoint_every": ["checkpoint"],
    "on": ["labels"],
    "last": ["time", "rows"],
    "label_sample": ["label", "labels"],
}
NOT_COMPONENTS = ("", "index", "id", "unnamed: 0", "__index_level_0__")


def spec_of(flags: Namespace, known: Reference | None = None, **more: Any) -> Spec:
    """One model's reference supplies the columns and classes that the flags leave open."""
    more |= {name: getattr(flags, name) for name in AS_GIVEN.split()}
    classes = flags.classes and as_names(as_classes(flags.classes), "--classes")
    features = AUTO if flags.features == [AUTO] else flags.features
    spec = Spec(view_columns=dict(flags.view or ()), classes=classes, features=features, **more)
    if known is None or (schema := known._fit.rows.schema).views:
        return spec
    if features is None or features == AUTO:
        unnamed = schema.features and is_positional(schema.features)
        if unnamed and not features:
            raise InputError("the reference's features have no names; list them with --features")
        features = features if unnamed else source_columns(schema.features)
    model = spec.model or list(known._model_columns)
    kind = schema.kind if spec.kind == "auto" and schema.kind == "probabilities" else spec.kind
    return replace(
        spec, model=model, kind=kind, features=features, classes=classes or named_classes(known)
    )


def dialect_of(flags: Namespace) -> Dialect:
    return Dialect(flags.encoding, quoted=not getattr(flags, "no_quoting", False))


def windows_of(flags: Namespace, known: Reference | None) -> tuple[Spec, Split]:
    if flags.every and not flags.time:
        raise InputError("--every needs --time; for a row count use --rows")
    ordered = flags.time or flags.rows is not None
    if not (ordered or flags.segment):
        raise InputError("choose the windows with --time or --rows, --segment, or both")
    spec = spec_of(
        flags, known, time=flags.time, segment=flags.segment, date_order=flags.date_order
    )
    return spec, Split(
        (flags.every or "1d") if flags.time else None, flags.rows, bool(flags.segment and ordered)
    )


def inputs_of(flags: Namespace, stored: bool = False) -> list[Input]:
    outputs, known = (
        outputs_of(flags),
        list(filter(None, map(vars(flags).get, ("reference", "labels")))),
    )
    # A reference that lies among the logs is not one of them, nor an earlier merge a shard.
    ours = [x for x in outputs if stored or not READ.fullmatch(os.path.basename(x))]
    inputs = find_inputs(flags.files, stored, set(map(os.path.realpath, known + ours)))
    read = {os.path.realpath(path) for path in chain(known, *(file.paths for file in inputs))}
    for path in () if stored else outputs:
        if os.path.realpath(path) in read:
            raise InputError(f"{path}: is among the inputs, and would be overwritten")
    return inputs


@contextlib.contextmanager
def progress_bar(unit: str = "rows", total: int | None = None) -> Iterator[Callable[[int], object]]:
    if not (sys.stderr and sys.stderr.isatty()) or not importlib.util.find_spec("tqdm"):
        yield lambda rows: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=f" {unit}", unit_scale=not total, leave=False, delay=0.5) as bar:
        yield bar.update


def scanned(flags: Namespace, inputs: list[Input], spec: Spec, split: Split) -> Scan:
    check_count("--sample-size", flags.sample_size)
    interval = 30 if flags.checkpoint_every is None else flags.checkpoint_every
    check_between("--checkpoint-every", interval, -1e-300)
    scan = Scan(spec, split, flags.sample_size)
    with progress_bar() as progress:
        scan.run(inputs, progress, flags.checkpoint, interval)
    report_skipped(scan.skipped)
    report_columns(scan.reader)
    return scan


def summary_of(scan: Scan, inputs: list[Input], flags: Namespace) -> Summary:
    """Of all the rows. Unless told, it reads them again where that is cheap; but not
    with a checkpoint, whose purpose is that no row is read twice."""
    summary, second_pass = scan.windows.summaries[None], flags.second_pass
    if second_pass is None and not flags.checkpoint and all(x.can_be_read_again for x in inputs):
        cells = summary.n_rows * summary.sample.scores[:1].size
        second_pass = cells <= CHEAP_TEXT_CELLS or all(file.is_binary for file in inputs)

    def replay() -> Iterator[Scores]:
        with progress_bar() as progress:
            yield from (x.scores.without_features() for x in scan.batches_again(inputs, progress))

    return replace(summary, replay=replay) if second_pass else summary


def report_skipped(count: int, what: str = "bad") -> None:
    if count:
        say(f"skipped {count:,} {what} row{'s' if count > 1 else ''}")


def report_columns(reader: Reader) -> None:
    """Those that no flag named."""
    if reader.unused and not (reader.spec.views or reader.spec.view_columns or reader.spec.model):
        say(f"scores: {brief(reader.scores)}; left out: {brief(reader.unused)}")
    if reader.spec.features == AUTO and reader.schema:
        taken = brief(source_columns(reader.schema.features), 40)
        left = ", ".join(f"{name!r} ({why})" for name, why in reader.left_out.items())
        say(f"features: {taken}" + f"; left out: {left}" * bool(left))


def merged(inputs: list[Input]) -> RiskSketch:
    total = None
    for file in inputs:
        piped = None if file.paths else RiskSketch.from_bytes(standard_input().read())
        sketch = piped or RiskSketch.load(*file.paths)
        try:
            total = total + sketch if total else sketch
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
    assert total
    return total


def labelled_reference(inputs: list[Input], spec: Spec) -> Reference:
    scan = Scan(replace(spec, need_labels=True), Split(), SAMPLE_SIZE)
    with progress_bar() as progress:
        scan.run(inputs, progress)
    report_skipped(scan.skipped, "bad reference")
    report_columns(scan.reader)
    return reference_from(scan.labelled[None].sample, spec.allow_missing, spec.model or ())


def reference_of(flags: Namespace) -> Reference | None:
    if not flags.reference:
        return None
    inputs = find_inputs([flags.reference])
    if inputs[0].is_stored:
        return Reference.load(*inputs[0].paths)
    if not flags.label:
        raise InputError("say which column of the reference holds the true classes, with --label")
    return labelled_reference(inputs, spec_of(flags, label=flags.label))


def labels_the_reference(flags: Namespace) -> bool:
    """Whether ``--label`` is needed to read the reference."""
    return bool(flags.reference) and not find_inputs([flags.reference])[0].is_stored


def check_effects(flags: Namespace) -> None:
    """A flag that would do nothing is never passed over in silence."""
    given = {name for name, value in vars(flags).items() if value is not None}
    for name, needs in NEEDS.items():
        if name in given and not given & {*needs} and vars(flags).keys() & {*needs}:
            others = " or ".join(f"--{each}" for each in needs)
            warnings.warn(
                f"--{name.replace('_', '-')} has no effect without {others}", stacklevel=1
            )
    if "labels" in given and getattr(flags, "label_sample", None) == "ignore":
        raise InputError("--label-sample ignore leaves --labels unused; give one of them")
    if {"tolerance", "alert"} <= given:
        warnings.warn("--tolerance has no effect beside --alert", stacklevel=1)
    if flags.command == "plan" and flags.label and not labels_the_reference(flags):
        warnings.warn(
            "--label has no effect: it is for a reference that is not saved", stacklevel=1
        )


def alignment_of(inputs: list[Input], flags: Namespace) -> tuple[list[str], Alignment]:
    """The components' titles, and their classes."""
    joints, labels, columns = [], [], flags.columns
    for file in inputs:
        with file.open(dialect_of(flags)) as source:
            label, done = require_column(source.names, flags.label), 0
            rest = [x for x in source.names if x != label and x.lower() not in NOT_COMPONENTS]
            columns = [require_column(source.names, name) for name in columns or rest]
            if not columns:
                raise InputError("there is no column of log densities")
            for chunk in source.chunks(columns, [label]):
                y, faults = to_names(chunk.columns[label]), Faults(chunk, done)
                known = ~are_missing(y)
                parts = [to_numbers(chunk.columns[name], chunk.decimal) for name in columns]
                for name, part in zip(columns, parts):
                    valid = (part < np.inf).all(axis=tuple(range(1, part.ndim)))
                    faults.add(known & ~valid, name, "is not a log density")
                faults.raise_first(skippable=False)
                joints.append(np.column_stack(parts)[known])
                labels += y[known].tolist()
                done += len(chunk)
    if not labels:
        raise InputError(f"{inputs[0]}: no row has a label")
    joint = np.concatenate(joints)
    titles = columns if len(columns) == joint.shape[1] else list(map(str, range(joint.shape[1])))
    return titles, align(joint, labels, flags.method, flags.classes)
