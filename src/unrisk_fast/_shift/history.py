"""What a monitor has learnt from the earlier windows of one series."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.numerics import thinned
from .._data.rows import Rows
from .._data.schema import Schema
from .normal import MOST_BLOCKS, Normal

RECENT_ROWS = 2000  # So many healthy rows show a column's present values to within a few percent.
# So many labelled windows are kept, with at most so many rows or cells each. Older ones would have
# next to no weight.
CHECKED_WINDOWS = 12
CHECKED_ROWS = 5000
CHECKED_CELLS = 100_000


class Checked(NamedTuple):
    """A window's labelled rows, with what was believed of them before any labels were used."""

    window: int
    rows: Rows
    beliefs: Array
    broken: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class History:
    """Its size is bounded, however many windows have passed. It suits only one reference."""

    is_segment: bool = False
    """Whether the series is a part of the population, whose normal the reference does not show."""
    n_windows: int = 0
    normal: Normal | None = None
    detached: Array = field(default_factory=lambda: np.zeros(0))
    """For each healthy window: the share of its rows whose outputs the inputs did not explain."""
    recent: Array | None = None
    """The features of some rows of the latest window in which nothing was broken."""
    checked: tuple[Checked, ...] = ()

    def after(self, normal: Normal | None, healthy: Array | None, detached: float) -> "History":
        """Adds a window: its profile, its table if it is ``healthy``, and a share that may be NaN.
        Any of them may be missing."""
        history = replace(self, n_windows=self.n_windows + 1)
        if normal:
            normal = self.normal.then(normal).latest() if self.normal else normal
            history = replace(history, normal=normal)
        if healthy is not None:
            history = replace(history, recent=healthy[thinned(len(healthy), RECENT_ROWS)].copy())
        if not np.isnan(detached):
            history = replace(history, detached=np.append(self.detached, detached)[-MOST_BLOCKS:])
        return history

    def with_labels(self, labelled: Rows, beliefs: Array, broken: tuple[int, ...]) -> "History":
        """Adds the labels of the latest window, which must be a random sample of its rows."""
        some = thinned(len(labelled), min(CHECKED_ROWS, CHECKED_CELLS // beliefs.shape[1]))
        rows = labelled.without_features().take(some)
        checked = Checked(self.n_windows - 1, rows, beliefs[some], broken)
        return replace(self, checked=(*self.checked, checked)[-CHECKED_WINDOWS:])

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        meta = {
            "is_segment": self.is_segment,
            "n_windows": self.n_windows,
            "checked": [[each.window, each.broken] for each in self.checked],
        }
        arrays = {"detached": self.detached} | (self.normal.to_stored() if self.normal else {})
        if self.recent is not None:
            arrays["recent"] = self.recent
        for i, each in enumerate(self.checked):
            own = each.rows.to_stored() | {"beliefs": each.beliefs}
            arrays |= {f"{i}.{name}": array for name, array in own.items()}
        return meta, arrays

    @classmethod
    def from_stored(
        cls, schema: Schema, meta: Mapping[str, Any], arrays: Mapping[str, Array]
    ) -> "History":
        """``schema`` is that of the rows as they are judged, with any threshold."""
        checked = []
        for i, (window, broken) in enumerate(meta["checked"]):
            prefix = f"{i}."
            own = {name[len(prefix) :]: x for name, x in arrays.items() if name.startswith(prefix)}
            rows = Rows.from_stored(replace(schema, features=()), own)
            checked.append(Checked(int(window), rows, own["beliefs"], tuple(broken)))
        return cls(
            bool(meta["is_segment"]),
            int(meta["n_windows"]),
            Normal.from_stored(arrays) if "statistics" in arrays else None,
            arrays["detached"],
            arrays.get("recent"),
            tuple(checked),
        )
