"""Which rows to label, and the estimate from their labels."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._check.columns import ArrayColumn
from .._check.indexes import check_planned_index, checksums, is_fresh
from .._check.labelled import rereadable, y_of
from .._check.scores import Scores
from .._core.arrays import Array
from .._core.errors import InputError, check_between, check_count, warn_unless_reliable
from .._core.names import as_labels
from .._core.numerics import Seed, generator
from .._data import storage
from .._data.column import FaultLog
from .._data.pickling import Storable
from .._data.rows import Labels, Rows, widened
from .._data.schema import check_storable
from .._fit.labels.design import Design, draw, draw_groups
from .._judge.choose import Request
from .._report.ranking import Ranking
from .._report.report import Report
from .._summarise.summary import SAMPLE_SIZE, Summary, summarise
from .._summarise.whole_groups import of_whole_groups
from .compare import read_models
from .planners import (
    ForModels,
    ForOne,
    Planner,
    kind_for,
    planner_from,
    read_goal,
    simulated_labels,
)
from .reference import Reference, fit_reference, read_like, threshold_of

SIMULATIONS = 5  # So many sets of labels are drawn from the working model, to foresee a width.
POOL_FACTOR = 20  # A plan's rows are drawn from a sample that is at least this many times as large.


@dataclass(frozen=True, repr=False, eq=False)
class Plan(Storable):
    """Rows to label, each with its chance of having been drawn. `plan_labels` makes one.

    Examples
    --------
    >>> plan = ur.plan_labels(50, model=scores, open_ended=True)
    >>> plan.extend(30, y[plan.rows])
    Plan(80 of 3,000 rows)
    """

    __module__ = "unrisk_fast"
    _content = "plan"

    _planner: Planner
    _chosen: Array
    """The planned rows' positions in the planner's sample."""
    _design: Design
    _open_ended: bool
    _index: Array | None = None
    """For each row of the sample, a checksum of its label in a pandas index."""

    @property
    def rows(self) -> Array:
        """The rows to label, as distinct positions among those that were given. Label them in this
        order, because any first part of a round is then a fair sample too. The rows of a group
        come one after another."""
        places = self._planner.summary.sample.places
        assert places is not None
        return places[self._chosen]

    @property
    def new_rows(self) -> Array:
        """The rows of the latest round, with which `rows` ends."""
        return self.rows[self._design.rounds == self._design.rounds[-1]]

    def estimate(self, y: Any, *, level: float = 0.95) -> Report | Ranking:
        """Returns a report or, for a plan of several models, a ranking.

        Parameters
        ----------
        y
            The true class or value of each of `rows`, or a mapping from rows to those. None, NaN or
            "" marks a row that nobody could label.
        level
            The confidence level of the intervals.
        """
        result = self._estimate(self._read_labels(y), level)
        warn_unless_reliable(result.verdict, result.reasons)
        return result

    def _estimate(self, labels: Labels, level: float) -> Report | Ranking:
        """If the user may stop at any round, round r spends 1 / (r (r + 1)) of the error rate.
        Those shares sum to 1, so the intervals of all the rounds hold at once."""
        check_between("level", level, 0, 1)
        if not labels.known.any():
            raise InputError("y: no row has a label")
        rounds = self._design.rounds
        n_rounds = int(rounds[labels.known].max()) + 1
        share = 1 / (n_rounds * (n_rounds + 1)) if self._open_ended or n_rounds > 1 else 1
        weights = self._design.weights(labels.known)
        n_unlabelled = int(np.sum(~labels.known & (rounds < n_rounds)))
        result = self._planner.estimate(
            self._labelled(labels), weights, n_unlabelled, 1 - (1 - level) * share
        )
        return replace(result, level=level)

    def _labelled(self, labels: Labels) -> Rows:
        rows = self._planner.summary.sample.take(self._chosen[labels.known])
        return replace(rows, y=labels.y[labels.known])

    def _read_labels(self, y: Any) -> Labels:
        index = None if self._index is None else self._index[self._chosen]
        check_planned_index(y, self.rows, index)
        rows = self.rows.tolist()
        if isinstance(y, Mapping):
            if unknown := y.keys() - set(rows):
                raise InputError(f"y: row {min(unknown, key=str)!r} is not in the plan")
            y = [y.get(row) for row in rows]
        cells = as_labels(y, "y")
        if len(cells) != len(rows):
            raise InputError(
                f"y has {len(cells)} labels for the plan's {len(rows)} rows; use None for no label"
            )
        faults = FaultLog()
        column = ArrayColumn("y", cells, may_be_absent=True)
        labels = self._planner.summary.schema.target.read_labels(column, faults)
        faults.raise_first()
        return Labels(widened(labels.y), labels.known)

    def extend(self, n: int, y: Any, *, rng: Seed = 0) -> "Plan":
        """Returns this plan with ``n`` more rows, or groups. They are drawn with ``rng``, in the
        light of ``y``, which holds the labels so far."""
        return self._with_round(n, self._labelled(self._read_labels(y)), generator(rng))

    def _with_round(self, n: int, labelled: Rows | None, rng: np.random.Generator) -> "Plan":
        check_count("n", n)
        priorities, keys = self._planner.priorities(labelled)
        priorities[self._chosen] = 0
        if grouping := self._planner.summary.sample.grouping:
            _check_enough_left(n, len(np.unique(grouping.numbers[priorities > 0])), "groups")
            drawn, their_chances = draw_groups(priorities, keys, grouping.numbers, n, rng)
        else:
            _check_enough_left(n, int(np.count_nonzero(priorities)), "rows")
            drawn, their_chances = draw(priorities, keys, n, rng)

        before = self._design
        chosen = np.append(self._chosen, drawn)
        chances = np.append(before.chances, their_chances)
        rounds = np.append(before.rounds, np.full(len(drawn), before.rounds.max(initial=-1) + 1))
        design = _design(self._planner.summary, chosen, chances, rounds)
        return replace(self, _chosen=chosen, _design=design)

    def labels_for(self, width: float, y: Any = None, *, level: float = 0.95) -> int:
        """Returns about how many labels, in all, give the plan's metric an interval of some width.

        For several models, that metric is the difference between the best two. A plan of groups
        counts groups. The function `labels_needed` answers another question: how many labels name
        a mixture's classes.

        Parameters
        ----------
        width, level
            The full width that is wanted, and its confidence level.
        y
            The labels so far. Without them it takes the model's word for how often it errs.
        """
        check_between("width", width)
        if y is None:
            simulated = simulated_labels(self._planner, self._chosen, SIMULATIONS, generator(0))
            trials = [Labels(labels, np.ones(len(labels), bool)) for labels in simulated]
        else:
            trials = [self._read_labels(y)]
        figures = [self._planner.figure(self._estimate(labels, level)) for labels in trials]
        sides = [sorted([est.value - est.low, est.high - est.value]) for est in figures]
        near, far = np.mean(sides, axis=0)
        # With r^2 times the labels, the noise on both sides shrinks by r, and the small-sample
        # allowance on the far side by r^2. This solves 2 near / r + (far - near) / r^2 = width.
        r = (near + np.sqrt(near**2 + width * (far - near))) / width
        summary = self._planner.summary
        most = summary.n_rows
        if grouping := summary.sample.grouping:
            most = most * (int(grouping.numbers.max()) + 1) // len(summary.sample)
        return min(math.ceil(self._design.n_units(trials[0].known) * r**2), most)

    def _to_stored(self) -> storage.Parts:
        meta, arrays = self._planner.to_stored()
        meta["open_ended"] = self._open_ended
        arrays["chosen"] = self._chosen
        arrays["chances"] = self._design.chances
        arrays["rounds"] = self._design.rounds
        if self._index is not None:
            arrays["index"] = self._index
        return meta, arrays

    @classmethod
    def _from_stored(cls, meta: dict[str, Any], arrays: dict[str, Array]) -> Self:
        planner = planner_from(meta, arrays)
        sample = planner.summary.sample
        chosen = arrays["chosen"]
        chances = arrays["chances"]
        rounds = arrays["rounds"]
        index = arrays.get("index")
        if not len(chosen) == len(chances) == len(rounds) > 0 or chances.min() <= 0:
            raise ValueError("the draw is malformed")
        if sample.places is None or (index is not None and index.shape != (len(sample),)):
            raise ValueError("the rows' places are malformed")
        design = _design(planner.summary, chosen, chances, rounds)
        return cls(planner, chosen, design, bool(meta["open_ended"]), index)

    def save(self, path: storage.FilePath) -> None:
        """Writes it to ``path``, atomically, with a sample of the rows and any reference."""
        check_storable(self._planner.summary.schema.names)
        storage.write_atomically(path, storage.pack(self._content, *self._to_stored()))

    @classmethod
    def load(cls, path: storage.FilePath) -> "Plan":
        """Reads the file that `save` wrote to ``path``."""
        return storage.load(path, cls._content, cls._from_stored)

    def __repr__(self) -> str:
        groups = "" if self._design.groups is None else f", in {self._design.n_units():,} groups"
        return f"Plan({len(self._chosen):,} of {self._planner.summary.n_rows:,} rows{groups})"


def _check_enough_left(n: int, n_left: int, units: str) -> None:
    if n > n_left:
        raise InputError(f"n is {n:,}, but only {n_left:,} {units} are left to choose from")


def _design(summary: Summary, chosen: Array, chances: Array, rounds: Array) -> Design:
    mass = summary.sample.mass
    is_census = len(summary.sample) == summary.n_rows
    groups = summary.sample.take(chosen).groups
    return Design(mass[chosen] / mass.sum(), chances, rounds, is_census, groups)


def first_round(planner: Planner, n: int, open_ended: bool, rng: np.random.Generator) -> Plan:
    no_rows = np.arange(0)
    design = _design(planner.summary, no_rows, np.zeros(0), no_rows)
    return Plan(planner, no_rows, design, open_ended)._with_round(n, None, rng)


def plan_labels(
    n: int,
    views: Any = None,
    *,
    model: Any = None,
    features: Any = None,
    models: Any = None,
    reference: Reference | tuple[Any, ...] | None = None,
    metric: str | None = None,
    positive: Any = None,
    costs: Any = None,
    threshold: float | None = None,
    kind: str = "auto",
    classes: Any = None,
    weights: Any = None,
    groups: Any = None,
    allow_missing: bool = False,
    open_ended: bool = False,
    rng: Seed = 0,
) -> Plan:
    """Chooses the rows whose labels tell most about a metric.

    The estimate's intervals hold even if the model's confidence is wrong, which only makes them
    wider.

    Parameters
    ----------
    n
        How many rows to label; or with ``groups``, how many whole groups.
    models
        Several models, as for `compare_models`, in place of one model or views. The labels then go
        where the models disagree, and the plan's estimate is a ranking.
    metric
        ``"accuracy"`` (the default), ``"risk"`` (the log loss), ``"precision"``, ``"recall"``,
        ``"f1"`` or ``"cost"``. For values, ``"mae"`` (the default), ``"rmse"``, ``"bias"``,
        ``"mape"``, ``"r2"``, or ``"mean"``, which is that of the true values.
    positive
        The class of a precision, recall or F1. With two classes it is by default the second.
    costs
        The cost of each (true class, predicted class), for ``"cost"``.
    open_ended
        Pass True if you may `Plan.extend` the plan until the answer suits you. The intervals of all
        the rounds then hold at once, and the first one is about a seventh wider.
    views, model, features, reference, threshold, kind, classes, weights, groups, allow_missing, rng
        As for `estimate_risk`.

    Returns
    -------
    Plan
        Its ``rows`` are those to label.

    Examples
    --------
    >>> plan = ur.plan_labels(100, model=scores)
    >>> plan.estimate(y[plan.rows]).accuracy.low > 0.9
    True
    """
    check_count("n", n)
    draws = generator(rng)
    options = {"weights": weights, "groups": groups, "allow_missing": allow_missing}
    kind = kind_for(metric, kind)
    planner: Planner
    if models is None:
        reference = rereadable(reference)
        scores = read_like(
            reference,
            views,
            kind,
            classes,
            model=model,
            features=features,
            y=y_of(reference),
            **options,
        )
        fitted = fit_reference(reference, scores.schema, allow_missing)
        goal = read_goal(metric, positive, costs, scores.schema)
        threshold = threshold_of(reference, scores.schema, threshold)
        request = Request(reference=fitted, threshold=threshold)
        planner = ForOne(_pool(scores, n, draws), goal, request)
    else:
        of_one_model = views, model, features, reference, positive, costs, threshold
        if metric not in (None, "accuracy", "mae") or any(
            argument is not None for argument in of_one_model
        ):
            raise InputError(
                "models= are compared by accuracy or MAE, and take no other scores or reference"
            )
        scores = read_models(models, classes, kind=kind, **options)
        planner = ForModels(_pool(scores, n, draws))

    plan = first_round(planner, n, bool(open_ended), draws)
    if scores.index and not is_fresh(scores.index.labels):
        places = planner.summary.sample.places
        return replace(plan, _index=checksums(scores.index.labels[places]))
    return plan


def as_pool(
    summary: Summary, batches: Iterable[Scores], n_labels: int, rng: np.random.Generator
) -> Summary:
    """Returns the summary without its replay. A sample of single rows would split groups, so whole
    ones are then drawn from the ``batches``, which hold all the rows with their places."""
    if summary.sample.groups is None or len(summary.sample) == summary.n_rows:
        return replace(summary, replay=None)
    return of_whole_groups(summary, batches, POOL_FACTOR * n_labels, rng)


def _pool(scores: Scores, n_labels: int, rng: np.random.Generator) -> Summary:
    """Returns the sample that a plan draws from. It does not keep the caller's arrays."""
    placed = replace(scores, places=np.arange(len(scores)))
    summary = summarise(placed, max(SAMPLE_SIZE, POOL_FACTOR * n_labels), rng)
    return as_pool(summary, [placed], n_labels, rng)
