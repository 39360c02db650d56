"""Each of several models' or annotators' accuracy, from their votes alone."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._check.indexes import common_index
from .._check.labelled import read_label_pair
from .._check.votes import check_wide, classes_voted, vote_codes
from .._core.arrays import Array, as_numbers
from .._core.errors import InputError, check_between, warn_unless_reliable
from .._core.names import Names, as_labels, as_names, brief
from .._core.numerics import generator
from .._data.estimate import Estimate, Mean
from .._fit.labels.representative import chance_of_votes
from .._fit.labels.voters import with_labels
from .._fit.votes import VoteModel, fit_votes
from .._judge import rules
from .._judge.findings import Finding, verdict_of
from .._read.tables import by_class_name, column_names, is_table
from .._report.render import as_frame, bullets, text_table
from .._report.sentences import reasons_of

MAX_CELLS = 20_000_000  # voters x classes^2
SHARED_ERRORS = 0.13  # joins the standard errors; it covers the language models in bench/labels.py
JACKKNIFE = 10  # groups of rows; each costs one more fit


@dataclass(frozen=True, repr=False)
class VoterRatings:
    """What `rate_voters` gives.

    Examples
    --------
    >>> ur.rate_voters([view.argmax(1) for view in views]).posterior.shape
    (3000, 3)
    """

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

    def to_frame(self) -> Any:
        """A pandas table with one row a voter."""
        return as_frame([{"voter": name, "accuracy": x} for name, x in self.accuracy.items()])

    def __repr__(self) -> str:
        table = [("voter", "accuracy"), *self.accuracy.items()]
        return f"Verdict: {self.verdict}\n{bullets(self.reasons)}\n\n{text_table(table)}"


def rate_voters(
    votes: Any, *, classes: Any = None, labels: tuple[Any, Any] | None = None, level: float = 0.95
) -> VoterRatings:
    """Rates three or more voters who err independently, by Dawid and Skene's method.

    Parameters
    ----------
    votes
        A list or mapping with one sequence a voter, or a table with one column a voter. None, NaN
        or "" is a missing vote. A voter with (rows, classes) scores votes for its best, and
        abstains where all are equal.
    classes
        By default, the votes that occur.
    labels
        ``(rows, y)`` for a random sample. With them the intervals hold whatever the voters share.
        Without, they are a jackknife over rows, which leaves out dependence that is not found.
    level
        Of the intervals.

    Returns
    -------
    VoterRatings
        Each voter's accuracy and confusion, and each row's likely class.

    Examples
    --------
    >>> round(ur.rate_voters([view.argmax(1) for view in views]).accuracy[0].value, 1)
    0.9
    """
    check_between("level", level, 0, 1)
    index = common_index(
        {"votes": votes}
        if not isinstance(votes, list | tuple)
        else {f"voter {v}": x for v, x in enumerate(votes)}
    )
    if is_table(votes):
        votes = {name: votes[name] for name in column_names(votes)}
    if not isinstance(votes, Mapping | list | tuple):
        raise InputError("votes must be a list, a mapping or a table, with one entry a voter")
    named = dict(votes) if isinstance(votes, Mapping) else dict(enumerate(votes))
    if len(named) < 3:
        raise InputError(f"need at least three voters; got {len(named)}")
    names = None if classes is None else as_names(classes, "classes")
    check_wide(named)
    titles = [f"voter {name!r}" for name in named]
    arrays, names, _ = by_class_name(list(named.values()), titles, names)
    columns = {title: _as_votes(x, title, names) for title, x in zip(titles, arrays)}
    names = names or classes_voted(columns)
    k, n = len(names), len(next(iter(columns.values())))
    if k < 2 or len(named) * k * k > MAX_CELLS:
        raise InputError(f"need two or more classes, and voters x classes^2 under {MAX_CELLS:,}")
    for title, column in columns.items():
        if len(column) != n:
            raise InputError(f"{title} has {len(column)} rows, but the first has {n}")
    codes = np.stack([vote_codes(x, names, title) for title, x in columns.items()], 1)
    if silent := [name for name, cast in zip(named, (codes >= 0).sum(0)) if not cast]:
        raise InputError(f"these voters cast no vote: {brief(silent)}")

    model = fit_votes(codes, k)
    if labels is None:
        findings = tuple(rules.about_voters(codes, model, tuple(named)))
        accuracies = _jackknifed(model, codes, shared=verdict_of(findings) == "unreliable")
    else:
        rows, y = read_label_pair(labels, n, names, index)
        model, accuracies = with_labels(model, codes, rows, y)
        chance = chance_of_votes(codes, np.full(n, 1 / n), codes[rows])
        findings = tuple(rules.about_ranking(len(y), chance))
    accuracy = {name: each.interval(level) for name, each in zip(named, accuracies)}
    judged = verdict_of(findings), reasons_of(findings)
    warn_unless_reliable(*judged)
    return VoterRatings(
        accuracy, names, model.shares, model.confusion, model.posterior, *judged, findings
    )


def _jackknifed(model: VoteModel, codes: Array, shared: bool) -> list[Mean]:
    """Voters who are seen to share errors may be far worse than their agreement suggests."""
    k, group = len(model.shares), generator(0).permutation(len(codes)) % JACKKNIFE
    again = [fit_votes(codes, k, 1.0 * (group != g), model.posterior) for g in range(JACKKNIFE)]
    errors = np.std([_accuracies(each) for each in again], axis=0) * np.sqrt(JACKKNIFE - 1)
    errors = np.hypot(errors, SHARED_ERRORS * shared)
    parts = zip(_accuracies(model), errors, (codes >= 0).sum(0))
    return [Mean(value, error, count, count + 4, JACKKNIFE - 1) for value, error, count in parts]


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
    votes[~(np.ptp(scores, axis=1) > 0)] = None
    return votes


def _accuracies(model: VoteModel) -> Array:
    return (np.einsum("vcc->v", model.counts) + 1e-9) / (model.counts.sum((1, 2)) + 2e-9)
