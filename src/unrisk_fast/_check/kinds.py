"""What valid logits, probabilities and votes look like."""

from numbers import Real

import numpy as np

from .._core.arrays import Array, as_numbers
from .._core.errors import InputError, option
from .._core.names import Names, is_missing
from .._core.numerics import thinned
from .._data.schema import MAX_SCORE
from .._targets.classes.scores import probability_tolerance

STRAY_SHARE = 0.2  # of the rows may be invalid, and the others still show their kind
TELLING_ROWS = 32  # fewer rows may look like another kind by chance


def invalid_rows(matrix: Array, kind: str) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        if (
            kind == "logits"
            and matrix.size
            and -MAX_SCORE <= float(matrix.min()) <= float(matrix.max()) <= MAX_SCORE
        ):
            return np.zeros(len(matrix), bool)
        if kind == "logits":
            return np.asarray(~(np.abs(matrix) <= MAX_SCORE).all(1))
        allowed = (matrix == 0) | (matrix == 1) if kind == "votes" else matrix >= 0
        near_one = np.abs(matrix.sum(1) - 1) <= probability_tolerance(matrix.shape[1])
    return ~(allowed.all(1) & near_one)


def describe_fault(row: Array, kind: str) -> tuple[int | None, str]:
    """The column at fault in an invalid row, if it is one column, and what is wrong."""
    column = int(np.argmin(np.abs(row) <= MAX_SCORE))
    if np.isnan(row[column]):
        return column, "the score is missing (NaN)"
    if abs(row[column]) > MAX_SCORE:
        return column, f"{row[column]:g} is past the limit of {MAX_SCORE:g} in size; clip it"
    remedy = f"if these scores are not {kind}, say their kind"
    if not row.any():
        return None, "it holds only zeros"
    if kind == "votes":
        return None, f"a vote must be one 1 among 0s; {remedy}"
    if row.min() < 0:
        return int(row.argmin()), f"a probability must lie between 0 and 1; {remedy}"
    return None, f"the probabilities sum to {row.sum():.4g}, not 1; {remedy}"


def missing_remedy() -> str:
    return f"; {option('allow_missing', 'True')} accepts a view that is wholly absent from a row"


def is_absent(array: Array) -> bool:
    """From every row, so that it shows neither its kind nor its classes."""
    if array.ndim == 2:
        return bool(array.dtype.kind == "f" and np.isnan(array[:1]).all() and np.isnan(array).all())
    return bool(len(array)) and all(map(is_missing, array))


def detect_kind(array: Array) -> str:
    """From up to 1,000 evenly spaced rows. A few bad rows do not sway it: they get an error."""
    sample = _spaced(array)
    if sample.dtype == object and all(isinstance(x, Real | None) for x in sample.flat):
        sample = as_numbers(sample, "scores")
    if sample.dtype.kind not in "biuf":
        return "votes" if array.ndim == 1 else "logits"
    sample = sample.astype(np.float64)
    if array.ndim == 1:
        sample = sample[np.isfinite(sample)]
        if (sample == np.round(sample)).all():
            return "votes"
        return "probabilities" if np.mean((sample >= 0) & (sample <= 1)) > 0.99 else "logits"
    if np.count_nonzero(sample[:, :1] < 0) > STRAY_SHARE * len(sample):
        return "logits"
    sample = sample[np.isfinite(sample).all(1) & sample.any(1)]
    if len(sample) and not invalid_rows(sample, "votes").any():
        return "votes"
    inside = len(sample) and np.mean(invalid_rows(sample, "probabilities")) <= STRAY_SHARE
    return "probabilities" if inside else "logits"


def shared_kind(arrays: list[Array], titles: list[str]) -> str:
    kinds = [detect_kind(array) for array in arrays]
    # One-hot rows, and a column of whole numbers, are scores too when their fellows are.
    numeric = [array.dtype.kind in "biuf" for array in arrays]
    decided = [(k, title) for k, title, n in zip(kinds, titles, numeric) if k != "votes" or not n]
    for kind, title in decided:
        if kind != decided[0][0]:
            raise InputError(
                f"{decided[0][1]} holds {decided[0][0]} but {title} holds {kind}; "
                f"give every view the same kind of score, or say which with {option('kind')}"
            )
    kind = decided[0][0] if decided else "votes"
    if len(arrays[0]) >= TELLING_ROWS and decided:
        _check_plausible([_spaced(array) for array in arrays], kinds, titles, kind)
    return kind


