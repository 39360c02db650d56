"""The simplest change to the reference after which the rows cannot be told from it."""

from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np

from ..._check.rows import Rows
from ..._core.arrays import Array
from .baseline import Baseline
from .calibration import class_ratios
from .compare import Misfit
from .swaps import swaps
from .weightings import Weighting, is_clear_mix, remixed, remixed_by_columns, selections, without

Kind: TypeAlias = Literal["none", "class mix", "selection", "broken columns", "other"]

MOST_BROKEN = 1 / 4  # of the columns, beside drift; without it, half leave enough to check them by
SLOW_DRIFT = 0.02  # a distance, as from a move of 0.4 standard deviations
# Drift changes many columns by all sorts of sizes. A fault must stand out from that: the largest
# by the first factor, and the least by the second.
OUTSTANDING = 6, 2.5
SLIGHT_DRIFT = 0.005  # a mean distance, under which the reference's calibration is kept
PEAKS = np.array([0.25, 0.125])  # of the scores' distance, and of the worst column's, count as much
COSTS = {"weights": 0.6, "drift": 1.5}  # beside a broken column's 1, in choosing an explanation


@dataclass(frozen=True)
class Explanation:
    """Columns are positions in the baseline's table; those past it stand for the scores."""

    kind: Kind
    weighting: Weighting
    plain: Misfit
    """Without weights."""
    left_out: tuple[int, ...]
    """Ids and times."""
    broken: dict[int, float] = field(default_factory=dict)
    """The size of each one's change."""
    sources: dict[int, int] = field(default_factory=dict)
    """For swapped columns: where each one's values now are."""
    drift: float = 0.0
    """The mean distance of the columns that is left unexplained."""
    disorder: float = 0.0
    """The same for pairs of columns that are unchanged alone, as after a very wide bad join."""
    same_inputs: bool = False
    """Whether there are features, and only the scores have changed."""
    rival: "Explanation | None" = None
    """One that fits as well: the same column broken, where it was selected by; or the reverse."""

    @property
    def cost(self) -> float:
        weights = 0 if self.weighting.kind == "none" else max(1, len(self.weighting.by))
        drift = COSTS["drift"] + self.drift if self.drift else 0
        return len(self.broken) + COSTS["weights"] * weights + drift


def explain(baseline: Baseline, rows: Rows) -> Explanation:
    """Tries in turn: nothing changed; the class mix; a selection; broken columns, perhaps with
    either of those or with slow drift."""
    table, logits = baseline.table_of(rows), baseline.logits_of(rows)
    now = baseline.binned_of(table, logits, rows.mass)
    plain, d = Misfit(baseline.binned, now), table.shape[1]
    changed = np.flatnonzero(plain.columns[:d]).tolist()
    left_out = tuple(j for j in changed if baseline.is_id_or_time(j, table[:, j]))
    among = without(np.ones(len(plain.columns), bool), left_out)
    inputs = without(among, range(d, len(among)))
    unweighted = Weighting("none", np.ones(len(baseline.y)), plain)
    found = Explanation("none", unweighted, plain, left_out)

    ratios = class_ratios(baseline.calibration(logits), rows.mass, baseline.shares)
    unchanged = plain.fits(among)
    if unchanged and not is_clear_mix(baseline, ratios, now):
        return found
    mix = remixed(baseline, now, ratios)
    if mix.misfit.fits(among) and mix.explains(plain, among):
        return replace(found, kind="class mix", weighting=mix)
    if unchanged:
        return found
    if inputs.any() and (fault := _by_columns(baseline, found, table, logits, among)):
        return fault
    drift, left = (_drift(each.misfit, inputs, d) for each in (unweighted, mix))
    found = replace(found, same_inputs=bool(d) and plain.fits(inputs))
    steady = among & (plain.columns == 0)
    if 2 * steady.sum() > among.sum():
        found = replace(found, disorder=float(plain.pairs[np.ix_(steady, steady)].max(1).mean()))
    if not d:  # a slight change in the scores may be all that shows of a great one
        return replace(found, kind="other", drift=max(drift, 2 * SLIGHT_DRIFT))
    # Much drift passes for a class mix in part, so one is believed only if little else is left.
    if left < min(SLIGHT_DRIFT, drift / 2):
        return replace(found, kind="other", weighting=mix, drift=left)
    return replace(found, kind="other", drift=max(drift, found.disorder))


def _drift(misfit: Misfit, inputs: Array, n_columns: int) -> float:
    distances = misfit.rough_columns
    typical = distances[inputs].sum() / max(1, inputs.sum())
    return float(
        max(
            typical, *PEAKS * [distances[n_columns:].mean(), distances[inputs].max(initial=0)], 1e-9
        )
    )


def _by_columns(
    baseline: Baseline, found: Explanation, table: Array, logits: Array, among: Array
) -> Explanation | None:
    plain, inputs = found.plain, without(among, range(table.shape[1], len(among)))
    selected = list(selections(baseline, plain, inputs))
    for each in selected:
        if each.misfit.fits(among) and each.explains(plain, inputs):
            alone = _faults(found, found.weighting, inputs)
            rival = (
                alone if alone and not alone.drift and set(alone.broken) <= set(each.by) else None
            )
            return replace(found, kind="selection", weighting=each, rival=rival)
    if sources := swaps(baseline, plain, table, inputs):
        order = [sources.get(j, j) for j in range(table.shape[1])]
        now = baseline.binned_of(table[:, order], logits, plain.new.weights)
        undone = replace(found.weighting, misfit=Misfit(baseline.binned, now))
        rest = found if undone.misfit.fits(inputs) else _faults(found, undone, inputs)
        if rest and not rest.broken.keys() & sources.keys():
            broken = {j: max(SLOW_DRIFT, float(plain.columns[j])) for j in sources} | rest.broken
            return replace(rest, kind="broken columns", broken=broken, sources=sources)
    # A broken column spoils the scores, and so any weights that rest on them.
    selected = [each for each in selected if inputs[each.by[0]]]
    weightings = [found.weighting, *remixed_by_columns(baseline, plain, inputs), *selected]
    faults = filter(None, (_faults(found, each, inputs) for each in weightings))
    sound = (
        x
        for x in faults
        if x.weighting is found.weighting or x.weighting.explains(plain, without(inputs, x.broken))
    )
    return min(sound, key=lambda each: each.cost, default=None)


def _faults(found: Explanation, weighting: Weighting, inputs: Array) -> Explanation | None:
    """All the columns that changed; or those that stand out, if several others changed a little."""
    misfit, count = weighting.misfit, int(inputs.sum())
    found = replace(found, kind="broken columns", weighting=weighting)
    sizes = misfit.culprits(inputs, min(max(2, count // 2), count - 1))
    few = sizes and (len(sizes) <= 2 or sum(x < SLOW_DRIFT for x in sizes.values()) <= 1)
    if sizes and few and not misfit.is_diffuse(without(inputs, sizes)):
        return replace(found, broken=sizes)
    if not (sizes := misfit.culprits(inputs, int(MOST_BROKEN * count + 1), SLOW_DRIFT)):
        return None
    rest, ends = without(inputs, sizes), [max(sizes.values()), min(sizes.values())]
    if rest.sum() < 2 or min(np.divide(ends, OUTSTANDING)) < misfit.largest(rest):
        return None
    return replace(found, broken=sizes, drift=float(misfit.rough_columns[rest].mean()) + 1e-9)
