from . import kernels
from ._errors import *
from ._estimation.estimate import estimate_risk
from ._alignment import align
from ._sketch.sketch import RiskSketch
