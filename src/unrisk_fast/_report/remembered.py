"""Judged windows as JSON and back, so that a checkpoint spares their work. It is only a cache."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core.names import plain
from .._data.estimate import Estimate
from .._fit.base import Sensitivity
from .._judge.findings import Finding, TheModel
from .class_figures import Conditioning, ViewReport
from .metrics import Metrics
from .report import Report
from .shift import Shift
from .timeline import Window

CLASSES = (Window, Report, ViewReport, Conditioning, Shift, Metrics, Finding, Estimate, Sensitivity)
BUILDERS: dict[str, Any] = {
    "tuple": tuple,
    "list": list,
    "dict": dict,
    "array": np.array,
    "model": lambda x: TheModel(*x),
}


def encoded(value: Any) -> Any:
    """Anything but a plain value becomes [its type, its parts]."""
    if isinstance(value, CLASSES):
        fields = (x.name for x in dataclasses.fields(value) if x.name not in ("_fit", "_request"))
        return [type(value).__name__, [encoded((name, getattr(value, name))) for name in fields]]
    if isinstance(value, Mapping):
        return ["dict", [encoded(item) for item in value.items()]]
    if isinstance(value, np.ndarray | tuple | list):
        kind = "array" if isinstance(value, np.ndarray) else type(value).__name__
        return [kind, [encoded(item) for item in value]]
    return ["model", [value]] if isinstance(value, TheModel) else plain(value)


def decoded(stored: Any) -> Any:
    if not isinstance(stored, list):
        return stored
    kind, parts = stored[0], [decoded(part) for part in stored[1]]
    if kind in BUILDERS:
        return BUILDERS[kind](parts)
    return {each.__name__: each for each in CLASSES}[kind](**dict(parts))
