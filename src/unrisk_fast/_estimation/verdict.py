"""Reasons to doubt an estimate. Each names the view or class, and the remedy."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from .._arrays import Array
from .._scores.labels import brief
from .._scores.rows import Rows
from .dependence import Dependence, canonical, signal_rank
from .three_view import RARE_ROWS

VERDICTS = ("reliable", "approximate", "unreliable")
ROWS_PER_CLASS = 50
NEEDS_REFERENCE = " A labelled reference= is needed, or labels= for a few rows."


@dataclass(frozen=True)
class Finding:
    verdict: str
    """The best verdict that it allows; a ``"reliable"`` finding is only a note."""
    text: str


def worst(findings: list[Finding]) -> str:
    return max((each.verdict for each in findings), key=VERDICTS.index, default="reliable")


def _title(rows: Rows, position: int) -> str:
    return rows.schema.sources[position][0]


def about_rows(rows: Rows, size: float) -> Iterator[Finding]:
    k = len(rows.schema.classes)
    if size < 0.8 * len(rows):
        yield Finding(
            "approximate",
            f"Rows repeat: {len(rows):,} rows carry the information of {size:,.0f}, and the "
            "intervals are widened to match. Remove duplicates if they come from logging.",
        )
    if size < (needed := ROWS_PER_CLASS * max(k, 4)):
        yield Finding(
            "unreliable" if size < needed / 2 else "approximate",
            f"Too few rows: {size:,.0f} for {k} classes. Collect at least {needed:,}.",
        )


def about_copies(rows: Rows, features: list[Array]) -> Iterator[Finding]:
    k = len(rows.schema.classes)
    heads = [x[:k, :: 1 + len(rows) // 5000] for x in features[: rows.n_views]]
    varying = [v for v, x in enumerate(heads) if np.ptp(x, axis=1).any()]
    copies = [
        (u, v) for u, v in combinations(varying, 2) if np.abs(heads[u] - heads[v]).max() < 1e-2
    ]
    all_agree = len(copies) == rows.n_views * (rows.n_views - 1) // 2
    if all_agree and len(np.unique(heads[0], axis=1).T) <= k:
        yield Finding(
            "approximate",
            "All views agree on every row: the model is perfect, as assumed here, or the views "
            "are copies of one another. A few labels= would tell.",
        )
    elif copies:
        first, second = (_title(rows, v) for v in copies[0])
        yield Finding(
            "unreliable",
            f"Duplicated view: {second} repeats {first}. Replace it with an independent one.",
        )


def about_dependence(rows: Rows, found: Dependence) -> Iterator[Finding]:
    if found.pairs:
        u, v = found.pairs[0]
        more = f", one of {len(found.pairs)} such pairs" if len(found.pairs) > 1 else ""
        yield Finding(
            "approximate" if found.marginal else "unreliable",
            f"Dependent views: {_title(rows, u)} and {_title(rows, v)} move together within a "
            f"class (leftover correlation {found.strength[u, v]:.2f}){more}, which makes the "
            f"estimate optimistic.{NEEDS_REFERENCE}",
        )
    elif not found.tested:
        yield Finding(
            "approximate",
            "The views' independence is assumed: these votes are too few to test it. "
            "Pass scores instead of votes, a fourth view, or labels=.",
        )


def about_disagreement(mixture: float, moments: float) -> list[Finding]:
    """Judged by its size, because on enough rows every difference is significant."""
    if abs(moments - mixture) <= 0.02 * max(1, abs(mixture)):
        return []
    text = (
        f"Two estimates of the risk disagree: {mixture:.3g} from the mixture and {moments:.3g} "
        "from the moments. Slightly dependent views do that, and make both optimistic. "
        "Check with a labelled reference=, or with labels=."
    )
    return [Finding("approximate", text)]


def about_signal(rows: Rows, sharp: list[Array], posterior: Array) -> Iterator[Finding]:
    """Rank names the cause: a rare class lowers every pair's, and a weak view only its own."""
    classes, (k, n) = rows.schema.classes, posterior.shape
    pairs = list(combinations(range(len(sharp)), 2))
    seen = {(u, v): signal_rank(sharp[u], sharp[v], k - 1) for u, v in pairs}
    plain = {(u, v): signal_rank(sharp[u], sharp[v], k - 1, margin=2) for u, v in pairs}
    ranks = [max(seen[pair] for pair in pairs if v in pair) for v in range(len(sharp))]
    weak = [v for v, rank in enumerate(ranks) if rank < max(plain.values()) or rank == 0]
    spare = len(sharp) - len(weak) >= 3
    for v in weak:
        if ranks[v] == 0:
            fault = "is constant" if not sharp[v].any() else "says nothing that the others say"
            text = f"Uninformative view: {_title(rows, v)} {fault}. Repair or replace it."
            yield Finding("reliable" if spare else "unreliable", text)
        else:
            other = max(range(len(sharp)), key=ranks.__getitem__)
            blind = canonical(sharp[v], sharp[other])[2][ranks[v] : ranks[other]] @ sharp[other]
            means = blind @ posterior.T / np.sqrt(posterior.sum(1))
            contrast = np.linalg.svd(means)[2][0]
            a, b = sorted([contrast.argmin(), contrast.argmax()])
            yield Finding(
                "reliable" if spare else "approximate",
                f"Confused classes: {_title(rows, v)} cannot tell {classes[a]!r} from "
                f"{classes[b]!r}, so their split rests on the other views. Improve that view, "
                "add another, or merge the two classes.",
            )
    counts = posterior.sum(1)
    rare = [name for name, count in zip(classes, counts) if count < RARE_ROWS]
    if rare and n >= ROWS_PER_CLASS * k:
        yield Finding(
            "approximate",
            f"Absent or very rare classes: {brief(rare)}. Their own metrics mean little; "
            "use a longer window if they matter.",
        )
    elif not weak and max(ranks) < k - 1:
        faint = brief(classes[c] for c in np.argsort(counts)[: k - 1 - max(ranks)])
        yield Finding(
            "approximate",
            f"The views' agreement shows only {max(ranks) + 1} of {k} classes clearly. The "
            f"others (the rarest: {faint}) are taken to be scored like those. More rows help.",
        )


def about_one_class(rows: Rows, present: int) -> Finding:
    name = rows.schema.classes[present]
    return Finding(
        "approximate",
        f"No two views move together, so the rows are taken to be all of class {name!r}. If they "
        "are not, the views carry no information. A few labels= would tell.",
    )
