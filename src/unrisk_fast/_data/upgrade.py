"""The one step that turns an older file's contents into the current version's. Every reader after
it knows only the current version. docs/formats.md says what each version changed."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from .._core.arrays import Array
from .features import LONG_CODES, TYPES

Named: TypeAlias = Iterable[tuple[str, Array]]
"""A file's arrays in their order. A checkpoint's are too many to hold in memory at once."""


def upgrade(
    version: int, content: str, meta: dict[str, Any], arrays: Named
) -> tuple[dict[str, Any], Named]:
    if version < 3:
        arrays = _with_rounded_features(arrays)
    if version < 3 and content == "checkpoint":
        # The cached reports have fields that may have changed, so the windows are judged again.
        meta = meta | {"judged": [], "unknown_settings": _unknown_settings(meta)}
        if meta["labelled"]:
            meta, arrays = _with_labelled_window(meta, arrays)
        meta = _with_logs(_with_whole_keys(meta))
    return meta, arrays


def _unknown_settings(meta: dict[str, Any]) -> list[str]:
    """The first monitors kept no labels of the logs, and have no list of labelled windows. They
    used ``--label`` for the reference alone, and did not record it."""
    spec, split, _ = json.loads(meta["settings"])
    has_windows = split["every"] or split["rows"] or spec["segment"]
    return ["label"] if has_windows and "labelled_windows" not in meta else []


def _with_whole_keys(meta: dict[str, Any]) -> dict[str, Any]:
    """Before version 3, a window's key was its period, its segment, or the pair of them."""
    _, split, _ = json.loads(meta["settings"])

    def whole(key: Any) -> list[Any]:
        if split.get("segmented"):
            return [*key, None]
        return [key, None, None] if split["every"] or split["rows"] else [0, key, None]

    for section in "windows", "labelled_windows":
        meta = meta | {section: [[whole(key), sketch] for key, sketch in meta.get(section, ())]}
    return meta


def _with_logs(meta: dict[str, Any]) -> dict[str, Any]:
    """Before version 3, nothing was kept of a log's content, or of the windows that it fed."""
    logs = [
        {"name": name, "stamp": state["stamp"], "rows_read": state["rows"], "done": state["done"]}
        for name, state in meta["files"].items()
    ]
    return meta | {"logs": logs, "needs_survey": True}


def _with_rounded_features(arrays: Named) -> Iterator[tuple[str, Array]]:
    """Before version 3, every feature was rounded to float32, and "1" was read as 1."""
    for name, array in arrays:
        yield name, array
        if name.rpartition("/")[2] == "features":
            yield (
                name.removesuffix("features") + "rounded",
                np.full(array.shape[1], LONG_CODES | TYPES),
            )


def _with_labelled_window(meta: dict[str, Any], arrays: Named) -> tuple[dict[str, Any], Named]:
    """Before version 3, a run without windows kept its labelled rows in a form of their own, with
    the labels as the last column of ``levels``. They become a labelled window like any other."""
    ((key, sketch),) = meta["windows"]
    options = sketch["options"] | {"moments": False}
    labelled = sketch | {"options": options, "n_rows": meta["labelled"]}

    def renamed() -> Iterator[tuple[str, Array]]:
        for name, array in arrays:
            group, _, part = name.partition("/")
            if group != "labelled":
                yield name, array
            elif part != "levels":
                yield f"l0/{part}", array
            else:
                yield "l0/levels", array[:, :-1]
                yield "l0/y", array[:, -1].astype(np.int64)
                yield "l0/centre", np.zeros((3, options["n_classes"]))
                yield "l0/scale", np.ones(3)

    return meta | {"labelled_windows": [[key, labelled]]}, renamed()
