"""A classifier's loss and accuracy on shifted data, without labels.

``plots``, ``sklearn``, ``torch`` and ``dask`` need their extras, and are imported by name.
"""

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
