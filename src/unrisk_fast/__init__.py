"""A classifier's loss and accuracy on shifted data, without labels.

``plots``, ``sklearn``, ``torch`` and ``dask`` need their extras, and are imported by name. The
examples in the docstrings share these names: three views of three classes; and the same as one
model's inputs and scores, with a reference.

>>> import numpy as np
>>> import unrisk_fast as ur
>>> rng = np.random.default_rng(0)
>>> y = rng.integers(3, size=3000)
>>> views = [2 * np.eye(3)[y] + rng.normal(size=(3000, 3)) for _ in range(3)]
>>> x, scores = np.hstack(views), sum(views)
>>> reference = ur.Reference(y=y[:1500], model=scores[:1500], features=x[:1500])
"""

import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import baselines, kernels
    from ._core.errors import BackendWarning, InputError, ReliabilityWarning
    from ._data.estimate import Estimate
    from ._fit.alignment import Alignment, align, labels_needed
    from ._fit.base import Sensitivity
    from ._jobs.backtest import backtest
    from ._jobs.compare import compare_models
    from ._jobs.estimate import estimate_risk
    from ._jobs.monitor import monitor
    from ._jobs.plan import Plan, plan_labels
    from ._jobs.reference import Reference
    from ._jobs.sketch import RiskSketch
    from ._jobs.sliding import SlidingSketch
    from ._jobs.voters import VoterRatings, rate_voters
    from ._judge.findings import Finding
    from ._learn.adapt import Adaptation, adapt
    from ._learn.certify import Certificate, certify, log_index_bounds
    from ._learn.descent import Descent, descend
    from ._learn.gradient import Gradient, risk_gradient
    from ._learn.split import split_linear
    from ._monitor.backtest import Backtest, Trial
    from ._report.alerts import Alert
    from ._report.class_figures import Conditioning, ViewReport
    from ._report.incidents import Incident
    from ._report.metrics import Metrics
    from ._report.ranking import Ranking
    from ._report.report import Report
    from ._report.shift import Shift
    from ._report.timeline import Timeline, Window
    from .kernels._backend import backend

__version__ = "0.2.0"

# Names load on first use, so that importing the package, or asking for --help, costs nothing.
_SUBMODULES = ("baselines", "kernels")
_HOMES = {
    "._core.errors": "BackendWarning InputError ReliabilityWarning",
    "._fit.alignment": "Alignment align labels_needed",
    "._data.estimate": "Estimate",
    "._fit.base": "Sensitivity",
    "._judge.findings": "Finding",
    "._report.metrics": "Metrics",
    "._report.class_figures": "Conditioning ViewReport",
    "._report.report": "Report",
    "._report.shift": "Shift",
    "._jobs.backtest": "backtest",
    "._monitor.backtest": "Backtest Trial",
    "._report.ranking": "Ranking",
    "._jobs.compare": "compare_models",
    "._jobs.plan": "Plan plan_labels",
    "._jobs.estimate": "estimate_risk",
    "._jobs.monitor": "monitor",
    "._report.alerts": "Alert",
    "._report.incidents": "Incident",
    "._report.timeline": "Timeline Window",
    "._jobs.reference": "Reference",
    "._jobs.sketch": "RiskSketch",
    "._jobs.sliding": "SlidingSketch",
    "._jobs.voters": "VoterRatings rate_voters",
    "._learn.adapt": "Adaptation adapt",
    "._learn.certify": "Certificate certify log_index_bounds",
    "._learn.descent": "Descent descend",
    "._learn.gradient": "Gradient risk_gradient",
    "._learn.split": "split_linear",
    ".kernels._backend": "backend",
}
_HOME_OF = {name: __name__ + home for home, names in _HOMES.items() for name in names.split()}


def _publish_classes() -> None:
    """Makes the public classes that have been imported claim this module as theirs, so that a
    pickle of one does not depend on how the private modules are arranged."""
    for name, home in _HOME_OF.items():
        public = getattr(sys.modules.get(home), name, None)
        if isinstance(public, type):
            public.__module__ = __name__


# A type checker sees only the imports above, and so catches a misspelt name.
if not TYPE_CHECKING:
    __all__ = sorted([*_HOME_OF, *_SUBMODULES])

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return importlib.import_module(f".{name}", __name__)
        if name not in _HOME_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(_HOME_OF[name]), name)
        _publish_classes()
        return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOME_OF, *_SUBMODULES})
