"""Whether several .npy files are views of the same rows, or shards with rows of their own."""

import re
from itertools import combinations
from pathlib import Path

import numpy as np

from .._core.arrays import Array
from .._core.errors import InputError
from .._core.names import brief
from .._core.numerics import thinned

SHARD_NAME = re.compile(r"(?<![a-z])(part|shard|chunk|batch|rank|day)[-_. ]?\d|\d{4}-?\d\d-?\d\d")
COMPARED_ROWS = 4000
FEWEST_ROWS = 500  # With fewer, even fair views may show no agreement.
CHANCE_AGREEMENT = 4  # Unrelated rows agree by so many standard errors once in 16,000 times.


def check_are_views(paths: list[Path]) -> None:
    """Shards that are taken for views give a figure for a model that does not exist."""
    if len({path.stem for path in paths}) < len(paths):
        raise InputError("each .npy file is one view, named by its file, but two share a name")
    numbered = {match[0] for path in paths if (match := SHARD_NAME.search(path.stem.lower()))}
    stems = {re.sub(r"\d+", "0", path.stem) for path in paths}
    if (len(numbered) > 1 and len(stems) == 1) or _are_unrelated(paths):
        raise InputError(
            f"{brief(map(str, paths), 3)} seem to hold different rows, but each .npy file is taken "
            "for one view of the same rows. Save shards as .npz, with an array for each view or "
            "one for --model; save views together in one .npz"
        )


def _are_unrelated(paths: list[Path]) -> bool:
    """Views agree row by row, because they share the class. The reader refuses other faults."""
    try:
        arrays = [np.load(path, mmap_mode="r") for path in paths]
    except ValueError:
        return False
    if any(array.shape != arrays[0].shape or array.dtype.kind not in "biuf" for array in arrays):
        return False
    if not arrays[0].ndim or len(arrays[0]) < FEWEST_ROWS:
        return False
    signs = [_signs(array[thinned(len(array), COMPARED_ROWS)]) for array in arrays]
    for first, second in combinations(signs, 2):
        agreement = np.sum(first * second, axis=1)
        if abs(agreement.sum()) > CHANCE_AGREEMENT * np.sqrt(agreement @ agreement):
            return False
    return True


def _signs(scores: Array) -> Array:
    """Returns whether each score is above its column's median, centred. No outlier sways that."""
    scores = np.nan_to_num(scores.reshape(len(scores), -1).astype(float), posinf=1e9, neginf=-1e9)
    if scores.shape[1] > 1:
        scores -= scores.mean(1, keepdims=True)
    signs = np.sign(scores - np.median(scores, axis=0))
    return np.asarray(signs - signs.mean(0))
