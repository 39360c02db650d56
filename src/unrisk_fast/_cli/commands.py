"""What each command does. Each returns its result as data, as text, and an exit code."""

import json
import warnings
from argparse import Namespace
from dataclasses import replace
from typing import Any, cast

import numpy as np

from .._check.batches import By, Reader
from .._check.decisions import read_costs
from .._check.roles import Spec
from .._check.scores import concatenated
from .._core.errors import InputError, MissingExtraError, check_between, import_extra
from .._jobs.backtest import run_backtest
from .._jobs.estimate import report_on
from .._jobs.planners import ForOne
from .._jobs.reference import Reference, fit_reference
from .._jobs.sketch import RiskSketch
from .._judge.choose import Request
from .._judge.rules import against_three_views
from .._read.columns import find_column
from .._read.inputs import Input, find_inputs
from .._report.alerts import Rules
from .._report.render import bullets, jsonable, metrics_text, text_table
from .._report.report import Report
from .._report.sentences import reasons_of
from .._report.timeline import Window
from .._summarise.stored import SketchOptions
from .._summarise.summary import Summary
from .._summarise.windows import Split
from .._targets.classes.priorities import Goal
from .._targets.classes.scores import classes_of
from ..kernels._backend import using_threads
from . import reading
from .bench import bench_table, measure
from .demo import demo_table, run_demo
from .labelling import Labelled, compare, labels_of, plan
from .overwriting import check_overwriting
from .reading import alignment_of
from .result import CROSSED, UNCHECKED, Result, exit_code, write_html
from .story import run_story, story_text
from .watching import monitor


def run(flags: Namespace) -> tuple[str, int]:
    if getattr(flags, "html", None):
        import_extra("matplotlib", "plots")  # now, not after an hour of reading
    check_overwriting(flags)
    reading.check_effects(flags)
    with using_threads(getattr(flags, "threads", None)):
        result = COMMANDS[flags.command](flags)
    text = json.dumps(jsonable(result.data), allow_nan=False) if flags.json else result.text
    return text, result.code


def estimate(flags: Namespace) -> Result:
    check_between("--level", flags.level, 0, 1)
    rules, inputs = (
        Rules.of(flags.alert, flags.min_accuracy, flags.max_risk),
        reading.inputs_of(flags),
    )
    column, reference = _label_column(flags, inputs), reading.reference_of(flags)
    once = [file for file in inputs if file.is_stored or not file.can_be_read_again]
    if flags.second_pass and once:
        raise InputError(f"{once[0]} cannot give its rows again, so leave out --second-pass")
    if sketches := all(file.is_stored for file in inputs):
        summary, labels, skipped = _from_sketches(flags, inputs, reference), Labelled(None), 0
    else:
        scan = reading.scanned(
            flags, inputs, reading.spec_of(flags, reference, label=column), Split()
        )
        summary, labels = reading.summary_of(scan, inputs, flags), labels_of(scan, inputs, flags)
        skipped = scan.skipped
    if labels.rows is None and (flags.labels or (column and flags.label_sample)):
        raise InputError(
            f"{inputs[0]}: no row has a label" + f" in a column {column!r}" * bool(column)
        )
    if labels.rows is None and column:
        warnings.warn(
            f"--label has no effect: no row has a label in a column {column!r}", stacklevel=1
        )
    remedies: tuple[str, ...] = ("reference", "features", "sample_size")
    remedies += ("labels",) * (not sketches) + ("second_pass",) * (not once)
    known, costs = (
        fit_reference(reference, summary.schema),
        read_costs(flags.cost, summary.schema.target.names),
    )
    target = replace(classes_of(summary.schema), costs=costs)
    rules.check(target)
    request = Request(
        flags.method,
        flags.level,
        known,
        labels.rows,
        flags.label_sample != "chosen",
        remedies,
        flags.threshold,
        costs,
    )
    if labels.planned and labels.rows:
        planner = ForOne(
            replace(summary, replay=None),
            Goal(target.headline, target),
            replace(request, labelled=None),
        )
        report = planner.estimate(planner.alike(labels.rows), *labels.planned, flags.level)
    else:
        report = report_on(summary, request)
    write_html(flags.html, report)
    return _told(report, rules, flags, {"skipped_rows": skipped} if flags.skip_bad_rows else {})


