"""What each command does. Each returns its result as data, as text, and an exit code."""

import csv
import io
import json
from argparse import Namespace
from dataclasses import astuple, replace
from typing import Any, NamedTuple

import numpy as np

from .._check.batches import Reader, Spec
from .._check.scores import concatenated
from .._core.errors import InputError, check_between, import_extra
from .._core.storage import write_atomically
from .._jobs.backtest import run_backtest
from .._jobs.estimate import report_on
from .._jobs.monitor import Rules, Timeline, timeline
from .._jobs.reference import fit_reference
from .._jobs.sketch import RiskSketch
from .._judge.choose import Request
from .._judge.rules import against_three_views
from .._read.inputs import find_inputs
from .._report.render import bullets, jsonable, metrics_text, text_table
from .._report.report import Report
from .._report.sentences import reasons_of
from .._summarise.stored import SketchOptions
from .._summarise.windows import Split
from ..kernels._backend import using_threads
from . import reading
from .bench import bench_table, measure
from .demo import demo_table, run_demo
from .reading import alignment_of

CROSSED, UNCHECKED = 3, 4


class Result(NamedTuple):
    data: dict[str, Any]
    text: str
    code: int = 0


def run(flags: Namespace) -> tuple[str, int]:
    if getattr(flags, "html", None):
        import_extra("matplotlib", "plots")  # now, not after an hour of reading
    with using_threads(getattr(flags, "threads", None)):
        result = COMMANDS[flags.command](flags)
    text = json.dumps(jsonable(result.data), allow_nan=False) if flags.json else result.text
    return text, result.code


def _gate(reports: list[Report], rules: Rules) -> int:
    if rules.min_accuracy is None and rules.max_risk is None:
        return 0
    usable = [report for report in reports if report.verdict != "unreliable"]
    if any(list(rules.crossed(report)) for report in usable):
        return CROSSED
    # A window with a handful of rows, as the last often is, does not fail a pipeline.
    unchecked = sum(r.n_rows for r in reports) - sum(r.n_rows for r in usable)
    return UNCHECKED if unchecked > 0.05 * sum(r.n_rows for r in reports) else 0


def _write_html(path: str | None, result: Report | Timeline) -> None:
    if path:
        from ..plots import save_html

        save_html(result, path)


def estimate(flags: Namespace) -> Result:
    check_between("--level", flags.level, 0, 1)
    rules, inputs = Rules(flags.min_accuracy, flags.max_risk), reading.inputs_of(flags)
    if flags.label and not (flags.label_sample or flags.reference):
        raise InputError("say how the labelled rows were picked: --label-sample random or chosen")
    if flags.label_sample and not flags.label:
        raise InputError("--label-sample needs --label, the column of true classes")
    use_labels = flags.label_sample in ("random", "chosen")
    reference, labelled, skipped = reading.reference_of(flags), None, 0
    once = [file for file in inputs if file.is_stored or not file.can_be_read_again]
    if flags.second_pass and once:
        raise InputError(f"{once[0]} cannot give its rows again, so leave out --second-pass")
    if sketches := all(file.is_stored for file in inputs):
        if reference is None and reading.spec_of(flags) != Spec(allow_missing=flags.allow_missing):
            raise InputError("a sketch's columns, kind and loss were fixed when it was made")
        summary = reading.merged(inputs)._summary()
        if flags.model and not summary.schema.model_kind:
            raise InputError("these sketches were made without --model")
    else:
        spec = reading.spec_of(flags, reference, label=flags.label if use_labels else None)
        scan = reading.scanned(flags, inputs, spec, Split())
        summary = reading.summary_of(scan, inputs, flags)
        labelled, skipped = scan.labelled, scan.skipped
    if use_labels and labelled is None:
        raise InputError(f"{inputs[0]}: no row has a label in a column {flags.label!r}")
    fitted, random = fit_reference(reference, summary.schema), flags.label_sample == "random"
    remedies: tuple[str, ...] = ("reference", "features", "sample_size")
    remedies += ("labels",) * (not sketches) + ("second_pass",) * (not once)
    request = Request(flags.method, flags.level, fitted, labelled, random, remedies)
    report = report_on(summary, request)
    _write_html(flags.html, report)
    data, parts = report.to_dict(), [repr(report)]
    if flags.skip_bad_rows:
        data["skipped_rows"] = skipped
    if flags.metrics:
        data["metrics"] = metrics = report.metrics()
        parts.append(metrics_text(metrics))
    code = _gate([report], rules)
    if code == CROSSED:
        parts.append("Threshold crossed: " + "; ".join(x.message for x in rules.crossed(report)))
    if code == UNCHECKED:
        parts.append("Threshold not checked: the estimate is unreliable.")
    return Result(data, "\n\n".join(parts), code)


def _saved(sketch: RiskSketch, path: str, **more: int) -> Result:
    sketch.save(path)
    return Result(
        {"output": path, "n_rows": sketch.n_rows, **more}, f"{path}: {sketch.n_rows:,} rows"
    )


