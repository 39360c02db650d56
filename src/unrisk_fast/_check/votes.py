"""Tables of voters, for the jobs that take votes and nothing else."""

from collections.abc import Iterable
from typing import Any

from .._core.arrays import Array
from .._core.errors import InputError
from .._core.names import Names
from .._data.column import FaultLog
from .._read.columns import fold
from .._targets.classes.labels import ONE_COLUMN_EACH, class_positions
from .columns import ArrayColumn


def check_wide(names: Iterable[Any]) -> None:
    """Refuses a table with one row a vote, whose columns would be rated as voters."""
    spelt = {fold(name).removesuffix("_id") for name in names}
    if spelt & {"task", "item"} and spelt & {"worker", "annotator", "voter", "rater"}:
        raise InputError(ONE_COLUMN_EACH)


def vote_codes(votes: Array, classes: Names, title: str) -> Array:
    """Returns each vote's position among the classes, or `MISSING` for an abstention."""
    faults = FaultLog()
    column = ArrayColumn(title, votes, may_be_absent=True)
    codes = class_positions(column, classes, faults, are_votes=True)
    faults.raise_first()
    return codes
