"""How a plan's labels are shared among the rows, whatever the target."""

import numpy as np

from .._core.arrays import Array

# This share goes to all rows alike, so that no label stands for more than five times its share.
UNIFORM = 0.2


def mixed(mass: Array, spreads: Array, *floors: tuple[float, Array]) -> Array:
    """Returns priorities in which each floor has its share of the labels, and the spreads have
    what is left."""
    rest = 1 - UNIFORM - sum(share for share, _ in floors)
    parts = [(rest, spreads), (UNIFORM, np.ones(len(mass))), *floors]
    return mass * np.sum([share * part / (mass @ part + 1e-300) for share, part in parts], axis=0)
