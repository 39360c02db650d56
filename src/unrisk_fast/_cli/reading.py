"""From a command's flags to its rows."""

import contextlib
import importlib.util
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from .._errors import InputError, check_between, check_count
from .._estimation.reference import Reference, reference_from
from .._files.inputs import Input, find_inputs
from .._files.reader import Spec
from .._files.scan import Scan
from .._monitoring.windows import Split
from .._scores.columns import as_classes
from .._scores.schema import as_names
from .._scores.summary import SAMPLE_SIZE
from .._sketch.sketch import RiskSketch


def spec_of(flags: Namespace, **more: Any) -> Spec:
    return Spec(
        views=flags.views,
        view_columns=dict(flags.view or ()),
        classes=flags.classes and as_names(as_classes(flags.classes), "--classes"),
        kind=flags.kind,
        loss=flags.loss,
        model=flags.model,
        offset=flags.offset,
        encoding=flags.encoding,
        skip_bad_rows=flags.skip_bad_rows,
        **more,
    )


def windows_of(flags: Namespace) -> tuple[Spec, Split]:
    if flags.every and not flags.time:
        raise InputError("--every needs --time; for a row count use --rows")
    spec = spec_of(flags, time=flags.time, segment=flags.segment, date_order=flags.date_order)
    return spec, Split((flags.every or "1d") if flags.time else None, flags.rows)


def inputs_of(flags: Namespace, stored: bool = False) -> list[Input]:
    """Checks the outputs too, so that a long run does not end in a path that cannot be written."""
    outputs = list(filter(None, map(vars(flags).get, ("output", "html", "csv", "checkpoint"))))
    known = list(filter(None, [vars(flags).get("reference")]))
    # A reference that lies among the logs is not one of them, nor an earlier merge a shard.
    inputs = find_inputs(
        flags.files, stored, set(map(os.path.realpath, outputs if stored else known))
    )
    read = {os.path.realpath(path) for path in chain(known, *(file.paths for file in inputs))}
    for path in outputs:
        if Path(path).is_dir() or not Path(path).resolve().parent.is_dir():
            raise InputError(f"{path}: cannot be written: it is a folder, or its folder is missing")
        if not stored and os.path.realpath(path) in read:
            raise InputError(f"{path}: is among the inputs, and would be overwritten")
    return inputs


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[int], object]]:
    if not sys.stderr.isatty() or not importlib.util.find_spec("tqdm"):
        yield lambda rows: None
        return
    from tqdm import tqdm

    with tqdm(unit=" rows", unit_scale=True, leave=False, delay=0.5) as bar:
        yield bar.update


def scanned(flags: Namespace, inputs: list[Input], spec: Spec, split: Split) -> Scan:
    check_count("--sample-size", flags.sample_size)
    check_between("--checkpoint-every", flags.checkpoint_every, -1e-300)
    scan = Scan(spec, split, flags.sample_size)
    with progress_bar() as progress:
        scan.run(inputs, progress, flags.threads, flags.checkpoint, flags.checkpoint_every)
    report_skipped(scan.skipped)
    return scan


def report_skipped(count: int, what: str = "bad") -> None:
    if count:
        print(f"unrisk: skipped {count:,} {what} row{'s' * (count > 1)}", file=sys.stderr)


def merged(inputs: list[Input]) -> RiskSketch:
    total = None
    for file in inputs:
        sketch = (
            RiskSketch.load(*file.paths)
            if file.paths
            else RiskSketch.from_bytes(sys.stdin.buffer.read())
        )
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
    pair = scan.labelled.pair()
    assert pair
    return reference_from(*pair)


def reference_of(flags: Namespace) -> Reference | None:
    if not flags.reference:
        return None
    inputs = find_inputs([flags.reference])
    if inputs[0].is_stored:
        return Reference.load(*inputs[0].paths)
    if not flags.label:
        raise InputError("say which column of the reference holds the true classes, with --label")
    return labelled_reference(inputs, spec_of(flags, label=flags.label))
