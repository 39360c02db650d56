"""What a comparison of models says."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from .._core.errors import InputError
from .._core.names import brief
from .._data.estimate import Estimate
from .._data.metric import Metric
from .._fit.labels.pooled import Pooled
from .._fit.labels.pooled_values import PooledValues
from .._judge.findings import Finding, verdict_of
from .._targets.known import METRICS
from .metrics import OrNone
from .render import (
    Table,
    as_frame,
    bullets,
    html_list,
    html_table,
    jsonable,
    paragraphs,
    text_table,
)
from .sentences import notes_of, reasons_of, worded_for


@dataclass(frozen=True, repr=False)
class Ranking:
    """Several models on the same rows. Read ``verdict`` before the numbers.

    Examples
    --------
    >>> ranking = ur.compare_models([views[0], scores], labels=(np.arange(99), y[:99]))
    >>> ranking.difference(1, 0).low > 0
    True
    """

    accuracy: dict[Hashable, Estimate] | OrNone
    best: Hashable
    """The model with the best estimate."""
    chance_best: dict[Hashable, float]
    """A belief, which weighs the labels against the models' agreement."""
    n_labels: int
    n_rows: int
    level: float
    verdict: str
    reasons: tuple[str, ...]
    notes: tuple[str, ...]
    findings: tuple[Finding, ...]
    mae: dict[Hashable, Estimate] | OrNone = None
    """Regressions have this in place of ``accuracy``."""
    _differences: dict[tuple[Hashable, Hashable], Estimate] = field(default_factory=dict)

    @property
    def _metric(self) -> Metric:
        return METRICS["mae" if self.mae else "accuracy"]

    @property
    def _figures(self) -> dict[Hashable, Estimate]:
        return self.mae or self.accuracy

    @property
    def _absent(self) -> tuple[str]:
        return ("accuracy" if self.mae else "mae",)

    def difference(self, a: Hashable, b: Hashable) -> Estimate:
        """Model ``a``'s accuracy or MAE less ``b``'s. On the same rows, this is sharper than
        either."""
        for name in a, b:
            if name not in self._figures:
                raise InputError(f"there is no model {name!r} among {brief(self._figures)}")
        if (b, a) in self._differences:
            other = self._differences[b, a]
            # Subtracting from 0 keeps a tie from being shown as -0.0.
            return Estimate(0 - other.value, 0 - other.high, 0 - other.low)
        return self._differences.get((a, b), Estimate(0.0, 0.0, 0.0))

    def to_dict(self) -> dict[str, Any]:
        """Plain types that are strict JSON."""
        pairs = [
            {"a": a, "b": b, "difference": difference}
            for (a, b), difference in self._differences.items()
        ]
        return jsonable(self) | {"differences": jsonable(pairs)}

    def to_frame(self) -> Any:
        """A pandas table with one row a model, the best first."""
        return as_frame(self._records())

    def _best_first(self) -> list[Hashable]:
        return _best_first(self._figures, self._metric)

    def _behind_best(self, name: Hashable) -> Estimate:
        pair = (self.best, name) if self._metric.higher_is_better else (name, self.best)
        return self.difference(*pair)

    def _records(self) -> list[dict[str, Any]]:
        return [
            {
                "model": name,
                self._metric.name: self._figures[name],
                "behind_best": self._behind_best(name),
                "chance_best": self.chance_best[name],
            }
            for name in self._best_first()
        ]

    def _table(self) -> Table:
        table: list[list[object]] = [
            ["model", self._metric.title, "behind the best by", "chance best"]
        ]
        for name in self._best_first():
            behind = "" if name == self.best else self._behind_best(name)
            table.append([name, self._figures[name], behind, f"{self.chance_best[name]:.0%}"])
        return table

    def _head(self) -> str:
        return f"Verdict: {self.verdict} ({self.n_rows:,} rows, {self.n_labels:,} labels)"

    def __repr__(self) -> str:
        head = f"{self._head()}\n{bullets(self.reasons)}".rstrip()
        return paragraphs(head, text_table(self._table()), bullets(self.notes))

    def _repr_html_(self) -> str:
        body = html_list(self.reasons) + html_table(self._table()) + html_list(self.notes)
        return f"<div><p>{self._head()}</p>{body}</div>"


def _best_first(figures: dict[Hashable, Estimate], metric: Metric) -> list[Hashable]:
    return sorted(figures, key=lambda name: figures[name].value, reverse=metric.higher_is_better)


def ranking_of(fit: Pooled | PooledValues, findings: list[Finding], level: float) -> Ranking:
    names = fit.models.rows.schema.views
    metric = fit.models.rows.schema.target.headline
    # The fit gives the mean of any combination of the models' figures. Each row picks one model.
    picks = np.eye(len(names))
    figures = {
        name: fit.mean(pick).interval(level, metric.least, metric.most)
        for name, pick in zip(names, picks)
    }
    findings = worded_for(fit.models.rows.schema.kind, findings)
    differences = {}
    for a, b in combinations(range(len(names)), 2):
        # Two figures differ by at most as much as the models' predictions do.
        most = fit.disagreement(a, b)
        differences[names[a], names[b]] = fit.mean(picks[a] - picks[b]).interval(level, -most, most)
    return Ranking(
        accuracy=figures if metric.name == "accuracy" else None,
        mae=figures if metric.name == "mae" else None,
        best=_best_first(figures, metric)[0],
        chance_best=dict(zip(names, fit.chances_best.tolist())),
        n_labels=len(fit.weights.total),
        n_rows=fit.models.n_rows,
        level=level,
        verdict=verdict_of(findings),
        reasons=reasons_of(findings),
        notes=notes_of(findings),
        findings=tuple(findings),
        _differences=differences,
    )