def _check_plausible(samples: list[Array], kinds: list[str], titles: list[str], kind: str) -> None:
    """Mistakes that would otherwise give a confident number for some other model."""
    for sample, own, title in zip(samples, kinds, titles):
        labels = own == "votes" != kind and len(np.unique(sample)) > 1
        if labels and np.isin(sample, (-1, 0, 1)).all():
            raise InputError(
                f"{title} looks like labels or votes, and the other views like {kind}; "
                f"leave it out, or say with {option('kind')} that it holds scores too"
            )
    if kind == "logits" and all(x.ndim == 2 and x.dtype.kind in "iuf" for x in samples):
        _check_no_shares(samples, titles)
    if kind == "logits" and all(x.ndim == 1 and x.dtype.kind in "iuf" for x in samples):
        values = np.concatenate(samples)
        if not (values < 0).any() or not (values > 0).any():
            whose = titles[0] + " and the others" * (len(samples) > 1)
            raise InputError(
                f"the scores of {whose} never change sign, like percentages or log-"
                f"probabilities; convert them, or say with {option('kind')} that they are logits"
            )


def _check_no_shares(samples: list[Array], titles: list[str]) -> None:
    bounded = []
    for sample, title in zip(samples, titles):
        if sample[:1].min() < 0 or (sample < 0).any():
            continue
        rows = sample[np.isfinite(sample).all(1) & sample.any(1)].astype(float)
        if len(rows) < TELLING_ROWS or not np.ptp(rows, axis=0).any():
            continue
        total = np.median(rows.sum(1))
        # Neither logits with a large offset nor votes times a factor are that.
        are_spread = (
            np.median(np.ptp(rows, axis=1)) > total / rows.shape[1] / 10
            and len(np.unique(rows)) > 2
        )
        if are_spread and np.mean(invalid_rows(rows / total, "probabilities")) <= STRAY_SHARE / 4:
            raise InputError(
                f"each row of {title} sums to {total:.3g}, like percentages or counts; divide them "
                f"by that, or say with {option('kind')} that they are logits"
            )
        bounded += [title] * bool(rows.max() <= 1 and len(np.unique(rows)) > 2)
    if len(bounded) == len(samples):
        raise InputError(
            f"the scores of {bounded[0]} lie between 0 and 1, but do not sum to 1; make them, or "
            f"say with {option('kind')} that they are logits"
        )


def kind_of_model(array: Array) -> str:
    """Of one that is judged beside views."""
    kind, sample = detect_kind(array), _spaced(array)
    if kind == "logits" and len(array) >= TELLING_ROWS and sample.dtype.kind in "iuf":
        sums = sample.sum(1, float) if sample.ndim == 2 else None
        if np.nanmin(sample) >= 0 and (sums is None or np.nanmedian(np.abs(sums - 100)) < 1):
            raise InputError("the model's scores look like percentages; give probabilities")
    return kind


def check_only_scores(array: Array, title: str, classes: Names) -> None:
    """Where only the columns' names made them classes, one may be a prediction, a confidence, or
    anything else that is logged beside the scores."""
    if array.ndim < 2 or array.dtype.kind != "f" or array.shape[1] != len(classes):
        return
    rows = (sample := _spaced(array).astype(float))[np.isfinite(sample).all(1)]
    if len(rows) < TELLING_ROWS or detect_kind(rows) != "logits":
        return
    varies, whole = np.ptp(rows, axis=0) > 0, (rows == np.round(rows)).mean(0)
    top = rows.max(1, keepdims=True)
    second = np.where(rows == top, np.partition(rows, -2)[:, -2:-1], top)
    # Whole numbers; an addition to probabilities; the others' best; a probability among logits.
    signs = [
        (whole == 1) & (np.median(whole) < 0.6),
        (np.abs(rows.sum(1, keepdims=True) - rows - 1) < 0.02).all(0) & (len(classes) > 2),
        (rows == second).all(0) & (len(classes) > 2),
        (rows.min(0) >= 0) & (rows.max(0) <= 1) & (np.median(np.ptp(rows, axis=0)) > 3),
    ]
    if (odd := np.any(signs, axis=0) & varies).any():
        raise InputError(
            f"the column {classes[odd.argmax()]!r} of {title} does not look like a class's score; "
            f"list the classes with {option('classes')}"
        )


def _spaced(array: Array) -> Array:
    return array[thinned(len(array), 1000)]
