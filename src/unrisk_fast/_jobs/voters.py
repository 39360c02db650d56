"""Each of several models' or annotators' accuracy, from their votes alone."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.arrays import Array, as_numbers
from .._core.errors import InputError, check_between, warn_unless_reliable
from .._core.names import Names, as_labels, as_names, brief, classes_in, encode
from .._core.numerics import generator
from .._fit.base import Estimate, Mean
from .._fit.votes import VoteModel, fit_votes
from .._judge import rules
from .._judge.findings import Finding, verdict_of
from .._read.tables import by_class_name, column_names, is_table
from .._report.render import bullets, text_table
from .._report.sentences import reasons_of

MAX_CELLS = 20_000_000  # voters x classes^2
JACKKNIFE = 10  # groups of rows; each costs one more fit


@dataclass(frozen=True, repr=False)
class VoterRatings:
    accuracy: dict[Hashable, Estimate]
    """Each voter's, on the rows on which it voted."""
    classes: Names
    class_prior: Array
    confusion: Array
    """(voters, true class, vote), each row summing to 1."""
    posterior: Array
    """(rows, classes)"""
    verdict: str
    reasons: tuple[str, ...]
    findings: tuple[Finding, ...] = ()

    def __repr__(self) -> str:
        table = [("voter", "accuracy"), *self.accuracy.items()]
        return f"Verdict: {self.verdict}\n{bullets(self.reasons)}\n\n{text_table(table)}"


def rate_voters(votes: Any, *, classes: Any = None, level: float = 0.95) -> VoterRatings:
    """Rates three or more voters who err independently, by Dawid and Skene's method.

    ``votes`` is a list or mapping with one sequence a voter, or a table with one column a voter.
    None, NaN or "" is a missing vote. A voter with (rows, classes) scores votes for its best.
    The intervals are a jackknife over rows; they leave out any dependence between the voters.
    """
    check_between("level", level, 0, 1)
    if is_table(votes):
        votes = {name: votes[name] for name in column_names(votes)}
    if not isinstance(votes, Mapping | list | tuple):
        raise InputError("votes must be a list, a mapping or a table, with one entry a voter")
    named = dict(votes) if isinstance(votes, Mapping) else dict(enumerate(votes))
    if len(named) < 3:
        raise InputError(f"need at least three voters; got {len(named)}")
    names = None if classes is None else as_names(classes, "classes")
    arrays, names = by_class_name(list(named.values()), names)
    named = dict(zip(named, arrays))
    columns = {f"voter {v!r}": _as_votes(x, f"voter {v!r}", names) for v, x in named.items()}
    names = names or classes_in(columns.values(), "votes")
    k, n = len(names), len(next(iter(columns.values())))
    if k < 2 or len(named) * k * k > MAX_CELLS:
        raise InputError(f"need two or more classes, and voters x classes^2 under {MAX_CELLS:,}")
    for title, column in columns.items():
        if len(column) != n:
            raise InputError(f"{title} has {len(column)} rows, but the first has {n}")
    codes = np.stack([encode(x, names, title, missing_ok=True) for title, x in columns.items()], 1)
    if silent := [name for name, cast in zip(named, (codes >= 0).sum(0)) if not cast]:
        raise InputError(f"these voters cast no vote: {brief(silent)}")

    model, group = fit_votes(codes, k), generator(0).permutation(n) % JACKKNIFE
    again = [fit_votes(codes, k, 1.0 * (group != g), model.posterior) for g in range(JACKKNIFE)]
    errors = np.std([_accuracies(each) for each in again], axis=0) * np.sqrt(JACKKNIFE - 1)
    cast = (codes >= 0).sum(0)
    accuracy = {
        name: Mean(value, error, count, count + 4, JACKKNIFE - 1).interval(level)
        for name, value, error, count in zip(named, _accuracies(model), errors, cast)
    }
    findings = tuple(rules.about_voters(codes, model, tuple(named)))
    judged = verdict_of(findings), reasons_of(findings)
    warn_unless_reliable(*judged)
    fitted = model.shares, model.confusion, model.posterior
    return VoterRatings(accuracy, names, *fitted, *judged, findings)


def _as_votes(values: Any, title: str, classes: Names | None) -> Array:
    if getattr(values, "ndim", 1) != 2 or values.shape[1] == 1:
        votes = as_labels(values, title)
        if votes.dtype.kind == "f" and (np.nan_to_num(votes) % 1).any():
            raise InputError(f"{title} holds fractions; pass votes, or (rows, classes) scores")
        return votes
    scores = as_numbers(values, title)
    if classes and len(classes) != scores.shape[1]:
        raise InputError(f"{title} scores {scores.shape[1]} classes, not {len(classes)}")
    votes = np.fromiter(classes or range(scores.shape[1]), object)[scores.argmax(1)]
    votes[np.isnan(scores).any(1)] = None
    return votes


def _accuracies(model: VoteModel) -> Array:
    return (np.einsum("vcc->v", model.counts) + 1e-9) / (model.counts.sum((1, 2)) + 2e-9)
