"""A classifier's loss and accuracy on shifted data, without labels.

``plots``, ``sklearn``, ``torch`` and ``dask`` need their extras, and are imported by name.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import baselines, kernels
    from ._alignment import Alignment, align, labels_needed
    from ._errors import BackendWarning, InputError, ReliabilityWarning
    from ._estimation.estimate import estimate_risk
    from ._estimation.metrics import Estimate
    from ._estimation.reference import Reference
    from ._estimation.report import Report
    from ._estimation.voters import rate_voters
    from ._learning.adapt import adapt
    from ._learning.certify import certify, log_index_bounds
    from ._learning.descent import descend
    from ._learning.gradient import risk_gradient
    from ._learning.split import split_linear
    from ._monitoring.backtest import backtest
    from ._monitoring.timeline import monitor
    from ._sketch.sketch import RiskSketch
    from ._sketch.sliding import SlidingSketch
    from .kernels._backend import backend

__version__ = "0.1.0"
__all__ = [
    "Alignment",
    "BackendWarning",
    "Estimate",
    "InputError",
    "Reference",
    "ReliabilityWarning",
    "Report",
    "RiskSketch",
    "SlidingSketch",
    "adapt",
    "align",
    "backend",
    "backtest",
    "baselines",
    "certify",
    "descend",
    "estimate_risk",
    "kernels",
    "labels_needed",
    "log_index_bounds",
    "monitor",
    "rate_voters",
    "risk_gradient",
    "split_linear",
]

# Names load on first use, so that importing the package, or asking for --help, costs nothing.
_HOMES = {
    "._alignment": "Alignment align labels_needed",
    "._errors": "BackendWarning InputError ReliabilityWarning",
    "._estimation.estimate": "estimate_risk",
    "._estimation.metrics": "Estimate",
    "._estimation.reference": "Reference",
    "._estimation.report": "Report",
    "._estimation.voters": "rate_voters",
    "._learning.adapt": "adapt",
    "._learning.certify": "certify log_index_bounds",
    "._learning.descent": "descend",
    "._learning.gradient": "risk_gradient",
    "._learning.split": "split_linear",
    "._monitoring.backtest": "backtest",
    "._monitoring.timeline": "monitor",
    "._sketch.sketch": "RiskSketch",
    "._sketch.sliding": "SlidingSketch",
    ".kernels._backend": "backend",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = next((home for home, names in _HOMES.items() if name in names.split()), None)
        module = importlib.import_module(home or f".{name}", __name__)
        globals()[name] = getattr(module, name) if home else module
        return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
