"""What valid logits, probabilities and votes look like."""

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError, option
from .._core.names import is_missing
from .._core.numerics import thinned
from .._core.schema import MAX_SCORE, probability_tolerance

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
    if sample.dtype == object and all(isinstance(x, int | float) for x in sample.flat):
        sample = sample.astype(np.float64)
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
    sample = sample[np.isfinite(sample).all(1)]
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
    if kind == "logits" and all(x.ndim == 1 and x.dtype.kind in "iuf" for x in samples):
        values = np.concatenate(samples)
        if not (values < 0).any() or not (values > 0).any():
            whose = titles[0] + " and the others" * (len(samples) > 1)
            raise InputError(
                f"the scores of {whose} never change sign, like percentages or log-"
                f"probabilities; convert them, or say with {option('kind')} that they are logits"
            )


def _spaced(array: Array) -> Array:
    return array[thinned(len(array), 1000)]
