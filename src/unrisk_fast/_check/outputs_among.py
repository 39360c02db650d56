"""Which of a reference's columns cannot be inputs, because they are constant, or because they
follow from the model's own predictions or from the labels. Only their values decide that."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array
from .._core.names import spelling_of
from .._core.numerics import generator, thinned
from .._data.cut import are_clusters
from .._data.features import are_gaps, are_numbers
from .._data.rows import Rows
from .._read.columns import prefixes

OUTPUT = "an output of the model"
LIST_ITEM = re.compile(r"(?P<column>.*)\[(?P<place>\d+)\]")
TESTED_ROWS = 5000
N_PAIRS = 20_000
# Rounding puts this share of the pairs in the wrong order at most. A normal input would need a
# correlation of 0.99998 with the predictions to have so few.
DISCORDANT = 0.002
DISCORDANT_BANDS = 0.0002  # Between bands, rounding disturbs only the pairs at their edges.
LEAST_PAIRS = 50  # Fewer pairs that differ may all be in order by chance.
LEAST_ROWS = 10  # So may fewer rows that differ from the rest all have one outcome.
# A column of so few values is a set of bands, and predictions of so few are coarse.
FEW_VALUES = 20
SAME_CHOICE = 0.99  # Ties and rounding change the top class in fewer than the other rows.


class _Signal(NamedTuple):
    """Something that each row's prediction or label determines."""

    reason: str
    values: Array
    order: Array
    """The sign of its difference within each pair of rows."""
    n_distinct: int


def why_no_inputs(labelled: Rows) -> dict[Hashable, str]:
    """Returns the reason for each feature that is no input. Those from one column of lists are
    left out only all together."""
    names = labelled.schema.features
    is_constant = (labelled.features.cells == labelled.features.cells[:1]).all(0)
    rows = labelled.take(thinned(len(labelled), TESTED_ROWS))
    pairs = generator(0).integers(len(rows), size=(2, N_PAIRS))
    target = rows.schema.target
    signals = [_signal(OUTPUT, values, pairs) for values in target.of_predictions(rows)]
    signals += [_signal("known from the label", x, pairs) for x in target.of_labels(rows)]

    reasons: dict[Hashable, str] = dict.fromkeys(_scores_by_outcome(rows), OUTPUT)
    for name, cells, constant in zip(names, rows.features.cells.T, is_constant):
        if reason := "constant" if constant else _followed(cells, signals, pairs):
            reasons[name] = reason
    kept = {column_of(name) for name in names if name not in reasons}
    return {name: reasons[name] for name in names if column_of(name) not in kept}


def column_of(feature: Hashable) -> str:
    """Returns the column that a feature came from. A column of lists gives several."""
    match = LIST_ITEM.fullmatch(str(feature))
    return match["column"] if match else str(feature)


def _signal(reason: str, values: Array, pairs: Array) -> _Signal:
    return _Signal(reason, values, _order(values, pairs), len(np.unique(values)))


def _order(values: Array, pairs: Array) -> Array:
    """A pair with a gap counts as tied."""
    first, second = values[pairs]
    return np.asarray((first > second).astype(np.float32) - (first < second))


def _followed(cells: Array, signals: list[_Signal], pairs: Array) -> str | None:
    """Returns the reason of the first signal that determines the column, if one does."""
    is_filled = ~are_gaps(cells)
    distinct, codes, counts = np.unique(cells[is_filled], return_inverse=True, return_counts=True)
    if len(distinct) < 2:
        return None
    are_bands = len(distinct) <= FEW_VALUES
    order = _order(np.where(are_numbers(cells), cells, np.nan), pairs)
    for signal in signals:
        values = signal.values[is_filled]
        if values.dtype.kind != "f":
            if _is_function_of(codes, values):
                return signal.reason
            continue
        # A column that is finer than coarse predictions may be what they were made from.
        if signal.n_distinct < min(FEW_VALUES, len(distinct)):
            continue
        if are_bands:  # Texts have no order of their own, so each band takes its rows' mean.
            means = np.full(len(cells), np.nan)
            means[is_filled] = (np.bincount(codes, values) / counts)[codes]
            is_cut = _are_in_order(_order(means, pairs), signal, DISCORDANT_BANDS)
            if is_cut and not are_clusters(values, codes):
                return signal.reason
        elif _are_in_order(order, signal, DISCORDANT):
            return signal.reason
    return None


def _is_function_of(codes: Array, outcomes: Array) -> bool:
    """Whether knowing the outcome removes nearly all the errors of guessing the commonest code.
    That share is Goodman and Kruskal's lambda (1954)."""
    n_codes = codes.max() + 1
    pairs, counts = np.unique(outcomes.astype(np.intp) * n_codes + codes, return_counts=True)
    commonest = np.zeros(pairs[-1] // n_codes + 1, np.intp)
    np.maximum.at(commonest, pairs // n_codes, counts)
    n_errors = len(codes) - np.bincount(codes).max()
    n_left = len(codes) - commonest.sum()
    return bool(n_errors >= LEAST_ROWS and n_left <= (1 - SAME_CHOICE) * n_errors)


def _are_in_order(order: Array, signal: _Signal, discordant: float) -> bool:
    """Whether Goodman and Kruskal's gamma (1954) is nearly 1 or -1. It leaves out tied pairs, so
    rounding either side does not lower it:

        gamma = (concordant - discordant) / (concordant + discordant)
    """
    products = order * signal.order
    n_untied = np.count_nonzero(products)
    return bool(n_untied >= LEAST_PAIRS and abs(products.sum()) >= (1 - 2 * discordant) * n_untied)


def _scores_by_outcome(rows: Rows) -> Iterator[Hashable]:
    """Yields each set of columns, one for each outcome, whose largest is the predicted one. Raw
    logits are found only so, because each has a part that the probabilities do not show."""
    outcomes = rows.schema.target.names
    places = {name: j for j, name in enumerate(rows.schema.features)}
    for by_ending in _sets_of_columns(list(places)):
        by_spelling = {spelling_of(ending): name for ending, name in by_ending.items()}
        for endings in list(map(spelling_of, outcomes)), list(range(len(outcomes))):
            if len(endings) < 2 or by_spelling.keys() != set(endings):
                continue
            columns = [by_spelling[ending] for ending in endings]
            top = rows.features.cells[:, [places[name] for name in columns]].argmax(1)
            if np.ptp(top) and np.mean(top == rows.scores[:, -1].argmax(1)) >= SAME_CHOICE:
                yield from columns


def _sets_of_columns(names: list[Hashable]) -> list[Mapping[str, str]]:
    """Returns the columns that share a prefix or a list, by what follows it."""
    texts = tuple(map(str, names))
    lists: dict[str, dict[str, str]] = defaultdict(dict)
    for match in filter(None, map(LIST_ITEM.fullmatch, texts)):
        lists[match["column"]][match["place"]] = match[0]
    return [*lists.values(), *(by_ending for _, by_ending in prefixes(texts).values())]
