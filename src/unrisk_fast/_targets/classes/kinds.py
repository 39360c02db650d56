"""What valid logits, probabilities and votes look like, and how they are told apart."""

import numpy as np

from ..._core.arrays import Array
from ..._core.errors import NOT_SUPPORTED, InputError, option
from ..._core.names import Names, is_missing
from ..._data.column import Column, Problem, is_number, numbers_in, spaced
from ..._data.schema import MAX_SCORE, VALUES
from .scores import probability_tolerance

STRAY_SHARE = 0.2  # This share of the rows may be invalid, and the others still show their kind.
TELLING_ROWS = 32  # Fewer rows may look like another kind by chance.


def invalid_rows(matrix: Array, kind: str) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        if kind == "logits":
            # Two quick passes clear the usual matrix, in which nothing is wrong.
            if (
                matrix.size
                and -MAX_SCORE <= float(matrix.min()) <= float(matrix.max()) <= MAX_SCORE
            ):
                return np.zeros(len(matrix), bool)
            return np.asarray(~(np.abs(matrix) <= MAX_SCORE).all(1))
        is_allowed = (matrix == 0) | (matrix == 1) if kind == "votes" else matrix >= 0
        sums_to_one = np.abs(matrix.sum(1) - 1) <= probability_tolerance(matrix.shape[1])
    return ~(is_allowed.all(1) & sums_to_one)


def why_invalid(row: Array, kind: str) -> Problem:
    """For one of the `invalid_rows` that has no NaN."""
    is_huge = np.abs(row) > MAX_SCORE
    if is_huge.any():
        part = int(is_huge.argmax())
        return Problem(f"{row[part]:g} is past the limit of {MAX_SCORE:g} in size; clip it", part)
    if not row.any():
        return Problem("it holds only zeros", is_gap=True)
    remedy = f"if these scores are not {kind}, say their kind"
    if kind == "votes":
        return Problem(f"a one-hot vote must have exactly one 1, and otherwise 0s; {remedy}")
    if row.min() < 0:
        return Problem(f"a probability must lie between 0 and 1; {remedy}", int(row.argmin()))
    return Problem(f"the probabilities sum to {row.sum():.4g}, not 1; {remedy}")


def detect_kind(array: Array) -> str:
    """Judges by evenly spaced rows. A few bad rows do not sway it, and get an error later."""
    sample = spaced(array)
    if sample.dtype == object and (sample.ndim == 2 or _are_scores(sample)):
        sample = numbers_in(sample)
    if sample.dtype.kind not in "biuf":
        return "votes" if array.ndim == 1 else "logits"
    sample = sample.astype(np.float64)
    return _kind_of_numbers(sample) if array.ndim == 1 else _kind_of_matrix(sample)


def _are_scores(cells: Array) -> bool:
    """Returns whether objects are all numbers, or else mostly fractions, which no votes are."""
    if all(is_number(cell) or is_missing(cell) for cell in cells):
        return True
    numbers = numbers_in(cells)
    numbers = numbers[np.isfinite(numbers)]
    return bool(np.count_nonzero(numbers % 1) > len(cells) / 2)


def _kind_of_numbers(sample: Array) -> str:
    sample = sample[np.isfinite(sample)]
    if (sample == np.round(sample)).all():
        return "votes"
    return "probabilities" if np.mean((sample >= 0) & (sample <= 1)) > 0.99 else "logits"


def _kind_of_matrix(sample: Array) -> str:
    if np.count_nonzero(sample[:, :1] < 0) > STRAY_SHARE * len(sample):
        return "logits"
    rows = _telling_rows(sample)
    if not len(rows):
        return "logits"
    if not invalid_rows(rows, "votes").any():
        return "votes"
    are_shares = np.mean(invalid_rows(rows, "probabilities")) <= STRAY_SHARE
    return "probabilities" if are_shares else "logits"


def _telling_rows(sample: Array) -> Array:
    return sample[np.isfinite(sample).all(1) & sample.any(1)]


def shared_kind(columns: list[Column]) -> str:
    """Returns the one kind that all these columns hold."""
    kinds = [detect_kind(column.sample) for column in columns]
    # One-hot rows, and a column of whole numbers, are scores too when their fellows are.
    certain = [
        (kind, column.title)
        for kind, column in zip(kinds, columns)
        if kind != "votes" or column.sample.dtype.kind not in "biuf"
    ]
    if not certain:
        return "votes"
    shared, first_title = certain[0]
    for kind, title in certain:
        if kind != shared:
            raise InputError(
                f"{first_title} holds {shared} but {title} holds {kind}; "
                f"give every view the same kind of score, or say which with {option('kind')}"
            )
    if shared != "votes" and max(len(column.sample) for column in columns) >= TELLING_ROWS:
        for kind, column in zip(kinds, columns):
            if kind == "votes":
                _check_not_labels(column, shared)
        if shared == "logits":
            _check_like_logits(columns)
    return shared


