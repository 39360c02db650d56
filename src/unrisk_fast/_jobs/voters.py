"""Each of several models' or annotators' accuracy, from their votes alone."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._check.indexes import common_index
from .._check.labelled import read_label_pair
from .._check.votes import check_wide, vote_codes
from .._core.arrays import Array, as_numbers
from .._core.errors import InputError, check_between, warn_unless_reliable
from .._core.names import Names, as_labels, as_names, brief
from .._core.numerics import generator
from .._core.series import collected
from .._data.estimate import Estimate, Mean
from .._fit.labels.representative import chance_of_votes
from .._fit.labels.voters import with_labels
from .._fit.votes import VoteModel, fit_votes
from .._judge import rules
from .._judge.findings import Finding, verdict_of
from .._read.tables import by_class_name, column_names, is_table
from .._report.render import as_frame, bullets, text_table
from .._report.sentences import reasons_of
from .._targets.classes.labels import classes_voted

MAX_CELLS = 20_000_000  # The confusion matrices have voters x classes^2 cells in all.
# This systematic error joins the standard error of voters who are seen to share errors. It makes
# the intervals cover the language models in bench/labels.py.
SHARED_ERRORS = 0.13
JACKKNIFE_GROUPS = 10  # Each group of rows costs one more fit.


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
        records = [{"voter": name, "accuracy": value} for name, value in self.accuracy.items()]
        return as_frame(records)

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
    if isinstance(votes, list | tuple):
        index = common_index({f"voter {place}": column for place, column in enumerate(votes)})
    else:
        index = common_index({"votes": votes})
    named = _named_voters(votes)
    codes, names = _coded_votes(named, classes)

    model = fit_votes(codes, len(names))
    if labels is None:
        findings = tuple(rules.about_voters(codes, model, tuple(named)))
        accuracies = _jackknifed(model, codes, share_errors=verdict_of(findings) == "unreliable")
    else:
        n_rows = len(codes)
        rows, y = read_label_pair(labels, n_rows, names, index)
        model, accuracies = with_labels(model, codes, rows, y)
        chance = chance_of_votes(codes, np.full(n_rows, 1 / n_rows), codes[rows], len(rows))
        findings = tuple(rules.about_ranking(len(y), chance))

    ratings = VoterRatings(
        accuracy={name: mean.interval(level) for name, mean in zip(named, accuracies)},
        classes=names,
        class_prior=model.shares,
        confusion=model.confusion,
        posterior=model.posterior,
        verdict=verdict_of(findings),
        reasons=reasons_of(findings),
        findings=findings,
    )
    warn_unless_reliable(ratings.verdict, ratings.reasons)
    return ratings


def _named_voters(votes: Any) -> dict[Hashable, Any]:
    votes = collected(votes, "votes")
    if is_table(votes):
        votes = {name: votes[name] for name in column_names(votes)}
    if not isinstance(votes, Mapping | list | tuple):
        raise InputError("votes must be a list, a mapping or a table, with one entry a voter")
    if len(votes) < 3:
        raise InputError(f"need at least three voters; got {len(votes)}")
    return dict(votes) if isinstance(votes, Mapping) else dict(enumerate(votes))


def _coded_votes(named: dict[Hashable, Any], classes: Any) -> tuple[Array, Names]:
    """Returns the votes as (rows, voters) positions among the classes, and those classes. A missing
    vote is negative."""
    names = None if classes is None else as_names(classes, "classes")
    check_wide(named)
    titles = [f"voter {name!r}" for name in named]
    arrays, names, _ = by_class_name(list(named.values()), titles, names)
    columns = {title: _as_votes(array, title, names) for title, array in zip(titles, arrays)}
    names = names or classes_voted(columns)
    if len(names) < 2 or len(named) * len(names) ** 2 > MAX_CELLS:
        raise InputError(f"need two or more classes, and voters x classes^2 under {MAX_CELLS:,}")

    n_rows = len(columns[titles[0]])
    for title, column in columns.items():
        if len(column) != n_rows:
            raise InputError(f"{title} has {len(column)} rows, but the first has {n_rows}")
    codes = np.stack([vote_codes(column, names, title) for title, column in columns.items()], 1)
    silent = [name for name, n_votes in zip(named, (codes >= 0).sum(0)) if not n_votes]
    if silent:
        raise InputError(f"these voters cast no vote: {brief(silent)}")
    return codes, names


def _as_votes(values: Any, title: str, classes: Names | None) -> Array:
    """A voter with scores votes for its best class, and abstains where all are equal."""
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


def _jackknifed(model: VoteModel, codes: Array, share_errors: bool) -> list[Mean]:
    """Returns each voter's accuracy, with the grouped jackknife's standard error: sqrt(G - 1) times
    the standard deviation over G fits, each of which leaves out one group of rows."""
    groups = generator(0).permutation(len(codes)) % JACKKNIFE_GROUPS
    replicates = []
    for left_out in range(JACKKNIFE_GROUPS):
        weights = (groups != left_out).astype(float)
        refitted = fit_votes(codes, len(model.shares), weights, model.posterior)
        replicates.append(_accuracies(refitted))
    freedom = JACKKNIFE_GROUPS - 1
    errors = np.std(replicates, axis=0) * np.sqrt(freedom)
    if share_errors:  # Such voters may be far worse than their agreement suggests.
        errors = np.hypot(errors, SHARED_ERRORS)
    n_votes = (codes >= 0).sum(0)
    return [
        Mean(accuracy, error, count, count + 4, freedom)
        for accuracy, error, count in zip(_accuracies(model), errors, n_votes)
    ]


def _accuracies(model: VoteModel) -> Array:
    """The tiny counts keep the ratio finite for a voter all of whose rows were left out."""
    n_right = np.einsum("vcc->v", model.counts)
    return (n_right + 1e-9) / (model.counts.sum((1, 2)) + 2e-9)
