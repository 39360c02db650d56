"""A sketch's options, and its stored form. Every key is spelt out: docs/formats.md fixes them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._check.gate import check_options
from .._core.arrays import Array
from .._core.errors import InputError, check_count
from .._core.names import Names
from .._data.rows import Rows
from .._data.schema import as_tuples
from .._data.storage import Parts as Parts
from .._targets.classes.scores import classes_of
from .._targets.classes.target import MAX_CLASSES
from .._targets.known import schema_from_stored
from .summary import MAX_TENSOR_CLASSES, Moments, Squashing, Summary

OPTIONS = ("n_classes", "kind", "classes", "loss", "sample_size", "moments")


@dataclass(frozen=True)
class SketchOptions:
    n_classes: int
    kind: str
    classes: Names | None
    loss: str
    sample_size: int
    moments: bool
    allow_missing: bool = False

    def __post_init__(self) -> None:
        check_count("n_classes", self.n_classes, 2)
        check_count("sample_size", self.sample_size)
        check_options(self.kind, self.loss)
        if self.n_classes > (MAX_TENSOR_CLASSES if self.moments else MAX_CLASSES):
            raise InputError(
                f"{self.n_classes} classes are too many: a k^3 tensor takes {MAX_TENSOR_CLASSES}, "
                f"and moments=False, which keeps only a sample of the rows, takes {MAX_CLASSES}"
            )
        if self.classes is not None and len(self.classes) != self.n_classes:
            raise InputError(f"classes has {len(self.classes)} names for {self.n_classes} classes")

    @classmethod
    def of(cls, summary: Summary, allow_missing: bool) -> "SketchOptions":
        k, schema = summary.sample.width, summary.schema
        # One model has no moments, but its sketches from Python have the option, and must merge.
        moments = summary.moments is not None or (k <= MAX_TENSOR_CLASSES and len(schema.views) < 3)
        return cls(
            k, "auto", None, classes_of(schema).loss, summary.sample_size, moments, allow_missing
        )


def to_parts(options: SketchOptions, squashing: Squashing, summary: Summary | None) -> Parts:
    meta: dict[str, Any] = {"options": {key: getattr(options, key) for key in OPTIONS}}
    meta |= {"allow_missing": True} if options.allow_missing else {}
    arrays = {"centre": squashing.centre, "scale": squashing.scale}
    if summary:
        meta |= {"schema": summary.schema.to_stored(), "n_rows": summary.n_rows}
        arrays |= summary.sample.to_stored()
    if summary and (sums := summary.moments):
        partition = np.asarray(sums.partition)
        arrays |= {"tensor": sums.tensor, "cross": sums.cross, "partition": partition}
    return meta, arrays


def from_parts(
    meta: dict[str, Any], arrays: dict[str, Array]
) -> tuple[SketchOptions, Squashing, Summary | None]:
    options = SketchOptions(**{key: as_tuples(meta["options"][key]) for key in OPTIONS})
    options = replace(options, allow_missing=bool(meta.get("allow_missing")))
    k, squashing = options.n_classes, Squashing(arrays["centre"], arrays["scale"])
    shapes: dict[str, tuple[int, ...]] = {"centre": (3, k), "scale": (3,)}
    summary, moments = None, None
    if "schema" in meta:
        sample, n = Rows.from_stored(schema_from_stored(meta["schema"]), arrays), meta["n_rows"]
        held = min(n, options.sample_size) if sample.stands_for is None else len(sample)
        shapes["scores"] = (held, sample.scores.shape[1], k)
        if options.moments and sample.n_views >= 3:
            shapes |= {"tensor": (k, k, k), "cross": (3, k, k)}
            moments = Moments(arrays["tensor"], arrays["cross"], float(arrays["partition"]))
        summary = Summary(int(n), sample, moments, squashing, options.sample_size)
    if any(arrays[name].shape != shape for name, shape in shapes.items()):
        raise ValueError("an array has the wrong shape")
    return options, squashing, summary
