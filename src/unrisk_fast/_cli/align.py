"""Reading a mixture's log densities for ``unrisk align``."""

from argparse import Namespace

import numpy as np

from .._alignment import Alignment, align
from .._errors import InputError
from .._files.cells import are_missing, to_names, to_numbers
from .._files.faults import Faults
from .._files.inputs import Input
from .._files.reader import require_column

NOT_COMPONENTS = ("", "index", "id", "unnamed: 0", "__index_level_0__")


def alignment_of(inputs: list[Input], flags: Namespace) -> tuple[list[str], Alignment]:
    """The components' titles, and their classes."""
    joints, labels, columns = [], [], flags.columns
    for file in inputs:
        with file.open(flags.encoding) as source:
            label, done = require_column(source.names, flags.label), 0
            rest = [x for x in source.names if x != label and x.lower() not in NOT_COMPONENTS]
            columns = [require_column(source.names, name) for name in columns or rest]
            if not columns:
                raise InputError("there is no column of log densities")
            for chunk in source.chunks(columns, [label]):
                y, faults = to_names(chunk.columns[label]), Faults(chunk, done)
                known = ~are_missing(y)
                parts = [to_numbers(chunk.columns[name], chunk.decimal) for name in columns]
                for name, part in zip(columns, parts):
                    valid = (part < np.inf).all(axis=tuple(range(1, part.ndim)))
                    faults.add(known & ~valid, name, "is not a log density")
                faults.raise_first(skippable=False)
                joints.append(np.column_stack(parts)[known])
                labels += y[known].tolist()
                done += len(chunk)
    if not labels:
        raise InputError(f"{inputs[0]}: no row has a label")
    joint = np.concatenate(joints)
    titles = columns if len(columns) == joint.shape[1] else list(map(str, range(joint.shape[1])))
    return titles, align(joint, labels, flags.method, flags.classes)
