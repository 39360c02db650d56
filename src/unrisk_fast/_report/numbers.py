"""Results as flat mappings of numbers, for trackers such as MLflow and Prometheus."""

import math
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from .._data.estimate import Estimate

# Prometheus allows only these characters in a name, and MLflow allows them too.
UNSAFE = re.compile(r"[^a-z0-9]+")
LONGEST_OUTCOME = 100  # MLflow allows 250 characters in the whole name.


def figure_numbers(name: str, figure: Any, outcomes: Sequence[Hashable]) -> dict[str, float]:
    """``figure`` is an estimate, a mapping with one for each outcome, or None."""
    if isinstance(figure, Estimate):
        ends = {name: figure.value, f"{name}_low": figure.low, f"{name}_high": figure.high}
        return {key: float(value) for key, value in ends.items() if math.isfinite(value)}
    numbers: dict[str, float] = {}
    if isinstance(figure, Mapping):
        for outcome, word in zip(outcomes, _outcome_words(outcomes)):
            numbers |= figure_numbers(f"{name}_{word}", figure[outcome], ())
    return numbers


def _outcome_words(outcomes: Sequence[Hashable]) -> list[str]:
    """Each outcome goes by its position if the names would not give distinct keys. That can also
    happen through a suffix, as with the classes "risk" and "risk low"."""
    words = [_safe(outcome)[:LONGEST_OUTCOME] for outcome in outcomes]
    keys = [word + suffix for word in words for suffix in ("", "_low", "_high")]
    if all(words) and len(set(keys)) == len(keys):
        return words
    return [str(position) for position in range(len(outcomes))]


def indicators(name: str, value: str, choices: Iterable[str]) -> dict[str, float]:
    """Returns 1 for the choice that holds and 0 for the others, so that a rule can test each."""
    return {f"{name}_{_safe(choice)}": float(choice == value) for choice in choices}


def _safe(name: Hashable) -> str:
    return UNSAFE.sub("_", str(name).lower()).strip("_")
