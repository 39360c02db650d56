"""Every target that the package knows: its metrics by name, and its stored form."""

from collections.abc import Mapping
from typing import Any

from .._data.metric import Metric
from .._data.schema import VALUES, Schema, as_tuples
from .classes.target import Classes
from .values.target import Values

METRICS: Mapping[str, Metric] = {**Classes.metrics, **Values.metrics}


def schema_from_stored(stored: Mapping[str, Any]) -> Schema:
    """Reads what `Schema.to_stored` gave. A `ValueError` means that it is damaged."""
    views = as_tuples(stored["views"])
    features = as_tuples(stored.get("features", ()))
    columns = as_tuples(stored.get("columns", ()))
    target = Values() if stored["kind"] == VALUES else Classes.from_stored(stored)
    if {stored["kind"], stored["model_kind"]} - {*target.kinds, None}:
        raise ValueError("the kind is unknown")
    for names in views, target.names, features, columns:
        if not isinstance(names, tuple) or len(set(names)) < len(names):
            raise ValueError("the names are malformed")
    return Schema(target, stored["kind"], views, stored["model_kind"], features, columns)
