"""A sketch's options, and its stored form. docs/formats.md fixes every key here."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._check.gate import check_options
from .._core.arrays import Array
from .._core.errors import InputError, check_count, option
from .._core.names import Names
from .._data.rows import Rows
from .._data.schema import VALUES, as_tuples
from .._data.storage import Parts
from .._targets.classes.scores import classes_of
from .._targets.classes.target import MAX_CLASSES
from .._targets.known import schema_from_stored
from .moments import MAX_TENSOR_CLASSES, Moments, Squashing, can_have_moments
from .summary import Summary

STORED_OPTIONS = ("n_classes", "kind", "classes", "loss", "sample_size", "moments")


@dataclass(frozen=True)
class SketchOptions:
    """The arguments of `RiskSketch`, apart from the pilot."""

    n_classes: int
    """It is 1 for values."""
    kind: str
    classes: Names | None
    loss: str
    sample_size: int
    moments: bool
    allow_missing: bool = False

    def __post_init__(self) -> None:
        if self.kind != VALUES:
            if self.n_classes in (None, 1):
                raise InputError(
                    "n_classes must be a whole number of at least 2; or if the model predicts "
                    f"amounts, say {option('kind', repr(VALUES))}"
                )
            check_count("n_classes", self.n_classes, 2)
        elif self.n_classes != 1 or self.classes is not None:
            raise InputError("values have no classes, so leave out n_classes and classes")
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
        """Returns the options of a sketch that would hold this summary."""
        schema = summary.schema
        if schema.kind == VALUES:
            return cls(1, VALUES, None, "log", summary.sample_size, True, allow_missing)
        width = schema.target.width
        if len(schema.views) >= 3:
            moments = summary.moments is not None
        else:
            # One model has no moments. Its sketches from Python have the option set all the same,
            # and must merge with this one.
            moments = width <= MAX_TENSOR_CLASSES
        loss = classes_of(schema).loss
        return cls(width, "auto", None, loss, summary.sample_size, moments, allow_missing)


def to_parts(options: SketchOptions, squashing: Squashing | None, summary: Summary | None) -> Parts:
    """``squashing`` is None for the standard one, and ``summary`` is None before the first rows."""
    meta: dict[str, Any] = {"options": {key: getattr(options, key) for key in STORED_OPTIONS}}
    arrays = {}
    if options.allow_missing:
        meta["allow_missing"] = True
    if squashing:
        arrays["centre"] = squashing.centre
        arrays["scale"] = squashing.scale
    if summary:
        meta["schema"] = summary.schema.to_stored()
        meta["n_rows"] = summary.n_rows
        arrays |= summary.sample.to_stored()
    if summary and summary.moments:
        arrays["tensor"] = summary.moments.tensor
        arrays["cross"] = summary.moments.cross
        arrays["partition"] = np.asarray(summary.moments.partition)
    return meta, arrays


def from_parts(
    meta: dict[str, Any], arrays: dict[str, Array]
) -> tuple[SketchOptions, Squashing | None, Summary | None]:
    """Returns the arguments of `to_parts`. A `ValueError` means that the parts are damaged."""
    stored_options = {key: as_tuples(meta["options"][key]) for key in STORED_OPTIONS}
    options = SketchOptions(**stored_options, allow_missing=bool(meta.get("allow_missing")))
    width = options.n_classes

    def shaped(name: str, *shape: int) -> Array:
        if arrays[name].shape != shape:
            raise ValueError(f"the array {name!r} has the wrong shape")
        return arrays[name]

    squashing = None
    if "centre" in arrays:
        squashing = Squashing(shaped("centre", 3, width), shaped("scale", 3))
    if "schema" not in meta:
        return options, squashing, None

    schema = schema_from_stored(meta["schema"])
    sample = Rows.from_stored(schema, arrays)
    n_rows = int(meta["n_rows"])
    # A sample that was drawn by priority has only about the size that was asked for.
    n_held = min(n_rows, options.sample_size) if sample.stands_for is None else len(sample)
    shaped("scores", n_held, len(schema.sources), width)
    moments = None
    if options.moments and can_have_moments(schema):
        tensor = shaped("tensor", width, width, width)
        moments = Moments(tensor, shaped("cross", 3, width, width), float(shaped("partition")))
    return options, squashing, Summary(n_rows, sample, moments, squashing, options.sample_size)
