"""What a comparison of models says."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from .._core.errors import InputError
from .._core.names import brief
from .._data.estimate import Estimate
from .._fit.labels.pooled import Pooled
from .._judge.findings import Finding, verdict_of
from .render import Table, as_frame, bullets, html_list, html_table, jsonable, text_table
from .sentences import reasons_of, sentence


@dataclass(frozen=True, repr=False)
class Ranking:
    """Several models on the same rows. Read ``verdict`` before the numbers.

    Examples
    --------
    >>> ranking = ur.compare_models([views[0], scores], labels=(np.arange(99), y[:99]))
    >>> ranking.difference(1, 0).low > 0
    True
    """

    accuracy: dict[Hashable, Estimate]
    best: Hashable
    """The model with the highest estimate."""
    chance_best: dict[Hashable, float]
    """A belief, which weighs the labels against the models' agreement."""
    n_labels: int
    n_rows: int
    level: float
    verdict: str
    reasons: tuple[str, ...]
    notes: tuple[str, ...]
    findings: tuple[Finding, ...]
    _differences: dict[tuple[Hashable, Hashable], Estimate] = field(default_factory=dict)

    def difference(self, a: Hashable, b: Hashable) -> Estimate:
        """Model ``a``'s accuracy less ``b``'s. On the same rows, this is sharper than either."""
        if unknown := [name for name in (a, b) if name not in self.accuracy]:
            raise InputError(f"there is no model {unknown[0]!r} among {brief(self.accuracy)}")
        if (b, a) in self._differences:
            other = self._differences[b, a]
            return Estimate(0 - other.value, 0 - other.high, 0 - other.low)
        return self._differences.get((a, b), Estimate(0.0, 0.0, 0.0))

    def _records(self) -> list[dict[str, Any]]:
        order = sorted(self.accuracy, key=lambda name: -self.accuracy[name].value)
        return [
            {
                "model": x,
                "accuracy": self.accuracy[x],
                "behind_best": self.difference(self.best, x),
                "chance_best": self.chance_best[x],
            }
            for x in order
        ]

    def to_dict(self) -> dict[str, Any]:
        """Plain types that are strict JSON."""
        pairs = [{"a": a, "b": b, "difference": x} for (a, b), x in self._differences.items()]
        return jsonable(self) | {"differences": jsonable(pairs)}

    def to_frame(self) -> Any:
        """A pandas table with one row a model, the best first."""
        return as_frame(self._records())

    def _table(self) -> Table:
        rows = (x.values() for x in self._records())
        cells = [
            [name, own, "" if name == self.best else behind, f"{chance:.0%}"]
            for name, own, behind, chance in rows
        ]
        return [["model", "accuracy", "behind the best by", "chance best"], *cells]

    def _head(self) -> str:
        return f"Verdict: {self.verdict} ({self.n_rows:,} rows, {self.n_labels:,} labels)"

    def __repr__(self) -> str:
        head = f"{self._head()}\n{bullets(self.reasons)}".rstrip()
        return "\n\n".join(filter(None, [head, text_table(self._table()), bullets(self.notes)]))

    def _repr_html_(self) -> str:
        parts = html_list(self.reasons), html_table(self._table()), html_list(self.notes)
        return f"<div><p>{self._head()}</p>{''.join(parts)}</div>"


def ranking_of(fit: Pooled, findings: list[Finding], level: float) -> Ranking:
    names = fit.models.rows.schema.views
    each = dict(enumerate(np.eye(len(names))))
    accuracy = {name: fit.mean(each[v]).interval(level) for v, name in enumerate(names)}
    differences = {}
    for a, b in combinations(each, 2):
        most = fit.disagreement(a, b)
        differences[names[a], names[b]] = fit.mean(each[a] - each[b]).interval(level, -most, most)
    notes = tuple(sentence(x) for x in findings if x.severity == "note")
    return Ranking(
        accuracy,
        max(names, key=lambda name: accuracy[name].value),
        dict(zip(names, fit.chances_best.tolist())),
        len(fit.weights.total),
        fit.models.n_rows,
        level,
        verdict_of(findings),
        reasons_of(findings),
        notes,
        tuple(findings),
        differences,
    )
