"""What each broken column costs, in the figure that the user watches.

The cost is how much better the figure would be if the column were right. It is not what a repair
can win back: a dead column that nothing can restore costs the most.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._core.arrays import Array
from .._data.target import Target
from .._fit.reference.one_model import OneModel
from .figures import Figure

# A column matters if it changes this share of the predictions, or costs this share of the figure.
CHANGED_PREDICTIONS = 0.04
COSTLY = 0.005
COSTLY_ERROR = 0.05  # The same harm is a larger share of an error than of a score near 1.


class Harm(NamedTuple):
    cost: float
    changed: float
    """The share of the predictions that it changes."""
    matters: bool


def harms(fit: OneModel, watched: Figure, target: Target) -> dict[int, Harm]:
    """With several broken columns, the whole cost is shared by what each would cost alone."""
    if not fit.repair:
        return {}
    scoring = fit.baseline.scoring
    beliefs, healthy, with_one = fit.repair.counterfactuals(fit.compared)
    rows = fit.compared.without_features()
    if_healthy = scoring.with_outputs(rows, healthy)
    truth = scoring.predictive(if_healthy, beliefs)
    usual = watched.under(truth, target)
    sign = 1 if watched.metric(target).higher_is_better else -1

    def effect(outputs: Array) -> Array:
        broken = scoring.with_outputs(rows, outputs)
        figure = watched.under(replace(truth, rows=broken), target)
        # A figure that has become undefined, as precision does when nothing is flagged, is lost.
        cost = sign * (usual.value - (figure.value if figure else 0)) if usual else 0
        return np.array([max(0, cost), scoring.are_changed(if_healthy, broken).mean()])

    alone = {j: effect(outputs) for j, outputs in with_one.items()}
    whole = effect(scoring.outputs(rows))
    scale = whole / (sum(alone.values()) + 1e-300)
    # Several columns may change the same predictions, so those shares may sum to more than all.
    scale[1] = max(scale[1], 1)
    least = (COSTLY if sign > 0 else COSTLY_ERROR) * abs(usual.value) if usual else np.inf
    effects = {j: (scale * own).tolist() for j, own in alone.items()}
    return {
        j: Harm(cost, min(1, changed), bool(changed > CHANGED_PREDICTIONS or cost > least))
        for j, (cost, changed) in effects.items()
    }
