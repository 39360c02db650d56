"""The threshold at which the decisions that were logged beside one model's scores were cut."""

import contextlib
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._check.batches import Reader
from ..._check.roles import AUTO, Spec, find_roles
from ..._core.arrays import Array
from ..._core.errors import InputError, option
from ..._core.names import brief, is_missing
from ..._data.cut import Cut
from ..._data.schema import VALUES
from ..._read.cells import as_keys
from ..._read.columns import find_column, fold
from ..._read.inputs import Input
from ..reference import Reference, threshold_of
from .source import Files

EVEN = 0.5  # Without a threshold, the likelier of two classes is predicted.
FIRST_CELLS = 100  # So many cells show of most columns that they have more than two values.


class Decisions(NamedTuple):
    threshold: float | None
    """None where the likelier class is predicted."""
    column: str | None = None
    """The column that shows it."""


def threshold_for(files: Files, reference: Reference | None, given: float | None) -> float | None:
    """Returns the threshold by which to judge the logs, or None to leave it to the reference. One
    that the user gave, now or with the reference, overrules what was logged."""
    is_declared = reference and reference.threshold is not None and not reference._decision_column
    if given is not None or is_declared:
        return given
    return logged_decisions(files, reference).threshold


def logged_decisions(files: Files, reference: Reference | None = None) -> Decisions:
    """Looks at the first rows of the first and the last file. A column of decisions is one that
    has two values, which a threshold on the scores tells apart."""
    spec = files.spec
    if not spec.model or spec.views or spec.view_columns or spec.are_models or spec.kind == VALUES:
        return Decisions(None)
    usual = None
    cuts: dict[str, list[Cut]] = {}
    for file in dict.fromkeys([files.inputs[0], files.inputs[-1]]):
        if not (file.can_be_read_again and (names := _two_valued(files, file))):
            continue
        reader = Reader(replace(_scores_alone(spec), carried=names))
        batch = next(reader.batches(file))
        rows = batch.scores.take(np.arange(len(batch.scores)))
        if batch.labels and batch.labels.known.all():
            rows = replace(rows, y=batch.labels.y)
        usual = threshold_of(reference, rows.schema)
        for name, decisions in zip(names, batch.carried):
            if _n_values(decisions) == 2:
                cut = rows.schema.target.cut_of(rows, name, decisions)
                cuts.setdefault(name, []).extend([] if cut is None else [cut])

    known = reference and reference._decision_column
    shared = _shared_cuts(cuts, find_column(cuts, known) if known else None)
    return _chosen(files, shared, usual)


def _scores_alone(spec: Spec) -> Spec:
    return replace(
        spec, features=spec.features and (), time=None, segment=None, group=None, version=None
    )


def _two_valued(files: Files, file: Input) -> list[str]:
    """Returns such columns among those that play no part, or that `AUTO` may take for inputs."""
    spec = files.spec
    names = []
    # A fault in a column that is used is raised when the rows are read, and no other matters.
    with contextlib.suppress(InputError), file.open(files.dialect) as source:
        listed = replace(spec, features=() if spec.features == AUTO else spec.features)
        roles = find_roles(replace(listed, segment=None), None, source, list(file.partitions))
        used = {"", *roles.numeric, *roles.other, *source.whole_views}
        counts = Counter(map(fold, source.names))
        spare = [name for name in source.names if name not in used and counts[fold(name)] == 1]
        chunk = next(source.chunks([], spare), None) if spare and not roles.views else None
        for name, cells in chunk.columns.items() if chunk else ():
            with contextlib.suppress(InputError):
                if _n_values(cells[:FIRST_CELLS]) <= 2 and _n_values(cells) == 2:
                    names.append(name)
    return names


def _n_values(cells: Array) -> int:
    return sum(not is_missing(key) for key in set(as_keys(cells).tolist()))


def _shared_cuts(cuts: dict[str, list[Cut]], known: str | None) -> dict[str, Cut]:
    """``cuts`` has each column's cut in each file, and ``known`` held the reference's decisions."""
    shared = {}
    for name, of_files in cuts.items():
        if not (of_files and (all(of_files) or name == known)):
            continue
        shared[name] = of_files[0].within(of_files[-1])
        if not shared[name]:
            raise InputError(
                f"the decisions in column {name!r} were not all cut from the scores at one "
                f"threshold; say which to judge with {option('threshold')}"
            )
    return {known: shared[known]} if known and known in shared else shared


def _chosen(files: Files, cuts: dict[str, Cut], usual: float | None) -> Decisions:
    """``usual`` is the reference's threshold, which stands if the decisions allow it."""
    cuts = {name: cut for name, cut in cuts.items() if cut.names_classes} or cuts
    may_be_inputs = {name for name, cut in cuts.items() if cut.may_be_input}
    may_be_inputs = may_be_inputs if files.spec.features == AUTO else set()
    for name, cut in cuts.items():
        if cut.allows(usual or EVEN):
            return Decisions(usual, None if name in may_be_inputs else name)
    if not cuts:
        return Decisions(None)

    (name, cut), *others = cuts.items()
    threshold = EVEN if cut.allows(EVEN) else cut.roundest()
    if not all(other.allows(threshold) for _, other in others):
        raise InputError(
            f"the columns {brief(cuts)} may each hold the model's decisions, but were cut at "
            f"different thresholds; say which to judge with {option('threshold')}"
        )
    if name in may_be_inputs:
        raise InputError(
            f"column {name!r} may be an input, or the decisions at the threshold {threshold:g}; "
            f"list the inputs with {option('features')}, or give the {option('threshold')}"
        )
    files.tell(f"threshold: {threshold:g}, at which the decisions in {name!r} were cut")
    return Decisions(threshold, name)
