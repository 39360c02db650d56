"""Which of several models is best on the same rows."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._check.arrays import as_source
from .._check.gate import check_options, label_numbers, read_scores
from .._check.indexes import common_index
from .._check.scores import Scores
from .._check.votes import check_wide
from .._core.arrays import Array
from .._core.errors import InputError, check_between, check_count, spelling, warn_unless_reliable
from .._core.names import Names, as_labels, as_names, classes_in
from .._core.numerics import generator, softmax
from .._core.series import collected
from .._data.column import numbers_in
from .._data.rows import Rows
from .._data.schema import MAX_VIEWS, VALUES
from .._fit.labels.estimator import LabelWeights
from .._fit.labels.pooled import Models
from .._fit.labels.pooled_values import ValueModels
from .._fit.labels.representative import chance_of_votes, independent_labels, representation
from .._judge import rules
from .._read.columns import class_columns
from .._read.discovery import discover_views
from .._read.tables import by_class_name, column_names, is_table, table_views
from .._report.ranking import Ranking, ranking_of
from .._summarise.summary import SAMPLE_SIZE, Summary
from .._targets.classes.kinds import detect_kind
from .._targets.classes.labels import classes_voted
from .._targets.recognising import are_values
from .sources import Arrays, Source

# A vote's scores, times this, give its class a probability of 1 to every digit.
CERTAIN_VOTE = 100


def compare_models(
    models: Any,
    *,
    labels: tuple[Any, Any] | None = None,
    kind: str = "auto",
    classes: Any = None,
    weights: Any = None,
    groups: Any = None,
    allow_missing: bool = False,
    level: float = 0.95,
) -> Ranking:
    """Each model's accuracy or MAE, their paired differences, and the chance that each is best.

    Parameters
    ----------
    models
        Two or more models' logits, probabilities, votes or values on the same rows: a mapping by
        name, a list, or a table with a column for each, or columns ``<model>_<class>``.
    labels
        ``(rows, y)`` for a random sample of the rows. `plan_labels` chooses better ones. Without
        any, the ranking only shows who agrees with whom, and is ``"unreliable"``.
    kind
        ``"values"`` for regressions, which need labels. By default the labels show that.
    allow_missing
        Accepts a model that gave no answer on a row. That counts as a guess.
    classes, weights, groups, level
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
    is_pair = isinstance(labels, tuple | list) and len(labels) == 2
    y = labels[1] if is_pair and labels else ()
    scores = read_models(
        models, classes, y, kind=kind, weights=weights, groups=groups, allow_missing=allow_missing
    )
    ranking = compare_on(Arrays.of(scores, labels), level)
    warn_unless_reliable(ranking.verdict, ranking.reasons)
    return ranking


def compare_on(source: Source, level: float, sample_size: int = SAMPLE_SIZE) -> Ranking:
    """The source's labels may be planned or random, or it may have none."""
    check_between("level", level, 0, 1)
    check_count("sample_size", sample_size)
    with spelling({"view": "model"}):
        summary, labelled, planned = source.sampled(sample_size, generator(0))
    models = models_of(summary)
    if labelled and planned:
        weights = planned.weights
        findings = rules.about_plan(len(labelled), planned.n_missing)
    else:
        chance = _chance_of_being_random(labelled, models.rows) if labelled else 1
        known = labelled or models.rows.take(np.arange(0))
        weights = LabelWeights.random(known.mass, known.groups)
        findings = rules.about_ranking(len(known), chance)
    return ranking_of(
        models.pooled(labelled, weights), [*findings, *rules.about_groups(weights)], level
    )


def models_of(summary: Summary) -> Models | ValueModels:
    models = ValueModels if summary.schema.kind == VALUES else Models
    return models(summary.population().sample, summary.n_rows)


