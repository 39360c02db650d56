"""Which files are the logs, and which of their columns play which part."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..._check.roles import AUTO, Spec, source_columns
from ..._core.errors import InputError
from ..._core.names import as_names, is_positional
from ..._data.schema import VALUES
from ..._read.columns import as_classes
from ..._read.inputs import READ, Input, find_inputs
from ..reference import Reference, check_same_target, named_classes


def find_logs(
    patterns: Sequence[str],
    other_inputs: list[str],
    outputs: list[str],
    stored: bool = False,
    rotated: bool = False,
) -> list[Input]:
    """Returns the logs or, if ``stored``, the sketches. A reference, a table of labels or an
    earlier output that lies in their folder is not one of them."""
    # An output that is named like a log may be one, so it is refused rather than passed over.
    passed_over = [path for path in outputs if stored or not READ.fullmatch(os.path.basename(path))]
    aside = set(map(os.path.realpath, other_inputs + passed_over))
    inputs = find_inputs(patterns, stored, aside, rotated)
    read = {os.path.realpath(path) for file in inputs for path in file.paths}
    read.update(map(os.path.realpath, other_inputs))
    for path in outputs:
        if stored and os.path.realpath(path) in read:
            raise InputError(
                f"{path}: is among the inputs, so a repeated merge would count rows twice. Quote "
                "the glob, which then leaves it out; or to add to it, write to another name"
            )
        if os.path.realpath(path) in read:
            raise InputError(f"{path}: is among the inputs, and would be overwritten")
    return inputs


def columns_of(reference: Reference | None, **given: Any) -> Spec:
    """Returns what the user said about the columns. One model's reference supplies the columns and
    classes that they left open."""
    spec = Spec(**given)
    if spec.classes:
        spec = replace(spec, classes=as_names(as_classes(given["classes"]), "--classes"))
    if spec.features == [AUTO]:
        spec = replace(spec, features=AUTO)
    if reference:
        check_same_target(reference, spec.kind)
    if reference is None or reference._fit.rows.schema.views:
        return spec

    schema = reference._fit.rows.schema
    are_unnamed = bool(schema.features) and is_positional(schema.features)
    if are_unnamed and spec.features is None:
        raise InputError("the reference's features have no names; list them with --features")
    if not are_unnamed and spec.features in (None, AUTO):
        spec = replace(spec, features=source_columns(schema.features))
    if spec.kind == "auto" and schema.kind in ("probabilities", VALUES):
        spec = replace(spec, kind=schema.kind)
    return replace(
        spec,
        model=spec.model or list(reference._model_columns),
        classes=spec.classes or named_classes(reference),
    )


def columns_of_versions(specs: Sequence[Spec]) -> Spec:
    """Joins the columns that each version's reference asks for. The logs from before a model's
    time need not have the inputs that only it reads."""
    first = specs[0]
    if any(replace(spec, features=first.features) != first for spec in specs):
        raise InputError(
            "the references differ in the columns, kind or classes of their scores; "
            "say which the logs have with --model, --kind and --classes"
        )
    if all(spec.features == first.features for spec in specs):
        return first
    of_each = [spec.features or () for spec in specs]
    features = list(dict.fromkeys(name for names in of_each for name in names))
    may_lack = [name for name in features if not all(name in names for names in of_each)]
    return replace(first, features=features, may_lack=may_lack)
