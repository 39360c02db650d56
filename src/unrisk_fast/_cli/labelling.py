"""The commands that spend labels, and how every command gets its labels."""

import codecs
import warnings
from argparse import Namespace
from dataclasses import replace
from typing import Any, NamedTuple

from .._check.inputs_among import ID_NAME
from .._check.roles import Spec
from .._core.errors import InputError, check_between, check_count, spelling
from .._core.names import brief
from .._core.numerics import generator
from .._data.rows import Rows
from .._data.storage import write_atomically
from .._fit.labels.estimator import LabelWeights
from .._jobs.compare import compare as compare_on
from .._jobs.plan import POOL_FACTOR, first_round
from .._jobs.planners import ForModels, ForOne, read_goal
from .._jobs.reference import fit_reference
from .._jobs.scan import Scan
from .._judge.choose import Request
from .._read.columns import fold
from .._read.inputs import Dialect, Input
from .._summarise.summary import SAMPLE_SIZE
from .._summarise.windows import Split
from . import reading
from .result import Result
from .sheets import Sheet, as_csv, as_kept, holds_labels, tickets


class Labelled(NamedTuple):
    rows: Rows | None
    planned: tuple[LabelWeights, int] | None = None
    """Their weights, and the plan's rows that have no label."""


def join_labels(scan: Scan, inputs: list[Input], flags: Namespace) -> Sheet | None:
    """Gives the scan the labels of ``--labels``, from one more pass over the logs."""
    if not flags.labels:
        return None
    assert scan.reader.schema
    sheet = Sheet(
        flags.labels,
        flags.on,
        flags.label,
        scan.reader.schema.target.names,
        Dialect(flags.encoding),
    )
    if fold(flags.label or sheet.column) != fold(sheet.column) and not reading.labels_the_reference(
        flags
    ):
        warnings.warn(
            f"{flags.labels} has no column {flags.label!r}, so its {sheet.column!r} is read",
            stacklevel=1,
        )
    with reading.progress_bar() as progress:
        scan.relabel(inputs, progress, [] if sheet.is_plan else [flags.on], sheet.of_batch)
    if not sheet.is_plan and (unknown := sheet.unmatched()):
        fault = f"{flags.labels}: these of its {sheet.key} are not in the logs: {brief(unknown, 5)}"
        if not flags.skip_bad_rows:
            raise InputError(f"{fault} (--skip-bad-rows skips them)")
        warnings.warn(fault, stacklevel=1)
    return sheet


def labels_of(scan: Scan, inputs: list[Input], flags: Namespace) -> Labelled:
    sheet, rows = join_labels(scan, inputs, flags), scan.labelled.get(None)
    found = rows.sample if rows else None
    return Labelled(
        found, sheet.weights(found, scan.windows.n_rows) if sheet and sheet.is_plan else None
    )


def _models_spec(flags: Namespace, **more: Any) -> Spec:
    if flags.model or flags.features or getattr(flags, "reference", None):
        raise InputError(
            "several models are named by --models, and take no --model, --features or --reference"
        )
    return replace(
        reading.spec_of(flags, **more), views=flags.models or flags.views, are_models=True
    )


def plan(flags: Namespace) -> Result:
    check_count("--rows", flags.rows)
    if holds_labels(flags.output):
        raise InputError(f"{flags.output} holds labels, which would be lost; choose another name")
    inputs, known = reading.inputs_of(flags), reading.reference_of(flags)
    if once := [file for file in inputs if not file.can_be_read_again]:
        raise InputError(f"{once[0]} cannot be read again, and a plan needs its rows twice")
    spec = _models_spec(flags) if flags.models else reading.spec_of(flags, known)
    scan = Scan(spec, Split(), max(SAMPLE_SIZE, POOL_FACTOR * flags.rows), with_places=True)
    with reading.progress_bar() as progress:
        scan.run(inputs, progress)
    reading.report_skipped(scan.skipped)
    summary = scan.windows.summaries[None]
    if flags.models and (
        flags.metric != "accuracy" or flags.threshold or flags.cost or flags.positive
    ):
        raise InputError("--models are compared by accuracy")
    goal = read_goal(flags.metric, flags.positive, flags.cost, summary.schema)
    request = Request(reference=fit_reference(known, summary.schema), threshold=flags.threshold)
    planner = ForModels(summary) if flags.models else ForOne(summary, goal, request)
    found = first_round(planner, flags.rows, False, generator(flags.seed))

    shown = list(dict.fromkeys([*_id_column(inputs[0], flags), *(flags.show or ())]))
    if clash := [name for name in shown if fold(name) in ("row", "label", "ticket")]:
        raise InputError(f"the plan's table has a column {clash[0]!r} of its own; leave that out")
    cells: dict[int, tuple[str, ...]] = dict.fromkeys(found.rows.tolist(), ())
    first = 0
    for batch in scan.batches_again(inputs, lambda _: None, shown) if shown else ():
        for place in found.rows[(found.rows >= first) & (found.rows < first + len(batch.scores))]:
            cells[place] = tuple(as_kept(column[place - first]) for column in batch.carried)
        first += len(batch.scores)
    scores = summary.sample.scores[found._chosen]
    parts = zip(cells.items(), tickets(found.rows, summary.n_rows, found._design, scores))
    table = [
        ["row", *shown, "label", "ticket"],
        *([place + 1, *own, "", x] for (place, own), x in parts),
    ]
    # With the mark, a spreadsheet reads the text as UTF-8.
    write_atomically(flags.output, codecs.BOM_UTF8 + as_csv(table))
    command, classes = "compare" if flags.models else "estimate", summary.schema.target.names
    kept = {
        "--threshold": flags.threshold,
        "--cost": flags.cost and ",".join(f"{x:g}" for x in flags.cost),
    }
    options = "".join(f" {flag} {value}" for flag, value in kept.items() if value)
    options += " --metrics" * (flags.metric not in ("accuracy", "risk"))
    text = (
        f"{flags.output}: {flags.rows:,} of {summary.n_rows:,} rows. "
        f"Fill in its labels ({brief(classes)}), from the top.\n"
        f"Then run unrisk {command} on the same logs, with --labels {flags.output}{options}"
    )
    return Result({"output": flags.output, "rows": found.rows + 1, "classes": classes}, text)


def _id_column(file: Input, flags: Namespace) -> list[str]:
    if flags.on:
        return [flags.on]
    with file.open(reading.dialect_of(flags)) as source:
        return [x for x in source.names if ID_NAME.fullmatch(fold(x)) and fold(x).endswith("id")]


def compare(flags: Namespace) -> Result:
    check_between("--level", flags.level, 0, 1)
    inputs, spec = (
        reading.inputs_of(flags),
        _models_spec(flags, label=None if flags.labels else flags.label),
    )
    with spelling({"view": "model"}):
        scan = reading.scanned(flags, inputs, spec, Split())
    summary, labels = scan.windows.summaries[None], labels_of(scan, inputs, flags)
    if flags.label and not labels.rows:
        raise InputError(f"{inputs[0]}: no row has a label in a column {flags.label!r}")
    if labels.planned and labels.rows:
        found = ForModels(summary).estimate(labels.rows, *labels.planned, flags.level)
    else:
        found = compare_on(summary, labels.rows, flags.level)
    return Result(found.to_dict(), repr(found))