def sketch(flags: Namespace) -> Result:
    scan = reading.scanned(flags, reading.inputs_of(flags), reading.spec_of(flags), Split())
    summary = scan.windows.summaries[None]
    found = RiskSketch._of(
        SketchOptions.of(summary, flags.allow_missing), summary.squashing, summary
    )
    return _saved(found, flags.output, skipped_rows=scan.skipped)


def merge(flags: Namespace) -> Result:
    return _saved(reading.merged(reading.inputs_of(flags, stored=True)), flags.output)


def reference(flags: Namespace) -> Result:
    spec = reading.spec_of(flags, label=flags.label)
    found = reading.labelled_reference(reading.inputs_of(flags), spec)
    found.save(flags.output)
    if found._fit.rows.n_views:
        said = reasons_of(against_three_views(found._fit))
        said = said or ("The views show no dependence within a class.",)
    else:
        said = (f"The model's accuracy on it is {found._fit.accuracy.interval(0.95)}.",)
    data = {"output": flags.output, "classes": found.classes, "dependence": found.dependence}
    return Result(data, f"{flags.output}: {found!r}\n{bullets(said)}")


def monitor(flags: Namespace) -> Result:
    check_between("--level", flags.level, 0, 1)
    rules = Rules(flags.min_accuracy, flags.max_risk, flags.tolerance)
    inputs, known = reading.inputs_of(flags), reading.reference_of(flags)
    scan = reading.scanned(flags, inputs, *reading.windows_of(flags, known))
    split, summaries = scan.windows.split, scan.windows.summaries
    fitted = fit_reference(known, next(iter(summaries.values())).schema)
    request = Request(level=flags.level, reference=fitted)
    found = timeline(split, summaries, summaries.__getitem__, request, rules)
    _write_html(flags.html, found)
    if flags.csv:
        write_atomically(flags.csv, _timeline_csv(found).encode())
    code = _gate([window.report for window in found.windows if window.report], rules)
    return Result(found.to_dict() | {"skipped_rows": scan.skipped}, repr(found), code)


def _timeline_csv(found: Timeline) -> str:
    def as_text(cell: str) -> str:
        """A spreadsheet would run a cell that starts like a formula."""
        return f"'{cell}" if cell.lstrip()[:1] in ("=", "+", "-", "@") else cell

    out = io.StringIO()
    writer = csv.writer(out)
    ends = [f"{name}{end}" for name in ("accuracy", "risk") for end in ("", "_low", "_high")]
    writer.writerow(["window", "rows", *ends, "verdict", "alerts", "reasons"])
    for window in found.windows:
        report, alerts = window.report, "; ".join(alert.message for alert in window.alerts)
        figures = [*astuple(report.accuracy), *astuple(report.risk)] if report else [""] * 6
        verdict, reasons = (report.verdict, " ".join(report.reasons)) if report else ("empty", "")
        writer.writerow([as_text(window.label), window.n_rows, *figures, verdict, alerts, reasons])
    return out.getvalue()


def backtest(flags: Namespace) -> Result:
    known = reading.reference_of(flags)
    spec, split = reading.windows_of(flags, known)
    reader = Reader(replace(spec, label=flags.label, need_labels=True))
    batches = [batch for file in reading.inputs_of(flags) for batch in reader.batches(file)]
    if not batches:
        raise InputError(f"{flags.files[0]}: there are no rows")
    reading.report_skipped(sum(batch.skipped for batch in batches))
    reading.report_features(reader)

    def whole(parts: list[Any]) -> Any:
        return None if parts[0] is None else np.concatenate(parts)

    scores = concatenated([batch.scores for batch in batches])
    y, by = whole([batch.y for batch in batches]), whole([batch.by for batch in batches])
    found = run_backtest(scores, y, split, by, known)
    return Result(found.to_dict(), repr(found))


def align(flags: Namespace) -> Result:
    columns, found = alignment_of(find_inputs([flags.file]), flags)
    names = ["(none)" if name is None else name for name in found.classes]
    lines = [f"margin {found.margin:.3g} nats, confidence {found.confidence:.3g}"]
    lines += [] if found.valid else ["Not one to one: add labels, or list the --classes."]
    lines += [f"Left open: {', '.join(map(str, found.ambiguous))}."] if found.ambiguous else []
    table = text_table([("component", "class"), *zip(columns, names)])
    return Result(jsonable(found) | {"columns": columns}, f"{table}\n\n{bullets(lines)}")


def demo(flags: Namespace) -> Result:
    rows = run_demo()
    return Result({"shifts": rows}, demo_table(rows))


def bench(flags: Namespace) -> Result:
    check_between("--seconds", flags.seconds)
    found = measure(flags.seconds)
    return Result(found, bench_table(found))


COMMANDS = {
    each.__name__: each
    for each in (estimate, sketch, merge, reference, monitor, backtest, align, demo, bench)
}
