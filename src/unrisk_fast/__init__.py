from . import kernels
from ._errors import *
from ._estimation.estimate import estimate_risk
from ._alignment import align
from ._sketch.sketch import RiskSketch
from ._learning.adapt import adapt
from ._learning.gradient import risk_gradient
from ._learning.certify import certify