def _label_column(flags: Namespace, inputs: list[Input]) -> str | None:
    """Of the logs. Where the reference needs ``--label``, the logs' is used only on request."""
    if flags.label_sample and not (flags.label or flags.labels):
        raise InputError("--label-sample needs --label, the column of true classes")
    if flags.labels or flags.label_sample == "ignore":
        return None
    if flags.label and not flags.label_sample and not flags.reference:
        raise InputError("say how the labelled rows were picked: --label-sample random or chosen")
    if not flags.label or flags.label_sample or not reading.labels_the_reference(flags):
        return cast(str | None, flags.label)
    if inputs[0].can_be_read_again and not inputs[0].is_stored:
        with inputs[0].open(reading.dialect_of(flags)) as source:
            if find_column(source.names, flags.label):
                warnings.warn(
                    "the logs' own labels are not used without --label-sample", stacklevel=1
                )
    return None


def _from_sketches(flags: Namespace, inputs: list[Input], reference: Reference | None) -> Summary:
    if reference is None and reading.spec_of(flags) != Spec(allow_missing=flags.allow_missing):
        raise InputError("a sketch's columns, kind and loss were fixed when it was made")
    summary = reading.merged(inputs)._summary()
    if flags.model and not summary.schema.model_kind:
        raise InputError("these sketches were made without --model")
    return summary


def _told(report: Report, rules: Rules, flags: Namespace, more: dict[str, Any]) -> Result:
    data, parts = report.to_dict() | more, [repr(report)]
    if flags.metrics or flags.cost:
        data["metrics"] = metrics = report.metrics()
        parts.append(metrics_text(metrics))
    window = Window("", report.n_rows, report, tuple(rules.alerts(report)), rules.state(report))
    if (code := exit_code([window], rules)) == CROSSED:
        parts.append("Threshold crossed: " + "; ".join(x.message for x in window.alerts))
    elif code == UNCHECKED and report.verdict == "unreliable":
        parts.append("Threshold not checked: the estimate is unreliable.")
    elif code == UNCHECKED:
        parts.append("Cannot tell: the rows have changed, and the interval reaches past a limit.")
    return Result(data | ({"state": window.state} if flags.alert else {}), "\n\n".join(parts), code)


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


def backtest(flags: Namespace) -> Result:
    known = reading.reference_of(flags)
    spec, split = reading.windows_of(flags, known)
    reader = Reader(replace(spec, label=flags.label, need_labels=True))
    batches = [batch for file in reading.inputs_of(flags) for batch in reader.batches(file)]
    if not batches:
        raise InputError(f"{flags.files[0]}: there are no rows")
    reading.report_skipped(sum(batch.skipped for batch in batches))
    reading.report_columns(reader)

    def whole(parts: list[Any]) -> Any:
        return None if parts[0] is None else np.concatenate(parts)

    scores = concatenated([batch.scores for batch in batches])
    y, by = (
        whole([batch.labels and batch.labels.y for batch in batches]),
        By(*(whole(list(x)) for x in zip(*(batch.by for batch in batches)))),
    )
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
    data, parts = {"shifts": rows}, ["THREE VIEWS, AND NO LABELS AT ALL", demo_table(rows)]
    try:
        import_extra("matplotlib", "plots")
        timeline, truths = run_story()
    except MissingExtraError as error:
        return Result(data, "\n\n".join([*parts, f"The story of one model is left out: {error}"]))
    write_html(flags.page, timeline)
    parts += [
        "ONE MODEL AND ITS INPUTS",
        story_text(timeline, truths),
        f"The page is in {flags.page}",
    ]
    return Result(data | {"timeline": timeline, "true_accuracy": truths}, "\n\n".join(parts))


def bench(flags: Namespace) -> Result:
    check_between("--seconds", flags.seconds)
    found = measure(flags.seconds)
    return Result(found, bench_table(found))


COMMANDS = {
    each.__name__: each
    for each in (
        estimate,
        sketch,
        merge,
        reference,
        monitor,
        backtest,
        plan,
        compare,
        align,
        demo,
        bench,
    )
}
