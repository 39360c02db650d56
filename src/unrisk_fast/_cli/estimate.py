"""The estimate command."""

from argparse import Namespace

from .. import Reference
from .._core.errors import InputError
from .._jobs import files
from .._jobs.estimate import estimate_on
from .._report.alerts import Rules
from .._report.render import metrics_text
from . import arguments
from .result import EXIT_ALERT, EXIT_CANNOT_TELL, Result, exit_code, save_page


def estimate(flags: Namespace) -> Result:
    rules = Rules.of(flags.alert, flags.min_accuracy, flags.max_risk)
    inputs = arguments.inputs_of(flags)
    threshold = flags.threshold
    source: files.Files | files.Sketches
    if all(file.is_stored for file in inputs):
        source = _sketches(flags, inputs)
        reference = source.reference
    else:
        label = _label_of_logs(flags)
        reference = arguments.reference_of(flags)
        source = _logs(flags, inputs, reference, label)
        threshold = files.threshold_for(source, reference, threshold)
    report = estimate_on(
        source,
        reference=reference,
        method=flags.method,
        level=flags.level,
        random_labels=flags.label_sample != "chosen",
        threshold=threshold,
        costs=flags.cost,
        rules=rules,
        sample_size=flags.sample_size,
    )
    save_page(report, flags.html)

    state = rules.state(report, {})
    data = report.to_dict() | {"state": state}
    paragraphs = [repr(report)]
    if flags.skip_bad_rows:
        data["skipped_rows"] = source.n_skipped
    if flags.metrics or flags.cost:
        data["metrics"] = report.metrics()
    if (flags.metrics or flags.cost) and report.classes:  # A regression's report has shown them.
        paragraphs.append(metrics_text(report.metrics()))

    code = exit_code([(state, report.n_rows)], bool(rules.limits))
    if code == EXIT_ALERT:
        messages = (alert.message for alert in rules.alerts(report, {}))
        paragraphs.append(f"Threshold crossed: {'; '.join(messages)}")
    elif code == EXIT_CANNOT_TELL and report.verdict == "unreliable":
        paragraphs.append("Cannot tell: the estimate is unreliable.")
    elif code == EXIT_CANNOT_TELL:
        paragraphs.append("Cannot tell: a limit may be crossed, but the evidence is too weak.")
    return Result(data, "\n\n".join(paragraphs), code)


def _label_of_logs(flags: Namespace) -> str | None:
    """Returns the logs' column of labels, if it is to be used."""
    if flags.labels or flags.label_sample == "ignore":
        return None
    if flags.label and not flags.label_sample:
        if not flags.reference:
            raise InputError(
                "say how the labelled rows were picked: --label-sample random or chosen"
            )
        if arguments.labels_the_reference(flags):
            return None
    return flags.label


def _logs(
    flags: Namespace, inputs: list[files.Input], reference: Reference | None, label: str | None
) -> files.Files:
    columns = arguments.columns_of(flags, reference, label=label)
    logs = arguments.logs_of(flags, inputs, columns, reference)
    is_undecided = flags.label and not (label or flags.labels or flags.label_sample)
    if is_undecided and logs.first_has_column(flags.label):
        raise InputError(
            f"the logs have a column {flags.label!r} too; say how its rows were picked, "
            "or that it is not to be used: --label-sample random, chosen or ignore"
        )
    return logs


def _sketches(flags: Namespace, inputs: list[files.Input]) -> files.Sketches:
    if flags.second_pass:
        raise InputError(f"{inputs[0]} cannot give its rows again, so leave out --second-pass")
    if flags.checkpoint:
        raise InputError("sketches are read at once, so leave out --checkpoint")
    if flags.labels or _label_of_logs(flags):
        raise InputError(f"{inputs[0]}: no row has a label, as a sketch keeps none")
    # The flags may describe the columns of a reference that is not a saved one.
    model = flags.model if flags.reference else None
    plain = files.Spec(allow_missing=flags.allow_missing, model=model)
    if not arguments.labels_the_reference(flags) and arguments.columns_of(flags) != plain:
        raise InputError("a sketch's columns, kind and loss were fixed when it was made")
    return files.Sketches(inputs, bool(flags.model), arguments.reference_of(flags))
