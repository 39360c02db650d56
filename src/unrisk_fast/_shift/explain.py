"""The simplest change to the reference after which the rows cannot be told from it."""

from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np

from .._core.arrays import Array
from .._data.rows import Rows
from .._targets.classes.calibration import class_ratios
from .baseline import Baseline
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
# Weights that leave less of the reference cannot be tested well. A small move of a column looks
# like a large rise of a rare class, and these tell which is the likelier:
THIN_MIX = 0.3  # of the reference's effective rows
GENTLER = 0.6  # of those that the selection leaves
HARMLESS = 0.005  # a change in the scores' mean confidence, as from rounding them in a log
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
    """For a selection: its columns broken instead, if that fits as well."""
    runner_up: Weighting | None = None
    """Other weights that the rows cannot rule out."""

    @property
    def cost(self) -> float:
        weights = 0 if self.weighting.kind == "none" else max(1, len(self.weighting.by))
        drift = COSTS["drift"] + self.drift if self.drift else 0
        return len(self.broken) + COSTS["weights"] * weights + drift


def explain(baseline: Baseline, rows: Rows) -> Explanation:
    """Tries in turn: nothing changed; the class mix; a selection; broken columns, perhaps with
    either of those or with slow drift."""
    table, logits = baseline.table_of(rows), baseline.logits_of(rows)
    now, chances = baseline.binned_of(table, logits, rows.mass), baseline.calibration(logits)
    plain, d = Misfit(baseline.binned, now), table.shape[1]
    changed = np.flatnonzero(plain.columns[:d]).tolist()
    left_out = tuple(j for j in changed if baseline.is_id_or_time(j, table[:, j]))
    among = without(np.ones(len(plain.columns), bool), left_out)
    inputs = without(among, range(d, len(among)))
    found = Explanation("none", Weighting("none", np.ones(len(baseline.y)), plain), plain, left_out)

    ratios, unchanged = class_ratios(chances, rows.mass, baseline.shares), plain.fits(among)
    if unchanged and not is_clear_mix(baseline, ratios, now):
        return found
    mix, selected = remixed(baseline, now, ratios), list(selections(baseline, table, plain, inputs))
    if calm := _calm(found, mix, selected, among, inputs):
        return calm
    if unchanged:
        return found
    if d and plain.fits(inputs):
        surer = now.weights @ chances.max(1) - baseline.weights @ baseline.chances.max(1)
        if (
            abs(surer) < HARMLESS
            and plain.pairs[np.ix_(inputs, among)].max(initial=0) < SLIGHT_DRIFT
        ):
            return found
        found = replace(found, same_inputs=True)
    elif d and (
        fault := _swapped(baseline, found, table, logits, inputs)
        or _broken(baseline, found, selected, inputs)
    ):
        return fault
    return _unexplained(found, mix, among, inputs)


def _calm(
    found: Explanation, mix: Weighting, selected: list[Weighting], among: Array, inputs: Array
) -> Explanation | None:
    plain = found.plain
    fitting = (x for x in selected if x.misfit.fits(among) and x.explains(plain, inputs))
    runner_up = None
    if mix.misfit.fits(among) and mix.explains(plain, among):
        is_thin = mix.overlap(plain) < THIN_MIX
        slices = (x for x in fitting if is_thin or (len(x.by) == 1 and inputs[x.by[0]]))
        chosen = next(slices, None)
        if not chosen or mix.overlap(plain) > GENTLER * chosen.overlap(plain):
            runner_up = chosen or (found.weighting if is_thin else None)
            return replace(found, kind="class mix", weighting=mix, runner_up=runner_up)
        runner_up = mix
    elif not (chosen := next(fitting, None)):
        return None
    alone = _faults(found, found.weighting, inputs)
    rival = alone if alone and not alone.drift and set(alone.broken) <= set(chosen.by) else None
    return replace(found, kind="selection", weighting=chosen, rival=rival, runner_up=runner_up)


def _swapped(
    baseline: Baseline, found: Explanation, table: Array, logits: Array, inputs: Array
) -> Explanation | None:
    if not (sources := swaps(baseline, found.plain, table, inputs)):
        return None
    order = [sources.get(j, j) for j in range(table.shape[1])]
    now = baseline.binned_of(table[:, order], logits, found.plain.new.weights)
    undone = replace(found.weighting, misfit=Misfit(baseline.binned, now))
    rest = found if undone.misfit.fits(inputs) else _faults(found, undone, inputs)
    if not rest or rest.broken.keys() & sources.keys():
        return None
    broken = {j: max(SLOW_DRIFT, float(found.plain.columns[j])) for j in sources} | rest.broken
    return replace(rest, kind="broken columns", broken=broken, sources=sources)


def _broken(
    baseline: Baseline, found: Explanation, selected: list[Weighting], inputs: Array
) -> Explanation | None:
    """A broken column spoils the scores, and so any weights that rest on them."""
    plain, faults = found.plain, [_faults(found, found.weighting, inputs)]
    for each in *remixed_by_columns(baseline, plain, inputs), *selected:
        fault = inputs[list(each.by)].all() and _faults(found, each, inputs)
        if (
            fault
            and not fault.broken.keys() & {*each.by}
            and each.explains(plain, without(inputs, fault.broken))
        ):
            faults.append(fault)
    return min(filter(None, faults), key=lambda each: each.cost, default=None)


def _unexplained(found: Explanation, mix: Weighting, among: Array, inputs: Array) -> Explanation:
    plain, steady = found.plain, among & (found.plain.columns == 0)
    drift, left = (_drift(each, inputs, among & ~inputs) for each in (plain, mix.misfit))
    found = replace(found, kind="other")
    if 2 * steady.sum() > among.sum():
        found = replace(found, disorder=float(plain.pairs[np.ix_(steady, steady)].max(1).mean()))
    if not inputs.any():  # a slight change in the scores may be all that shows of a great one
        return replace(found, drift=max(drift, 2 * SLIGHT_DRIFT))
    # Much drift passes for a class mix in part, so one is believed only if little else is left.
    if (
        left < min(SLIGHT_DRIFT, drift / 2)
        and mix.overlap(plain) > THIN_MIX
        and not found.same_inputs
    ):
        return replace(found, weighting=mix, drift=left)
    return replace(found, drift=max(drift, found.disorder))


def _drift(misfit: Misfit, inputs: Array, scores: Array) -> float:
    distances = misfit.rough_columns
    peaks = PEAKS * [distances[scores].mean(), distances[inputs].max(initial=0)]
    return float(max(distances[inputs].sum() / max(1, inputs.sum()), *peaks, 1e-9))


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
