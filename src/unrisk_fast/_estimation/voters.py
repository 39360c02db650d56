"""Each of several models' or annotators' accuracy, from their votes alone."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array, as_numbers, generator
from .._errors import InputError, check_between
from .._scores.labels import as_labels, brief, classes_in, encode
from .._scores.schema import Names, as_names
from .._scores.tables import by_class_name, column_names, is_table
from .display import bullets, text_table
from .metrics import Estimate, critical, interval
from .pipeline import warn_unless_reliable
from .votes import VoteModel, fit_votes

MAX_CELLS = 20_000_000  # voters x classes^2
REPLICATES = 10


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
    columns = {
        f"voter {name!r}": _as_votes(x, f"voter {name!r}", names) for name, x in named.items()
    }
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

    model, group = fit_votes(codes, k), generator(0).permutation(n) % REPLICATES
    again = [fit_votes(codes, k, 1.0 * (group != g), model.posterior) for g in range(REPLICATES)]
    errors = np.std([_accuracies(each) for each in again], axis=0) * np.sqrt(REPLICATES - 1)
    cast = (codes >= 0).sum(0)
    accuracy = {
        name: interval(value, 1.15 * error, level, 0, 1, count + 4)  # Student's t, 9 degrees
        for name, value, error, count in zip(named, _accuracies(model), errors, cast)
    }
    verdict, reasons = _judge(codes, model, list(named))
    warn_unless_reliable(verdict, reasons)
    return VoterRatings(
        accuracy, names, model.shares, model.confusion, model.posterior, verdict, reasons
    )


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


def _judge(codes: Array, model: VoteModel, names: list[Any]) -> tuple[str, tuple[str, ...]]:
    """Compares how often each pair agrees with how often the fitted model says that it should."""
    cast = (codes >= 0).astype(np.float32)
    if np.mean(cast.sum(1) >= 3) < 0.1:
        return "unreliable", ("Few rows have three votes, and two cannot show who is wrong.",)
    shared = cast.T @ cast
    agreed = sum(
        x.T @ x for x in ((codes == c).astype(np.float32) for c in range(len(model.shares)))
    )
    weighted = (model.confusion * np.sqrt(model.shares)[:, None]).reshape(len(names), -1)
    expected = (weighted @ weighted.T).clip(1e-3, 1 - 1e-3)
    excess = agreed / np.maximum(shared, 1) - expected
    testable = np.triu(shared >= 100, 1)
    z = np.where(testable, excess * np.sqrt(shared / (expected * (1 - expected))), 0)
    u, v = np.unravel_index(z.argmax(), z.shape)
    if z[u, v] > critical(0.005 / max(1, testable.sum())) and excess[u, v] > 0.01:
        return "unreliable", (
            f"Voters {names[u]!r} and {names[v]!r} agree {excess[u, v]:.1%} more often than "
            "independent voters would, so the accuracies are optimistic. Check some labels.",
        )
    slow = ("The fit did not converge; add rows or better voters.",) * (not model.converged)
    return "approximate", (
        "Independent errors are assumed. Votes cannot show errors that all the voters share, as "
        "models with one training set do; those make the accuracies optimistic.",
        *slow,
    )
