"""Which of several models is best on the same rows."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._check.gate import as_source, read_scores
from .._check.indexes import common_index
from .._check.kinds import detect_kind
from .._check.labelled import labelled_among
from .._check.scores import Scores
from .._check.votes import check_wide, classes_voted
from .._core.arrays import Array
from .._core.errors import InputError, check_between, spelling, warn_unless_reliable
from .._core.names import Names, as_labels, as_names, classes_in
from .._core.numerics import generator, softmax
from .._data.rows import Rows
from .._data.schema import MAX_VIEWS
from .._fit.labels.estimator import LabelWeights
from .._fit.labels.pooled import Models, Pooled
from .._fit.labels.representative import chance_of_votes
from .._judge import rules
from .._read.columns import class_columns
from .._read.discovery import discover_views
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
    classes, weights, level
        As for `estimate_risk`.

    Returns
    -------
    Ranking
        It also warns, unless its verdict is ``"reliable"``.

    Examples
    --------
    >>> ur.compare_models({"one": views[0], "all": scores}, labels=(np.arange(99), y[:99])).best
    'all'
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
    fit = Pooled(models, known, LabelWeights.random(known.mass))
    votes, seen = (x.scores.argmax(2) for x in (models.rows, known))
    stands_for = np.ones(len(votes)) if models.rows.stands_for is None else models.rows.stands_for
    chance = chance_of_votes(votes, stands_for / stands_for.sum(), seen) if labelled else 1
    return ranking_of(fit, list(rules.about_ranking(len(known), chance)), level)


def no_labels(rows: Rows) -> Rows:
    return replace(rows.take(np.arange(0)), y=np.arange(0))


def read_models(models: Any, classes: Any, y: Any = (), **more: Any) -> Scores:
    """Each model as one view. ``y`` may hold a class for which no model votes."""
    listed = dict(enumerate(models)) if isinstance(models, list | tuple) else models
    index = common_index({"models": listed, "weights": more["weights"]})
    classes = None if classes is None else as_names(classes, "classes")
    if is_table(models):
        names = [name for name in column_names(models) if isinstance(name, str)]
        if any(len(class_columns(names, x)) > 1 for x in discover_views(names, classes, [])):
            listed, classes = table_views(models, None, classes)
        else:
            listed = {name: models[name] for name in column_names(models)}
    if not isinstance(listed, Mapping) or not 2 <= len(listed) <= MAX_VIEWS:
        raise InputError(f"models must be a mapping, a list or a table of 2 to {MAX_VIEWS} models")
    check_wide(listed)
    with spelling({"view": "model"}):
        return replace(_alike(dict(listed), classes, y, more), index=index)


def _alike(named: dict[Any, Any], classes: Names | None, y: Any, more: dict[str, Any]) -> Scores:
    """Models of several kinds all become probabilities."""
    titles = [f"model {name!r}" for name in named]
    values, classes, _ = by_class_name(list(named.values()), titles, classes)
    arrays = [as_source(x, title, classes, True) for title, x in zip(titles, values)]
    kinds = [detect_kind(array) for array in arrays]
    if classes is None and all(kind == "votes" and x.ndim == 1 for kind, x in zip(kinds, arrays)):
        voted = as_labels(classes_voted(dict(zip(titles, arrays))), "models")
        classes = classes_in([voted, as_labels(y, "labels")], "the models")
    if len(set(kinds)) == 1:
        return read_scores(dict(zip(named, arrays)), classes=classes, fewest_views=2, **more)
    scored = next(x for kind, x in zip(kinds, arrays) if kind != "votes")
    classes = classes or tuple(range(2 if scored.ndim == 1 else scored.shape[1]))
    read = partial(
        read_scores, classes=classes, fewest_views=1, allow_missing=more["allow_missing"]
    )
    alike = {name: _probabilities(read({name: x})) for name, x in zip(named, arrays)}
    return read_scores(alike, kind="probabilities", classes=classes, fewest_views=2, **more)


def _probabilities(scores: Scores) -> Array:
    return softmax(
        scores.checked_rows().scores[:, 0] * (100 if scores.schema.kind == "votes" else 1), 1
    )
