"""Which rows to label, and the estimate from their labels."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._check.indexes import check_planned_index, checksums, is_fresh
from .._core.arrays import Array
from .._core.errors import InputError, check_between, check_count, warn_unless_reliable
from .._core.names import MISSING, as_labels, encode
from .._core.numerics import Seed, generator
from .._data import storage
from .._data.pickling import Storable
from .._data.rows import Rows
from .._data.schema import check_storable
from .._fit.labels.design import Design, draw
from .._judge.choose import Request
from .._report.ranking import Ranking
from .._report.report import Report
from .._summarise.stored import Parts
from .._summarise.summary import SAMPLE_SIZE, summarise
from .compare import read_models
from .planners import ForModels, ForOne, Planner, planner_from, read_goal
from .reference import Reference, fit_reference, read_like

TRIALS = 5  # sets of labels are drawn from the model, to foresee a width
POOL_FACTOR = 20  # times the labels: they are drawn from a sample of at least so many rows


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
    """Positions in the planner's sample."""
    _design: Design
    _open_ended: bool
    _index: Array | None = None
    """For each row of the sample: a checksum of its pandas label."""

    @property
    def rows(self) -> Array:
        """Distinct positions among the rows that were given. Label them in this order: any first
        part of a round is a fair sample too."""
        places = self._planner.summary.sample.places
        assert places is not None
        return places[self._chosen]

    @property
    def new_rows(self) -> Array:
        """Those of the latest round, with which `rows` ends."""
        return self.rows[self._design.rounds == self._design.rounds[-1]]

    def estimate(self, y: Any, *, level: float = 0.95) -> Report | Ranking:
        """A report; or a ranking, for a plan of several models.

        Parameters
        ----------
        y
            The true class of each of `rows`, or a mapping from rows to their classes. None, NaN or
            "" marks a row that nobody could label.
        level
            Of the intervals.
        """
        found = self._estimate(self._codes(y), level)
        warn_unless_reliable(found.verdict, found.reasons)
        return found

    def _estimate(self, codes: Array, level: float) -> Report | Ranking:
        check_between("level", level, 0, 1)
        if (codes == MISSING).all():
            raise InputError("y: no row has a label")
        look = int(self._design.rounds[codes != MISSING].max()) + 1
        # These shares of the error sum to 1 over all the rounds that there could be.
        spent = 1 / (look * (look + 1)) if self._open_ended or look > 1 else 1
        labelled, design = self._labelled(codes), self._design
        weights, unlabelled = (
            design.weights(codes != MISSING),
            np.sum((codes == MISSING) & (design.rounds < look)),
        )
        found = self._planner.estimate(labelled, weights, int(unlabelled), 1 - (1 - level) * spent)
        return replace(found, level=level)

    def _labelled(self, codes: Array) -> Rows:
        known = codes != MISSING
        return replace(self._planner.summary.sample.take(self._chosen[known]), y=codes[known])

    def _codes(self, y: Any) -> Array:
        rows = self.rows.tolist()
        check_planned_index(
            y, self.rows, None if self._index is None else self._index[self._chosen]
        )
        if isinstance(y, Mapping):
            if unknown := y.keys() - set(rows):
                raise InputError(f"y: row {min(unknown, key=str)!r} is not in the plan")
            y = [y.get(row) for row in rows]
        if len(labels := as_labels(y, "y")) != len(rows):
            raise InputError(
                f"y has {len(labels)} labels for the plan's {len(rows)} rows; None marks a gap"
            )
        return encode(labels, self._planner.summary.schema.target.names, "y", missing_ok=True)

    def extend(self, n: int, y: Any, *, rng: Seed = 0) -> "Plan":
        """This plan and ``n`` more rows, drawn with ``rng`` in the light of ``y``, its labels so
        far."""
        return self._with_round(n, self._labelled(self._codes(y)), generator(rng))

    def _with_round(self, n: int, labelled: Rows | None, rng: np.random.Generator) -> "Plan":
        check_count("n", n)
        priorities, keys = self._planner.priorities(labelled)
        priorities[self._chosen] = 0
        if n > (left := np.count_nonzero(priorities)):
            raise InputError(f"n is {n:,}, but only {left:,} rows are left to choose from")
        (chosen, chances), design, mass = (
            draw(priorities, keys, n, rng),
            self._design,
            self._planner.summary.sample.mass,
        )
        new = mass[chosen] / mass.sum(), chances, np.full(n, design.rounds.max(initial=-1) + 1)
        arrays = map(np.append, (design.shares, design.chances, design.rounds), new)
        shares, chances, rounds = arrays
        return replace(
            self,
            _chosen=np.append(self._chosen, chosen),
            _design=Design(shares, chances, rounds, design.is_census),
        )

    def labels_for(self, width: float, y: Any = None, *, level: float = 0.95) -> int:
        """About how many labels in all give the plan's metric an interval of some width; for
        several models, the difference between the best two. `labels_needed` is about something
        else.

        Parameters
        ----------
        width, level
            The full width that is wanted, and its level.
        y
            The labels so far. Without them it takes the model's word for how often it errs.
        """
        check_between("width", width)
        if y is None:
            chances, rng = self._planner.chances()[self._chosen].cumsum(1), generator(0)
            trials = [
                (rng.random((len(chances), 1)) > chances[:, :-1]).sum(1) for _ in range(TRIALS)
            ]
        else:
            trials = [self._codes(y)]
        found = [self._planner.figure(self._estimate(each, level)) for each in trials]
        near, far = np.mean([sorted([x.value - x.low, x.high - x.value]) for x in found], axis=0)
        # The noise falls as the root of the labels, and the reach to an unseen miss as they do.
        root = (near + np.sqrt(near**2 + width * (far - near))) / width
        return min(math.ceil(np.sum(trials[0] != MISSING) * root**2), self._planner.summary.n_rows)

    def _to_stored(self) -> Parts:
        meta, arrays = self._planner.to_stored()
        design = {
            "chosen": self._chosen,
            "chances": self._design.chances,
            "rounds": self._design.rounds,
        }
        design |= {} if self._index is None else {"index": self._index}
        return meta | {"open_ended": self._open_ended}, arrays | design

    @classmethod
    def _from_stored(cls, meta: dict[str, Any], arrays: dict[str, Array]) -> Self:
        planner, (chosen, chances, rounds) = (
            planner_from(meta, arrays),
            map(arrays.__getitem__, ("chosen", "chances", "rounds")),
        )
        sample = planner.summary.sample
        if (
            not (len(chosen) == len(chances) == len(rounds) > 0)
            or chances.min() <= 0
            or sample.places is None
            or arrays.get("index", sample.places).shape != (len(sample),)
        ):
            raise ValueError("the draw is malformed")
        design = Design(
            sample.mass[chosen] / sample.mass.sum(),
            chances,
            rounds,
            len(sample) == planner.summary.n_rows,
        )
        return cls(planner, chosen, design, bool(meta["open_ended"]), arrays.get("index"))

    def save(self, path: storage.FilePath) -> None:
        """Writes it to ``path``, atomically, with a sample of the rows and any reference."""
        check_storable(self._planner.summary.schema.names)
        storage.write_atomically(path, storage.pack("plan", *self._to_stored()))

    @classmethod
    def load(cls, path: storage.FilePath) -> "Plan":
        """From the ``path`` that `save` wrote."""
        return storage.load(path, "plan", cls._from_stored)

    def __repr__(self) -> str:
        return f"Plan({len(self._chosen):,} of {self._planner.summary.n_rows:,} rows)"