def _chance_of_being_random(labelled: Rows, sample: Rows) -> float:
    """Returns the p-value of the models' votes on the labelled rows, were those a random sample."""
    if sample.schema.kind == VALUES:
        return representation(sample, labelled).chance
    stands_for = np.ones(len(sample)) if sample.stands_for is None else sample.stands_for
    shares = stands_for / stands_for.sum()
    votes = sample.scores.argmax(2)
    return chance_of_votes(votes, shares, labelled.scores.argmax(2), independent_labels(labelled))


def read_models(
    models: Any,
    classes: Any,
    y: Any = (),
    *,
    kind: str = "auto",
    weights: Any = None,
    groups: Any = None,
    allow_missing: bool = False,
) -> Scores:
    """Reads each model as one view. ``y`` may hold a class for which no model votes."""
    models = collected(models, "models")
    named = dict(enumerate(models)) if isinstance(models, list | tuple) else models
    index = common_index({"models": named, "weights": weights, "groups": groups})
    classes = None if classes is None else as_names(classes, "classes")
    check_options(kind, "log")
    if is_table(models) and kind == VALUES:
        named = {name: models[name] for name in column_names(models)}
    elif is_table(models):
        named, classes = _models_in_table(models, classes)
    if not isinstance(named, Mapping) or not 2 <= len(named) <= MAX_VIEWS:
        raise InputError(f"models must be a mapping, a list or a table of 2 to {MAX_VIEWS} models")
    if kind == "auto" and classes is None and _show_values(named, y):
        kind = VALUES
    if kind != VALUES:
        check_wide(named)
    with spelling({"view": "model"}):
        arrays = dict(named)
        if kind != VALUES:
            arrays, kind, classes = _of_one_kind(arrays, classes, y, allow_missing)
        scores = read_scores(
            arrays,
            kind=kind,
            classes=classes,
            weights=weights,
            groups=groups,
            allow_missing=allow_missing,
            fewest_views=2,
        )
    return replace(scores, index=index)


def _show_values(named: Mapping[Any, Any], y: Any) -> bool:
    """Returns whether the labels show that the first model predicts values."""
    first = as_source(next(iter(named.values())), "the first model", None, True)
    return first.ndim == 1 and are_values(numbers_in(first), label_numbers(y))


def _models_in_table(table: Any, classes: Names | None) -> tuple[Any, Names | None]:
    """A table has either columns ``<model>_<class>``, or one column for each model."""
    names = [name for name in column_names(table) if isinstance(name, str)]
    prefixes = discover_views(names, classes, [])
    if any(len(class_columns(names, prefix)) > 1 for prefix in prefixes):
        return table_views(table, None, classes)
    return {name: table[name] for name in column_names(table)}, classes


def _of_one_kind(
    named: dict[Any, Any], classes: Names | None, y: Any, allow_missing: bool
) -> tuple[dict[Any, Array], str, Names | None]:
    """Returns the models' arrays, their kind and their classes. Models of several kinds all become
    probabilities."""
    titles = [f"model {name!r}" for name in named]
    values, classes, _ = by_class_name(list(named.values()), titles, classes)
    arrays = [as_source(value, title, classes, True) for title, value in zip(titles, values)]
    kinds = [detect_kind(array) for array in arrays]
    are_plain_votes = set(kinds) == {"votes"} and all(array.ndim == 1 for array in arrays)
    if classes is None and are_plain_votes:
        voted = as_labels(classes_voted(dict(zip(titles, arrays))), "models")
        classes = classes_in([voted, as_labels(y, "labels")], "the models")
    if len(set(kinds)) == 1:
        return dict(zip(named, arrays)), "auto", classes

    scored = next(array for kind, array in zip(kinds, arrays) if kind != "votes")
    classes = classes or tuple(range(2 if scored.ndim == 1 else scored.shape[1]))
    read = partial(read_scores, classes=classes, fewest_views=1, allow_missing=allow_missing)
    converted = {name: _probabilities(read({name: array})) for name, array in zip(named, arrays)}
    return converted, "probabilities", classes


def _probabilities(scores: Scores) -> Array:
    logits = scores.checked_rows().scores[:, 0]
    return softmax(logits * CERTAIN_VOTE if scores.schema.kind == "votes" else logits, 1)
