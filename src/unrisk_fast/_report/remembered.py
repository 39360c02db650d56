"""Judged windows as JSON and back, as a checkpoint keeps them once their rows have gone."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._core.names import plain
from .._data.estimate import Estimate
from .._data.schema import PLAIN_TYPES
from .._fit.base import Sensitivity
from .._judge.figures import Figure
from .._judge.findings import Finding, TheModel
from .._targets.classes.target import Classes
from .._targets.values.target import Values
from .alerts import Alert
from .class_figures import Conditioning, ViewReport
from .metrics import Metrics
from .report import Advice, Report
from .shift import Shift
from .timeline import Window

RECORDS = (
    Window,
    Alert,
    Report,
    Classes,
    Values,
    ViewReport,
    Conditioning,
    Shift,
    Metrics,
    Finding,
    Figure,
    Estimate,
    Sensitivity,
)
RECORD_NAMED = {record.__name__: record for record in RECORDS}
BUILDERS: dict[str, Any] = {
    "tuple": tuple,
    "list": list,
    "dict": dict,
    "array": np.array,
    "model": lambda parts: TheModel(*parts),
}


def encoded(value: Any) -> Any:
    """Returns a plain value as it is, and anything else as [its type, its parts].

    A window's report must already have dropped its rows.
    """
    if type(value) in PLAIN_TYPES:  # Nearly all are, and a job may have years of windows.
        return value
    if isinstance(value, Advice):
        return None
    if isinstance(value, RECORDS):
        items = [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
        return _tagged(type(value).__name__, items)
    if isinstance(value, Mapping):
        return _tagged("dict", value.items())
    if isinstance(value, np.ndarray):
        return _tagged("array", value)
    if isinstance(value, tuple | list):
        return _tagged(type(value).__name__, value)
    if isinstance(value, TheModel):
        return ["model", [value]]
    return plain(value)


def _tagged(kind: str, parts: Iterable[Any]) -> list[Any]:
    return [kind, [encoded(part) for part in parts]]


def decoded(stored: Any) -> Any:
    """A field that a record has lost is dropped. One that it has gained needs a default."""
    if not isinstance(stored, list):
        return stored
    kind = stored[0]
    parts = [decoded(part) for part in stored[1]]
    if kind in BUILDERS:
        return BUILDERS[kind](parts)
    record = RECORD_NAMED[kind]
    names = {field.name for field in dataclasses.fields(record)}
    return record(**{name: value for name, value in parts if name in names})
