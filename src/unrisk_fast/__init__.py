from . import kernels
from ._errors import *
