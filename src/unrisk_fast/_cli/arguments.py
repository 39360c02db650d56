"""From a command's flags to a job's arguments."""

import importlib.util
import sys
from argparse import Namespace
from dataclasses import replace
from glob import glob
from typing import Any

from .. import Reference
from .._core.errors import InputError, check_between, check_count
from .._jobs import files
from .outputs import outputs_of, say

# These flags describe the columns, under the names that `files.columns_of` takes.
COLUMN_FLAGS = (
    "views",
    "classes",
    "model",
    "features",
    "kind",
    "loss",
    "offset",
    "weight",
    "group",
    "allow_missing",
    "encoding",
    "no_quoting",
    "skip_bad_rows",
)
# Each of these flags does nothing without one of those beside it.
NEEDS = {
    "every": ["time"],
    "date_order": ["time"],
    "max_age": ["time"],
    "checkpoint_every": ["checkpoint"],
    "on": ["labels"],
    "last": ["time", "rows"],
    "label_sample": ["label", "labels"],
}
LIMIT_FLAGS = ("alert", "min_accuracy", "max_risk")
CHECKPOINT_SECONDS = 30


def spelt(flag: str) -> str:
    return f"--{flag.replace('_', '-')}"


def check_flags(flags: Namespace) -> None:
    """Refuses a flag that would do nothing, and a number that is out of range."""
    offered = vars(flags).keys()
    given = {name for name, value in vars(flags).items() if value is not None}
    for name, needs in NEEDS.items():
        if name in given and given.isdisjoint(needs) and not offered.isdisjoint(needs):
            hint = "; for a row count use --rows" if name == "every" else ""
            raise InputError(f"{spelt(name)} needs {' or '.join(map(spelt, needs))}{hint}")
    for limit in LIMIT_FLAGS:
        if {"tolerance", limit} <= given:
            raise InputError(f"{spelt(limit)} leaves --tolerance unused; give one of them")
    if "labels" in given and getattr(flags, "label_sample", None) == "ignore":
        raise InputError("--label-sample ignore leaves --labels unused; give one of them")

    views = [name for name, _ in getattr(flags, "view", None) or ()]
    for name in views:
        if views.count(name) > 1:
            raise InputError(f"--view {name} is given twice; give each view once")

    for name in given & {"sample_size", "last"}:
        check_count(spelt(name), getattr(flags, name))
    if "level" in given:
        check_between("--level", flags.level, 0, 1)
    if "checkpoint_every" in given and flags.checkpoint_every != 0:
        check_between("--checkpoint-every", flags.checkpoint_every)


def inputs_of(flags: Namespace, stored: bool = False) -> list[files.Input]:
    others = [*references_of(flags).values(), *filter(None, [getattr(flags, "labels", None)])]
    is_daily_job = bool(getattr(flags, "checkpoint", None) and getattr(flags, "time", None))
    return files.find_logs(flags.files, others, outputs_of(flags), stored, rotated=is_daily_job)


def columns_of(flags: Namespace, reference: Reference | None = None, **roles: Any) -> files.Spec:
    """``roles`` are the columns that only some commands have, such as the time."""
    given = {name: getattr(flags, name) for name in COLUMN_FLAGS}
    given["view_columns"] = dict(flags.view or ())
    return files.columns_of(reference, **given | roles)


def logs_of(
    flags: Namespace, inputs: list[files.Input], columns: files.Spec, *references: Reference | None
) -> files.Files:
    """Returns the logs, with whichever flags for reading them this command has."""
    seconds = getattr(flags, "checkpoint_every", None)
    return files.Files(
        inputs,
        columns,
        tell=say,
        shows_progress=_can_show_progress(),
        label_file=_label_file(flags),
        needs_some_label=bool(columns.label) and not columns.need_labels,
        second_pass=getattr(flags, "second_pass", None),
        checkpoint_path=getattr(flags, "checkpoint", None),
        checkpoint_seconds=CHECKPOINT_SECONDS if seconds is None else seconds,
        references=[reference for reference in references if reference],
    )


def _label_file(flags: Namespace) -> files.LabelFile | None:
    if not getattr(flags, "labels", None):
        return None
    return files.LabelFile(flags.labels, flags.on, flags.label, labels_the_reference(flags))


def _can_show_progress() -> bool:
    return bool(sys.stderr and sys.stderr.isatty() and importlib.util.find_spec("tqdm"))


def references_of(flags: Namespace) -> dict[str | None, str]:
    """Returns the path of each version's reference. One that is for all rows has the key None."""
    given = getattr(flags, "reference", None) or []
    if isinstance(given, str):
        return {None: given}
    # A path may have an equals sign too, as a partition's does.
    if len(given) == 1 and ("=" not in given[0] or not flags.model_version or glob(given[0])):
        return {None: given[0]}
    paths: dict[str | None, str] = {}
    for text in given:
        version, _, path = text.partition("=")
        if not (flags.model_version and version and path) or version in paths:
            raise InputError(
                "--reference is given twice. For a retrained model, give each version once as "
                "--reference VERSION=FILE, and name the versions' column with --model-version"
            )
        paths[version] = path
    return paths


def labels_the_reference(flags: Namespace) -> bool:
    """Whether ``--label`` is needed to read a reference."""
    return not all(map(files.is_saved, references_of(flags).values()))


def reference_of(flags: Namespace) -> Reference | None:
    return reference_at(flags, flags.reference) if flags.reference else None


def reference_at(flags: Namespace, path: str) -> Reference:
    if files.is_saved(path):
        return files.load_reference(path)
    if not flags.label:
        raise InputError("say which column of the reference holds the labels, with --label")
    return fitted_reference(flags, files.find_logs([path], [], []))


def fitted_reference(flags: Namespace, inputs: list[files.Input]) -> Reference:
    """Beside logs, the reference has times and groups only if it has their columns too."""
    columns = columns_of(flags, label=flags.label, need_labels=True)
    labelled = files.Files(inputs, columns, say, _can_show_progress(), is_reference=True)
    shared: dict[str, Any] = {"date_order": getattr(flags, "date_order", None)}
    for role in "time", "group":
        name = getattr(flags, role, None)
        is_there = name and (flags.command == "reference" or labelled.first_has_column(name))
        shared[role] = name if is_there else None
    labelled.spec = replace(columns, **shared)
    return files.reference_on(labelled, getattr(flags, "threshold", None))


def models_of(flags: Namespace, **roles: Any) -> files.Spec:
    """Returns the columns of several models that are to be compared."""
    if flags.model or flags.features or getattr(flags, "reference", None):
        raise InputError(
            "several models are named by --models, and take no --model, --features or --reference"
        )
    return columns_of(flags, views=flags.models or flags.views, are_models=True, **roles)
