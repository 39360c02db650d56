"""The commands. Each turns its flags into a job's arguments, and words the job's result."""

import contextlib
import json
import os
from argparse import Namespace

from .._core.errors import InputError, check_between, check_count, import_extra
from .._demo import run_demo
from .._jobs import files
from .._jobs.compare import compare_on
from .._jobs.upgrade import upgrade_file
from .._report.render import bullets, jsonable, text_table
from ..kernels._backend import using_threads
from . import arguments
from .bench import bench_table, measure
from .estimate import estimate
from .monitor import backtest, monitor
from .outputs import say
from .overwriting import check_overwriting
from .result import Result


def run(flags: Namespace) -> tuple[str, int]:
    """Returns the text to print, and the exit code."""
    if getattr(flags, "html", None):
        import_extra("matplotlib", "plots")  # This should not fail only after an hour of reading.
    check_overwriting(flags)
    arguments.check_flags(flags)
    checkpoint = getattr(flags, "checkpoint", None)
    turn = files.taking_turns(checkpoint, say) if checkpoint else contextlib.nullcontext()
    with turn, using_threads(getattr(flags, "threads", None)):
        result = COMMANDS[flags.command](flags)
    text = json.dumps(jsonable(result.data), allow_nan=False) if flags.json else result.text
    return text, result.code


def sketch(flags: Namespace) -> Result:
    logs = arguments.logs_of(flags, arguments.inputs_of(flags), arguments.columns_of(flags))
    files.save_made_from(logs.inputs, logs.sketch(flags.sample_size), flags.output)
    data = {"output": flags.output, "n_rows": logs.n_rows, "skipped_rows": logs.n_skipped}
    return Result(data, f"{flags.output}: {logs.n_rows:,} rows")


def merge(flags: Namespace) -> Result:
    inputs = arguments.inputs_of(flags, stored=True)
    merged, digests = files.Sketches(inputs).merged()
    files.save_made_from(inputs, merged, flags.output, merged_from=digests)
    data = {"output": flags.output, "n_rows": merged.n_rows}
    return Result(data, f"{flags.output}: {merged.n_rows:,} rows")


def reference(flags: Namespace) -> Result:
    inputs = arguments.inputs_of(flags)
    fitted = arguments.fitted_reference(flags, inputs)
    files.save_made_from(inputs, fitted, flags.output)
    data = {"output": flags.output, "classes": fitted.classes, "dependence": fitted.dependence}
    return Result(data, f"{flags.output}: {fitted!r}\n{bullets(files.describe_reference(fitted))}")


def plan(flags: Namespace) -> Result:
    check_count("--rows", flags.rows)
    if flags.label and not arguments.labels_the_reference(flags):
        raise InputError("--label is only for a --reference that is not a saved one; leave it out")
    has_goal = flags.threshold or flags.cost or flags.positive
    if flags.models and (has_goal or flags.metric not in (None, "accuracy", "mae")):
        raise InputError("--models are compared by accuracy, or by MAE")
    flags.kind = files.kind_for(flags.metric, flags.kind)
    inputs = arguments.inputs_of(flags)
    if flags.models:
        fitted = None
        columns = arguments.models_of(flags)
    else:
        fitted = arguments.reference_of(flags)
        columns = arguments.columns_of(flags, fitted)
    logs = arguments.logs_of(flags, inputs, columns, fitted)
    table = files.plan_table(
        logs,
        flags.output,
        flags.rows,
        reference=fitted,
        metric=flags.metric,
        positive=flags.positive,
        costs=flags.cost,
        threshold=flags.threshold,
        seed=flags.seed,
        id_column=flags.on,
        shown=flags.show or [],
    )
    text = f"{flags.output}: {table}\n{_next_step(flags)}"
    return Result({"output": flags.output, "rows": table.rows + 1, "classes": table.classes}, text)


def _next_step(flags: Namespace) -> str:
    """Returns how to use a plan's labels, with the flags that its metric needs again."""
    options = [f"--labels {flags.output}"]
    if flags.threshold:
        options.append(f"--threshold {flags.threshold}")
    if flags.cost:
        options.append("--cost " + ",".join(f"{cost:g}" for cost in flags.cost))
    if flags.kind == "values":
        options.append("--kind values")
    elif flags.metric not in (None, "accuracy", "risk"):
        options.append("--metrics")
    command = "compare" if flags.models else "estimate"
    return f"Then run unrisk {command} on the same logs, with {' '.join(options)}"


def compare(flags: Namespace) -> Result:
    columns = arguments.models_of(flags, label=None if flags.labels else flags.label)
    logs = arguments.logs_of(flags, arguments.inputs_of(flags), columns)
    ranking = compare_on(logs, flags.level, flags.sample_size)
    return Result(ranking.to_dict(), repr(ranking))


def align(flags: Namespace) -> Result:
    components, alignment = files.align_files(
        flags.file,
        flags.label,
        columns=flags.columns,
        classes=flags.classes,
        method=flags.method,
        encoding=flags.encoding,
    )
    classes = ["(none)" if name is None else name for name in alignment.classes]
    table = text_table([("component", "class"), *zip(components, classes)])
    remarks = [f"margin {alignment.margin:.3g} nats, confidence {alignment.confidence:.3g}"]
    if not alignment.valid:
        remarks.append("The matching is not one to one. Add labels, or list the --classes.")
    if alignment.ambiguous:
        remarks.append(f"Left open: {', '.join(map(str, alignment.ambiguous))}.")
    return Result(jsonable(alignment) | {"columns": components}, f"{table}\n\n{bullets(remarks)}")


def upgrade(flags: Namespace) -> Result:
    if os.path.exists(flags.output) and os.path.samefile(flags.file, flags.output):
        raise InputError(f"{flags.output}: is the input, and would be overwritten")
    upgraded = upgrade_file(flags.file, flags.output)
    data = {"output": flags.output, "content": upgraded._content}
    return Result(data, f"{flags.output}: {upgraded!r}")


def demo(flags: Namespace) -> Result:
    data, text = run_demo(flags.page)
    return Result(data, text)


def bench(flags: Namespace) -> Result:
    check_between("--seconds", flags.seconds)
    timings = measure(flags.seconds)
    return Result(timings, bench_table(timings))


COMMANDS = {
    "estimate": estimate,
    "sketch": sketch,
    "merge": merge,
    "reference": reference,
    "monitor": monitor,
    "backtest": backtest,
    "plan": plan,
    "compare": compare,
    "align": align,
    "upgrade": upgrade,
    "demo": demo,
    "bench": bench,
}
