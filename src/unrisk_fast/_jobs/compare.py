"""Which of several models is best on the same rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._check.kinds import detect_kind
from .._check.labelled import labelled_among
from .._check.rows import Rows
from .._check.scores import Scores, as_source, read_scores
from .._core.arrays import Array
from .._core.errors import InputError, check_between, spelling, warn_unless_reliable
from .._core.names import as_labels, as_names, classes_in
from .._core.numerics import generator, softmax
from .._core.schema import MAX_VIEWS
from .._fit.labels.design import Weights
from .._fit.labels.pooled import Models, Pooled
from .._judge import rules
from .._read.columns import class_columns, discover_views
from .._read.tables import by_class_name, column_names, is_table, table_views
from .._report.ranking import Ranking, ranking_of
from .._summarise.summary import SAMPLE_SIZE, Summary, summarise


def compare_models(
    models: Any,
    *,
    labels: tuple[Any, Any] | None = None,
    classes: Any = None,
    weights: Any = None,
    allow_missing: bool = False,
    level: float = 0.95,
) -> Ranking:
    """Each model's accuracy, their paired differences, and the chance that each is best.

    Parameters
    ----------
    models
        Two or more models' logits, probabilities or votes on the same rows: a mapping by name, a
        list, or a table with a column for each, or columns ``<model>_<class>``.
    labels
        ``(rows, y)`` for a random sample of the rows. `plan_labels` chooses better ones. Without
        any, the ranking only shows who agrees with whom, and is ``"unreliable"``.
    allow_missing
        Accepts a model that gave no answer on a row. That counts as a guess.

    Examples
    --------
    >>> votes = {"old": [0, 1, 1, 0] * 50, "new": [0, 1, 0, 0] * 50}
    >>> compare_models(votes, labels=(np.arange(40), [0, 1, 0, 0] * 10)).best
    'new'
    """
    check_between("level", level, 0, 1)
    y = labels[1] if isinstance(labels, tuple | list) and len(labels) == 2 else ()
    scores = read_models(models, classes, y, weights=weights, allow_missing=allow_missing)
    summary = summarise(scores, SAMPLE_SIZE, generator(0))
    found = compare(summary, None if labels is None else labelled_among(scores, labels), level)
    warn_unless_reliable(found.verdict, found.reasons)
    return found


def compare(summary: Summary, labelled: Rows | None, level: float) -> Ranking:
    """With random labels, or none."""
    models = Models(summary.population().sample, summary.n_rows)
    known = labelled or no_labels(models.rows)
    fit = Pooled(models, known, Weights.random(known.mass))
    return ranking_of(fit, list(rules.about_ranking(len(known))), level)


def no_labels(rows: Rows) -> Rows:
    return replace(rows.take(np.arange(0)), y=np.arange(0))


def read_models(models: Any, classes: Any, y: Any = (), **more: Any) -> Scores:
    """Each model as one view. ``y`` may hold a class for which no model votes."""
    if is_table(models):
        names = [name for name in column_names(models) if isinstance(name, str)]
        if any(len(class_columns(names, x)) > 1 for x in discover_views(names, None, [])):
            models, classes = table_views(models, None, classes and as_names(classes, "classes"))
        else:
            models = {name: models[name] for name in column_names(models)}
    if not isinstance(models, Mapping | list | tuple) or not 2 <= len(models) <= MAX_VIEWS:
        raise InputError(f"models must be a mapping, a list or a table of 2 to {MAX_VIEWS} models")
    named = dict(models) if isinstance(models, Mapping) else dict(enumerate(models))
    with spelling({"view": "model"}):
        arrays, classes = by_class_name(
            list(named.values()), classes and as_names(classes, "classes")
        )
        arrays = [as_source(x, f"model {name!r}", classes, True) for name, x in zip(named, arrays)]
        kinds = [detect_kind(array) for array in arrays]
        if classes is None and all(
            kind == "votes" and x.ndim == 1 for kind, x in zip(kinds, arrays)
        ):
            classes = classes_in([*arrays, as_labels(y, "labels")], "the models")
        if len(set(kinds)) == 1:
            return read_scores(dict(zip(named, arrays)), classes=classes, fewest_views=2, **more)
        widths = (
            2 if x.ndim == 1 else x.shape[1] for kind, x in zip(kinds, arrays) if kind != "votes"
        )
        options = {
            "classes": classes or range(next(widths)),
            "fewest_views": 1,
            "allow_missing": more["allow_missing"],
        }
        alike = {
            name: _probabilities(read_scores({name: x}, **options))
            for name, x in zip(named, arrays)
        }
        return read_scores(
            alike, kind="probabilities", classes=options["classes"], fewest_views=2, **more
        )


def _probabilities(scores: Scores) -> Array:
    return softmax(
        scores.checked_rows().scores[:, 0] * (100 if scores.schema.kind == "votes" else 1), 1
    )
