"""Labelled rows whose scores plainly belong to other classes than their columns say."""

import numpy as np

from ..._core.errors import InputError, option
from ..._core.names import Names
from ..._data.rows import Rows
from ...kernels._api import match

# Another order of the columns must lift each class that it moves by this many standard deviations
# of a score. For two equal classes, that takes an area under the ROC curve below 0.36.
LEAST_GAIN = 0.5
CHANCE_GAIN = 6  # It must also lift it by this many standard errors of the class's mean.


def check_no_mix_up(labelled: Rows, classes: Names) -> None:
    """Refuses a model that is far worse than chance, and would be far better in another order.

    Entry (y, j) of ``lifts`` is the mean, within class y, of the standardised score j. Where the
    columns are in order, its best matching is the diagonal.
    """
    scores = labelled.scores[:, -1]
    counts = np.bincount(labelled.labels, minlength=len(classes))
    sums = np.zeros((len(classes), len(classes)))
    np.add.at(sums, labelled.labels, scores - scores.mean(0))
    lifts = sums / np.maximum(counts, 1)[:, None] / (scores.std(0) + np.float64(1e-300))

    best = match(lifts)
    moved = np.flatnonzero((best != np.arange(len(classes))) & (counts > 0))
    gains = lifts[moved, best[moved]] - lifts[moved, moved]
    needed = np.maximum(LEAST_GAIN, CHANCE_GAIN / np.sqrt(counts[moved]))
    # Classes that the model cannot tell apart also move, and must not hide the others.
    is_plain = gains > needed
    if gains.sum() <= needed.sum() and is_plain.sum() < 2:
        return
    worst = moved[np.argmax(gains - needed)]
    raise InputError(
        f"the classes seem mixed up: the scores that were given for {classes[best[worst]]!r} "
        f"are those of {classes[worst]!r}, so its own do no better than chance. A lone column "
        f"must be the second class's, and {option('classes')} must follow the columns' order"
    )
