"""A labelled reference, with all that is fitted on it once."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._check.features import feature_order, with_features
from ..._core.arrays import Array
from ..._core.errors import InputError, option
from ..._core.names import Names, brief, is_positional
from ..._core.numerics import generator
from ..._data.estimate import Mean
from ..._data.features import FeatureTable
from ..._data.rows import Rows
from ..._data.schema import Schema
from ..._shift.baseline import Baseline
from ..._summarise.population import Population
from ..._summarise.summary import SAMPLE_SIZE, sample_size_for
from ..._targets.classes.scores import ACCURACY, classes_of, one_hot, true_accuracy
from ..views.dependence import Dependence, within_classes
from ..views.influence import ThreeView
from ..views.unlabelled import Diagnostics, fit_unlabelled
from .class_mix import DriftGauge
from .drift import Drifted
from .ensemble import Ensemble


def kept_rows(schema: Schema, n_rows: int) -> Array | slice:
    """Returns which of a reference's rows it holds."""
    size = sample_size_for(schema, SAMPLE_SIZE)
    if n_rows <= size:
        return slice(None)
    return np.sort(generator(0).choice(n_rows, size, replace=False))


def _check_classes(rows: Rows) -> None:
    """Views are fitted class by class. One model's calibration needs only two of the classes."""
    counts = np.bincount(rows.labels, rows.mass > 0, rows.width)
    missing = [name for name, count in zip(rows.schema.target.names, counts) if count < 2]
    if missing and rows.n_views:
        raise InputError(
            f"the reference needs at least two rows of every class, but lacks {brief(missing)}"
        )
    if rows.width - len(missing) < 2:
        raise InputError("the reference needs at least two rows each of two classes")


class ReferenceFit:
    """Each part is fitted when it is first needed, and is then kept."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows.take(kept_rows(rows.schema, len(rows)))
        if rows.schema.target.has_classes:
            _check_classes(self.rows)
        elif np.count_nonzero(self.rows.mass) < 2:
            raise InputError("the reference needs at least two rows")
        self._conformed = {rows.schema: self}
        self._rounded: dict[bytes, ReferenceFit] = {}

    @cached_property
    def baseline(self) -> Baseline:
        return Baseline(self.rows, self.rows.schema.target.scoring(self.rows))

    @cached_property
    def drifted(self) -> Drifted:
        return Drifted(self.baseline)

    @cached_property
    def gauge(self) -> DriftGauge:
        return DriftGauge(self.rows)

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble(self.rows)

    @cached_property
    def dependence(self) -> Dependence:
        rows = self.rows
        if rows.grouping:
            rows = rows.take(np.flatnonzero(rows.are_independent))
        return within_classes(self.gauge.statistics(rows), one_hot(rows))

    @cached_property
    def accuracy(self) -> Mean:
        value = true_accuracy(self.rows)
        effective_rows = self.rows.effective_rows
        error = np.sqrt(max(0, value * (1 - value)) / effective_rows)
        return Mean(value, error, len(self.rows), effective_rows)

    @cached_property
    def blind_trial(self) -> tuple[Mean, Diagnostics]:
        """The accuracy that three views give here with the labels hidden."""
        unlabelled = fit_unlabelled(self.rows, generator(0))
        fit = ThreeView(
            Population(self.rows),
            unlabelled.predict,
            unlabelled.statistics,
            unlabelled.diagnostics.dependence,
        )
        return fit.mean_of(ACCURACY), unlabelled.diagnostics

    def conformed(self, schema: Schema) -> "ReferenceFit":
        """Returns the same rows with their views and classes in the order of ``schema``.

        Named features stay as they are, because the new rows take the reference's order. They are
        dropped if the schema has none.
        """
        if schema.features and not self.rows.schema.features:
            raise InputError(f"the reference has no features; give it {option('features')} too")
        if schema.features and not is_positional(self.rows.schema.features):
            schema = replace(schema, features=self.rows.schema.features)
        if schema not in self._conformed:
            if schema.features:
                feature_order(schema.features, self.rows.schema.features, "the reference")
            self._conformed[schema] = ReferenceFit(_conformed(self.rows, schema))
        return self._conformed[schema]

    def rounded_like(self, features: FeatureTable) -> "ReferenceFit":
        """Returns the reference at the precision of those features, if that changes any cell."""
        key = features.rounded.tobytes()
        if key not in self._rounded:
            table = self.rows.features.rounded_in(features.rounded)
            is_same = table.cells is self.rows.features.cells
            self._rounded[key] = (
                self if is_same else ReferenceFit(replace(self.rows, features=table))
            )
        return self._rounded[key]


def _conformed(rows: Rows, schema: Schema) -> Rows:
    rows = with_features(rows, schema.features, "the rows")
    own = rows.schema
    views = _order(own.views, schema.views)
    by_place = is_positional(own.views) or is_positional(schema.views)
    if views is None and by_place and len(own.views) == len(schema.views):
        views = list(range(len(own.views)))
    classes = _order(own.target.names, schema.target.names)
    if views:
        own = replace(own, views=schema.views)
    if classes:
        own = replace(own, target=replace(classes_of(own), names=schema.target.names))
    own.check_same(schema, "the reference and the rows")
    if not classes:
        return replace(rows, schema=schema)

    assert views is not None
    sources = views + list(range(len(views), len(own.sources)))
    constants = rows.constants[:, [*sources, -1]] if rows.constants.size else rows.constants
    scores = rows.scores[:, sources][:, :, classes]
    y = np.argsort(classes)[rows.labels]
    return replace(rows, schema=schema, scores=scores, constants=constants, y=y)


def _order(have: Names, want: Names) -> list[int] | None:
    return [have.index(name) for name in want] if set(have) == set(want) else None