def _check_not_labels(column: Column, shared: str) -> None:
    if len(np.unique(column.sample)) > 1 and np.isin(column.sample, (-1, 0, 1)).all():
        raise InputError(
            f"{column.title} looks like labels or votes, and the other views like {shared}; "
            f"leave it out, or say with {option('kind')} that it holds scores too"
        )


def _check_like_logits(columns: list[Column]) -> None:
    """Any numbers are valid logits, so these mistakes would give a confident number for some other
    model."""
    samples = [column.sample for column in columns]
    if any(sample.dtype.kind not in "iuf" for sample in samples):
        return
    if all(sample.ndim == 2 for sample in samples):
        _check_no_shares(columns)
    elif all(sample.ndim == 1 for sample in samples):
        values = np.concatenate(samples)
        if not ((values < 0).any() and (values > 0).any()):
            others = " and the others" if len(columns) > 1 else ""
            raise InputError(
                f"the scores of {columns[0].title}{others} never change sign, like percentages or "
                f"log-probabilities. If they are predicted amounts, say "
                f"{option('kind', repr(VALUES))}. If they score two classes, convert them, or say "
                f"with {option('kind')} that they are logits"
            )


def _check_no_shares(columns: list[Column]) -> None:
    n_bounded = 0
    for column in columns:
        if (column.sample < 0).any():
            continue
        rows = _telling_rows(column.sample).astype(float)
        # Votes times a factor have only two values, and are fair logits.
        if len(rows) < TELLING_ROWS or not np.ptp(rows, axis=0).any() or len(np.unique(rows)) <= 2:
            continue
        total = np.median(rows.sum(1))
        # Logits with a large offset also have nearly equal sums, but little spread beside them.
        are_spread = np.median(np.ptp(rows, axis=1)) > total / rows.shape[1] / 10
        if are_spread and np.mean(invalid_rows(rows / total, "probabilities")) <= STRAY_SHARE / 4:
            raise InputError(
                f"each row of {column.title} sums to {total:.3g}, like percentages or counts; "
                f"divide them by that, or say with {option('kind')} that they are logits"
            )
        if rows.max() <= 1:
            n_bounded += 1
    if n_bounded == len(columns):
        raise InputError(
            f"the scores of {columns[0].title} lie between 0 and 1, but do not sum to 1. If each "
            f"row has exactly one class, make them, or say with {option('kind')} that they are "
            f"logits. {NOT_SUPPORTED}"
        )


def kind_of_model(model: Column) -> str:
    """For a model that is judged beside views, whose kind it need not share."""
    sample = model.sample
    kind = detect_kind(sample)
    if kind == "logits" and len(sample) >= TELLING_ROWS and sample.dtype.kind in "iuf":
        may_be_percentages = sample.ndim == 1 or np.median(np.abs(sample.sum(1, float) - 100)) < 1
        if may_be_percentages and sample.min() >= 0:
            raise InputError("the model's scores look like percentages; give probabilities")
    return kind


def check_still_logits(predictions: Array, title: str) -> None:
    """Probabilities are valid logits too, so only their look can show that the kind changed."""
    first_rows = predictions[: 8 * TELLING_ROWS]
    if len(first_rows) >= TELLING_ROWS and detect_kind(first_rows) == "probabilities":
        raise InputError(f"{title} holds probabilities, but the other rows hold logits")


def check_only_scores(column: Column, classes: Names) -> None:
    """Where only a header made them classes, one may be a prediction, a confidence, or anything
    else that is logged beside the scores."""
    sample = column.sample
    if sample.ndim < 2 or sample.dtype.kind != "f" or sample.shape[1] != len(classes):
        return
    rows = sample[np.isfinite(sample).all(1)].astype(float)
    if len(rows) < TELLING_ROWS or detect_kind(rows) != "logits":
        return
    is_odd = _are_unlike_scores(rows)
    if is_odd.any():
        names = column.names if len(column.names) == len(classes) else classes
        raise InputError(
            f"the column {names[is_odd.argmax()]!r} of {column.title} does not look like a class's "
            f"score; list the classes with {option('classes')}"
        )


def _are_unlike_scores(rows: Array) -> Array:
    """Returns, for each column, whether it varies in a way that a score among the rest does not."""
    ranges = np.ptp(rows, axis=0)
    share_whole = (rows == np.round(rows)).mean(0)
    is_whole_among_fractions = (share_whole == 1) & (np.median(share_whole) < 0.6)
    is_share_among_logits = (rows.min(0) >= 0) & (rows.max(0) <= 1) & (np.median(ranges) > 3)
    is_odd = is_whole_among_fractions | is_share_among_logits
    if rows.shape[1] > 2:
        sum_of_others = rows.sum(1, keepdims=True) - rows
        is_beside_probabilities = (np.abs(sum_of_others - 1) < 0.02).all(0)
        top = rows.max(1, keepdims=True)
        best_of_others = np.where(rows == top, np.partition(rows, -2)[:, -2:-1], top)
        is_their_maximum = (rows == best_of_others).all(0)
        is_odd |= is_beside_probabilities | is_their_maximum
    return is_odd & (ranges > 0)