def first_round(planner: Planner, n: int, open_ended: bool, rng: np.random.Generator) -> Plan:
    none, is_census = np.arange(0), len(planner.summary.sample) == planner.summary.n_rows
    return Plan(
        planner, none, Design(np.zeros(0), np.zeros(0), none, is_census), open_ended
    )._with_round(n, None, rng)


def plan_labels(
    n: int,
    views: Any = None,
    *,
    model: Any = None,
    features: Any = None,
    models: Any = None,
    reference: Reference | tuple[Any, ...] | None = None,
    metric: str = "accuracy",
    positive: Any = None,
    costs: Any = None,
    threshold: float | None = None,
    kind: str = "auto",
    classes: Any = None,
    weights: Any = None,
    allow_missing: bool = False,
    open_ended: bool = False,
    rng: Seed = 0,
) -> Plan:
    """Chooses the rows whose labels tell most about a metric.

    The estimate's intervals hold however wrong the model's confidence is: that only makes them
    wider.

    Parameters
    ----------
    models
        Instead of one model or views: several, as for `compare_models`. The labels go where they
        disagree, and the plan's estimate is a ranking.
    metric
        ``"accuracy"``, ``"risk"`` (the log loss), ``"precision"``, ``"recall"``, ``"f1"``,
        or ``"cost"``.
    positive
        The class of a precision, recall or F1. With two classes it is by default the second.
    costs
        (true class, predicted class), for ``"cost"``.
    open_ended
        Say so if you may `Plan.extend` the plan until the answer suits you. Every round's interval
        then holds at once, for a first one that is about a seventh wider.
    n
        How many rows to label.
    views, model, features, reference, threshold, kind, classes, weights, allow_missing, rng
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
    draws, by_row = generator(rng), {"weights": weights, "allow_missing": allow_missing}
    if models is None:
        scores = read_like(
            reference, views, kind, classes, model=model, features=features, **by_row
        )
        known = fit_reference(reference, scores.schema, allow_missing)
        goal = read_goal(metric, positive, costs, scores.schema)
    elif metric != "accuracy" or any(
        x is not None for x in (views, model, features, reference, positive, costs, threshold)
    ):
        raise InputError("models= are compared by accuracy, and take no other scores or reference")
    else:
        scores = read_models(models, classes, **by_row)
    scores = replace(scores, places=np.arange(len(scores)))
    summary = replace(summarise(scores, max(SAMPLE_SIZE, POOL_FACTOR * n), draws), replay=None)
    planner = (
        ForOne(summary, goal, Request(reference=known, threshold=threshold))
        if models is None
        else ForModels(summary)
    )
    plan = first_round(planner, n, bool(open_ended), draws)
    if scores.index and not is_fresh(scores.index.labels):
        return replace(plan, _index=checksums(scores.index.labels[summary.sample.places]))
    return plan
