"""Draws a plan from logs, and writes it as a table for someone to label."""

import contextlib
import os
from pathlib import Path
from typing import Any, NamedTuple

from ..._check.inputs_among import ID_NAME
from ..._check.roles import require_column
from ..._core.arrays import Array
from ..._core.errors import InputError
from ..._core.names import Names, brief
from ..._core.numerics import generator
from ..._judge.choose import Request
from ..._read.cells import are_missing
from ..._read.columns import fold
from ..._read.inputs import Dialect, Input, sources_of
from ..._summarise.summary import SAMPLE_SIZE
from ..plan import POOL_FACTOR, as_pool, first_round
from ..planners import ForModels, ForOne, Planner, read_goal
from ..reference import Reference, fit_reference, threshold_of
from .decisions import threshold_for
from .source import Files
from .spreadsheet import is_workbook, protected, save_table
from .tickets import tickets_of

RESERVED_COLUMNS = ("row", "label", "ticket")


class PlanTable(NamedTuple):
    rows: Array
    """The planned rows' positions in the logs, from 0."""
    n_rows: int
    classes: Names

    def __str__(self) -> str:
        counts = f"{len(self.rows):,} of {self.n_rows:,} rows"
        labels = brief(self.classes) or "the true values"
        return f"{counts}. Fill in its labels ({labels}), from the top."


def plan_table(
    files: Files,
    path: str,
    n: int,
    *,
    reference: Reference | None,
    metric: str | None,
    positive: str | None,
    costs: Any,
    threshold: float | None,
    seed: int,
    id_column: str | None,
    shown: list[str],
) -> PlanTable:
    """Chooses the ``n`` rows that `plan_labels` would, and writes them to ``path`` with their ids
    and the ``shown`` columns."""
    if _holds_labels(path):
        raise InputError(f"{path} holds labels, which would be lost; choose another name")
    files.check_can_be_read_again("and a plan needs its rows twice")
    copied = _copied_columns(files, id_column, shown)

    draws = generator(seed)
    summary = files.sampled(max(SAMPLE_SIZE, POOL_FACTOR * n), draws, with_places=True).summary
    summary = as_pool(summary, files.placed_again(), n, draws)
    planner: Planner
    if files.spec.are_models:
        planner = ForModels(summary)
    else:
        goal = read_goal(metric, positive, costs, summary.schema)
        threshold = threshold_for(files, reference, threshold)
        threshold = threshold_of(reference, summary.schema, threshold)
        request = Request(reference=fit_reference(reference, summary.schema), threshold=threshold)
        planner = ForOne(summary, goal, request)
    plan = first_round(planner, n, False, draws)

    cells = _cells_of(files, plan.rows, copied)
    scores = summary.sample.scores[plan._chosen]
    table: list[list[Any]] = [["row", *copied, "label", "ticket"]]
    for ticket in tickets_of(plan.rows, summary.n_rows, plan._design, scores):
        texts = cells.get(ticket.place, [])
        texts = texts if is_workbook(path) else list(map(protected, texts))
        table.append([ticket.place + 1, *texts, "", str(ticket)])
    save_table(table, path, sources_of(files.inputs), marked=True)
    return PlanTable(plan.rows, summary.n_rows, summary.schema.target.names)


def _holds_labels(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    # Every byte is valid Latin-1, so the table opens in whichever encoding it was saved.
    with contextlib.suppress(InputError), Input((Path(path),)).open(Dialect("latin-1")) as source:
        name = require_column(source.names, "label")
        labels = (chunk.columns[name] for chunk in source.chunks([], [name]))
        return any(not are_missing(cells).all() for cells in labels)
    return False


def _copied_columns(files: Files, id_column: str | None, shown: list[str]) -> list[str]:
    ids = [id_column] if id_column else list(filter(_is_named_like_an_id, files.first_header()))
    # Whoever labels should see which rows belong together.
    group = files.spec.group
    groups = [group] if group and fold(group) not in RESERVED_COLUMNS else []
    copied = list(dict.fromkeys(ids + groups + shown))
    for name in copied:
        if fold(name) in RESERVED_COLUMNS:
            raise InputError(f"the plan's table has a column {name!r} of its own; leave that out")
    return copied


def _is_named_like_an_id(name: str) -> bool:
    return bool(ID_NAME.fullmatch(fold(name))) and fold(name).endswith("id")


def _cells_of(files: Files, places: Array, columns: list[str]) -> dict[int, list[str]]:
    """Returns those columns' cells for each planned row, from one more pass over the logs."""
    if not columns:
        return {}
    cells = {}
    for batch, n_before in files.batches_again(columns):
        is_in_batch = (places >= n_before) & (places < n_before + len(batch.scores))
        for place in places[is_in_batch].tolist():
            row = [column[place - n_before] for column in batch.carried]
            cells[place] = ["" if cell is None else str(cell) for cell in row]
    return cells
