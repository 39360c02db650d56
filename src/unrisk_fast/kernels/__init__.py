"""Stateless array kernels. Each has a C++ and a NumPy version behind one signature."""

from ._api import Decomposition, RunnerUp, match, second_best_match, tensor_power, third_moment

__all__ = [
    "Decomposition",
    "RunnerUp",
    "match",
    "second_best_match",
    "tensor_power",
    "third_moment",
]
