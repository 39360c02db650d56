"""Columns that have changed places."""

import numpy as np

from .._core.arrays import Array
from ..kernels._api import match
from .bins import without
from .normal import Normal
from .profile import Profile

# Each suspect brings in so many other columns, whose usual values are most like its present ones.
SHORTLIST = 3
MOST_SUSPECTS = 200
# A column without a signature stays in its place unless another fits there this much better.
STAYING = 0.5


def swaps(profile: Profile, normal: Normal, suspects: list[int], among: Array) -> dict[int, int]:
    """Returns, for each column that may be swapped, the one that now holds its values.

    This is the best matching of the places to the columns, by their quantiles and by their
    correlations with the other columns. The caller tests whether it repairs them.
    """
    if not suspects or len(suspects) > MOST_SUSPECTS:
        return {}
    of_values = _distances(profile, normal)
    of_values[~among] = np.inf
    nearest = np.argsort(of_values[:, suspects], axis=0)[:SHORTLIST]
    places = np.union1d(suspects, nearest[among[nearest]])

    degree = profile.terms.shape[1]
    anchors = np.repeat(without(among, suspects), degree)
    usual = normal.correlations[0][places * degree][:, anchors]
    now = np.nan_to_num(profile.correlations[places * degree][:, anchors])
    # A term's correlation with its own column says nothing of where the column belongs.
    owners = np.flatnonzero(anchors) // degree
    is_other = owners != places[:, None]
    squares = (usual**2 * is_other) @ is_other.T + is_other @ (now**2 * is_other).T
    of_relations = np.sqrt((squares - 2 * (usual * is_other) @ (now * is_other).T).clip(0))

    costs = of_values[np.ix_(places, places)] + of_relations
    costs[np.diag_indices(len(places))] *= np.where(np.isin(places, suspects), 1, STAYING)
    return {
        int(places[i]): int(places[other]) for i, other in enumerate(match(-costs)) if i != other
    }


def _distances(profile: Profile, normal: Normal) -> Array:
    """Returns (places, columns): how far the columns' quantiles are from each place's latest."""
    last = normal.last
    usual = np.array([last.low, last.centre, last.high])[:, :, None]
    now = np.array([profile.low, profile.centre, profile.high])[:, None]
    widths = np.minimum(usual[2] - usual[0], now[2] - now[0])
    widths = np.maximum(widths, 0.1 * (normal.most.high - normal.least.low)[:, None]) + 1e-30
    # Columns of texts have no quantiles. Two such are near, and one is far from any numbers.
    differences = np.log1p(np.abs(now - usual).mean(0) / widths)
    is_mixed = np.isnan(usual[0]) != np.isnan(now[0])
    return np.where(is_mixed, 10, np.nan_to_num(differences))
