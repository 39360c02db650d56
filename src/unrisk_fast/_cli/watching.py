"""The monitor command."""

import contextlib
import json
import warnings
import zlib
from argparse import Namespace
from collections.abc import Hashable
from dataclasses import replace

from .. import __version__
from .._check.decisions import read_costs
from .._core.errors import InputError, check_between, check_count
from .._data.rows import Rows
from .._data.storage import write_atomically
from .._jobs.monitor import Watch
from .._jobs.reference import fit_reference
from .._jobs.scan import Scan
from .._judge.choose import Request
from .._report.alerts import Rules
from .._report.remembered import decoded, encoded
from .._report.render import flat_records
from .._report.timeline import Timeline, Window
from .._targets.classes.target import Classes
from . import reading
from .labelling import join_labels
from .result import Result, exit_code, write_html
from .sheets import as_csv

WORTH_KEEPING = 100  # rows: a shorter window takes less to judge again than to store


def monitor(flags: Namespace) -> Result:
    check_between("--level", flags.level, 0, 1)
    check_count("--last", 1 if flags.last is None else flags.last)
    tolerance = 0.02 if flags.tolerance is None else flags.tolerance
    rules = Rules.of(flags.alert, flags.min_accuracy, flags.max_risk, tolerance)
    inputs, known = reading.inputs_of(flags), reading.reference_of(flags)
    if known:  # now, not after an hour of reading
        rules.check(Classes(known.classes, costs=read_costs(flags.cost, known.classes)))
    spec, split = reading.windows_of(flags, known)
    column = None if flags.labels or flags.label_sample == "ignore" else flags.label
    scan = reading.scanned(flags, inputs, replace(spec, label=column), split)
    if (sheet := join_labels(scan, inputs, flags)) and sheet.is_plan:
        raise InputError(
            f"{flags.labels} is a plan for all the rows, so give it to unrisk estimate"
        )
    if (
        column
        and not scan.labelled
        and (flags.label_sample or not reading.labels_the_reference(flags))
    ):
        warnings.warn(
            f"--label has no effect: no row has a label in a column {column!r}", stacklevel=1
        )
    schema = scan.schema
    costs = read_costs(flags.cost, schema.target.names)
    request = Request(
        level=flags.level,
        reference=fit_reference(known, schema),
        threshold=flags.threshold,
        costs=costs,
    )
    watch = Watch(
        split,
        schema,
        replace(request, random_labels=flags.label_sample != "chosen"),
        rules,
        scan.windows.counts,
    )
    found = watch.timeline(_judged(scan, watch))
    if flags.checkpoint:
        scan.save(flags.checkpoint)
    write_html(flags.html, found)
    if flags.csv:
        write_atomically(flags.csv, _as_csv(found))
    recent = list(dict.fromkeys(x.label for x in found.windows))[-(flags.last or 0) :]
    code = exit_code([x for x in found.windows if x.label in recent], rules)
    return Result(found.to_dict() | {"skipped_rows": scan.skipped}, repr(found), code)


def _checksum(rows: Rows | None) -> int:
    return sum(zlib.crc32(x.tobytes()) for x in rows.to_stored().values()) if rows else 0


def _judged(scan: Scan, watch: Watch) -> dict[Hashable, Window]:
    """A window is judged again only if its rows, its labels or the options have changed."""
    request, found = watch.request, {}
    costs = None if request.costs is None else request.costs.tolist()
    reference = _checksum(request.reference.rows if request.reference else None)
    options = [__version__, reference, request.level, watch.level, request.threshold, costs]
    options += [request.random_labels, repr(watch.rules)]
    earlier, scan.judged = scan.judged, {}
    with reading.progress_bar("windows", len(scan.windows.counts)) as progress:
        for key, n_rows in scan.windows.counts.items():
            labelled = scan.labelled[key].sample if key in scan.labelled else None
            stamp = json.dumps([key, n_rows, _checksum(labelled), options])
            with contextlib.suppress(LookupError, TypeError, ValueError):
                if isinstance(window := decoded(earlier[stamp]), Window):
                    found[key] = window
            if key not in found:
                found[key] = watch.window(scan.windows.summaries[key], labelled)
            if scan.is_checkpointed and n_rows >= WORTH_KEEPING:
                scan.judged[stamp] = encoded(found[key])
            progress(1)
    return found


def _as_csv(timeline: Timeline) -> bytes:
    records = flat_records(timeline._records())
    cells = (["" if x != x else x for x in record.values()] for record in records)
    return as_csv([list(records[0]), *cells])
