"""Three views as a log has them, and the figure that every form of it must give."""

import pandas as pd
import pytest
from synthetic import problem

import unrisk_fast as ur

CLASSES = ["zebra", "ant", "mole"]
RAW, Y = problem(3, 900, prior=[0.6, 0.3, 0.1])
VIEWS = [view.round(3) for view in RAW]
FRAMES = [pd.DataFrame(view, columns=CLASSES) for view in VIEWS]
LOGS = pd.concat([x.add_prefix(f"{name}_") for name, x in zip("abc", FRAMES)], axis=1)
RIGHT = pytest.approx(ur.estimate_risk(VIEWS).accuracy.value, abs=1e-3)


def accuracy(*given, **options):
    return ur.estimate_risk(*given, **options).accuracy.value


def refused(message):
    return pytest.raises(ur.InputError, match=message)
