"""The simplest change to the reference after which the rows cannot be told from it."""

from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np

from .._data.rows import Rows
from .baseline import Baseline
from .bins import without
from .compare import Misfit
from .swaps import swaps
from .weightings import Weighting, is_clear_mix, mix_ratios, remixed, remixed_by_columns, selections

Kind: TypeAlias = Literal["none", "class mix", "selection", "broken columns", "other"]

# Beside drift, this share of the columns may be broken. Without drift half may be, which still
# leaves enough to check them by.
MOST_BROKEN = 1 / 4
SLOW_DRIFT = 0.02  # This is the distance of a move by 0.4 standard deviations.
SLIGHT_DRIFT = 0.005  # Under this mean distance, the reference's calibration is kept.
# Drift changes many columns by all sorts of sizes. A fault must stand out from the largest of
# those: its largest change by the first factor, and its least by the second.
LARGEST_STANDS_OUT = 6
LEAST_STANDS_OUT = 2.5
# The size of a drift is the columns' mean distance. It is at least these shares of the outputs'
# distance and of the worst column's, because many unchanged columns would otherwise hide it.
OUTPUTS_WEIGHT = 0.25
WORST_WEIGHT = 0.125
# A small move of one column looks like a large rise of a rare stratum. A mix is in doubt if it
# leaves under the first share of the reference's effective rows. It gives way to a selection if it
# leaves under the second share of what the selection leaves.
THIN_MIX = 0.3
GENTLER = 0.6
HARMLESS = 0.005  # Rounding the scores in a log may move their mean confidence so far.
# Explanations are compared by cost, where a broken column costs 1.
WEIGHTS_COST = 0.6
DRIFT_COST = 1.5


@dataclass(frozen=True)
class Explanation:
    """Columns are positions in the baseline's table. Those past it stand for the outputs."""

    kind: Kind
    weighting: Weighting
    plain: Misfit
    """The comparison without any weights."""
    left_out: tuple[int, ...]
    """The columns that are ids or times."""
    broken: dict[int, float] = field(default_factory=dict)
    """The size of each broken column's change."""
    sources: dict[int, int] = field(default_factory=dict)
    """For each swapped column: the one that now holds its values."""
    drift: float = 0.0
    """The mean distance of the columns that is left unexplained."""
    disorder: float = 0.0
    """The same for pairs of columns that are each unchanged, as after a very wide bad join."""
    same_inputs: bool = False
    """Whether there are features, and only the outputs have changed."""
    rival: "Explanation | None" = None
    """For a selection: the explanation that its columns are broken, if that fits as well."""
    runner_up: Weighting | None = None
    """Other weights that the rows cannot rule out."""

    @property
    def cost(self) -> float:
        n_weights = 0 if self.weighting.kind == "none" else max(1, len(self.weighting.by))
        of_drift = DRIFT_COST + self.drift if self.drift else 0
        return len(self.broken) + WEIGHTS_COST * n_weights + of_drift


def explain(baseline: Baseline, rows: Rows) -> Explanation:
    return _Search(baseline, rows).simplest()


class _Search:
    """One set of rows beside the reference, and the explanations that are tried for them."""

    def __init__(self, baseline: Baseline, rows: Rows) -> None:
        self.baseline = baseline
        self.table = baseline.table_of(rows)
        self.outputs = baseline.scoring.outputs(rows)
        self.chances = baseline.calibrator(self.outputs)
        self.now = baseline.binned_of(self.table, self.outputs, rows.mass)
        self.plain = Misfit(baseline.binned, self.now)

        n_features = self.table.shape[1]
        changed = np.flatnonzero(self.plain.columns[:n_features]).tolist()
        left_out = tuple(j for j in changed if baseline.is_id_or_time(j, self.table[:, j]))
        self.compared = without(np.ones(len(self.plain.columns), bool), left_out)
        """Marks the features and outputs that count."""
        self.inputs = without(self.compared, range(n_features, len(self.compared)))
        self.unweighted = Weighting("none", np.ones(len(baseline.rows)), self.plain)
        self.unchanged = Explanation("none", self.unweighted, self.plain, left_out)

    def simplest(self) -> Explanation:
        """Tries in turn that nothing changed, a new mix, a selection, and broken columns. Broken
        columns may come with a new mix, a selection or slow drift."""
        baseline = self.baseline
        ratios = mix_ratios(self.chances, self.now.weights, baseline.shares)
        fits_as_is = self.plain.fits(self.compared)
        if fits_as_is and not is_clear_mix(baseline, ratios, self.now):
            return self.unchanged
        mix = remixed(baseline, self.now, ratios)
        selected = list(selections(baseline, self.table, self.plain, self.inputs))
        if reweighted := self._reweighted(mix, selected):
            return reweighted
        if fits_as_is:
            return self.unchanged
        if not self.table.shape[1]:
            return self._unexplained(mix, same_inputs=False)
        if self.plain.fits(self.inputs):
            return self.unchanged if self._is_harmless() else self._unexplained(mix, True)
        return self._swapped() or self._broken(selected) or self._unexplained(mix, False)

    def _is_harmless(self) -> bool:
        """Returns whether the outputs changed no more than rounding them would."""
        usual_confidence = self.baseline.weights @ self.baseline.chances.max(1)
        surer = self.now.weights @ self.chances.max(1) - usual_confidence
        relations = self.plain.pairs[np.ix_(self.inputs, self.compared)].max(initial=0)
        return bool(abs(surer) < HARMLESS and relations < SLIGHT_DRIFT)

    def _reweighted(self, mix: Weighting, selected: list[Weighting]) -> Explanation | None:
        """Returns a new mix or a selection that leaves nothing unexplained, if there is one."""
        plain = self.plain
        fitting = (
            selection
            for selection in selected
            if selection.misfit.fits(self.compared) and selection.explains(plain, self.inputs)
        )
        if not (mix.misfit.fits(self.compared) and mix.explains(plain, self.compared)):
            selection = next(fitting, None)
            return self._selection(selection, runner_up=None) if selection else None

        is_thin = mix.overlap(plain) < THIN_MIX
        slices = (x for x in fitting if is_thin or (len(x.by) == 1 and self.inputs[x.by[0]]))
        selection = next(slices, None)
        if selection and mix.overlap(plain) <= GENTLER * selection.overlap(plain):
            return self._selection(selection, runner_up=mix)
        runner_up = selection or (self.unweighted if is_thin else None)
        return replace(self.unchanged, kind="class mix", weighting=mix, runner_up=runner_up)

    def _selection(self, selection: Weighting, runner_up: Weighting | None) -> Explanation:
        rival = self._faults(self.unweighted)
        if rival and (rival.drift or not set(rival.broken) <= set(selection.by)):
            rival = None
        return replace(
            self.unchanged, kind="selection", weighting=selection, rival=rival, runner_up=runner_up
        )

    def _swapped(self) -> Explanation | None:
        sources = swaps(self.baseline, self.plain, self.table, self.inputs)
        if not sources:
            return None
        order = [sources.get(j, j) for j in range(self.table.shape[1])]
        undone = self.baseline.binned_of(self.table[:, order], self.outputs, self.now.weights)
        weighting = replace(self.unweighted, misfit=Misfit(self.baseline.binned, undone))
        rest = self.unchanged if weighting.misfit.fits(self.inputs) else self._faults(weighting)
        if not rest or rest.broken.keys() & sources.keys():
            return None
        broken = {j: max(SLOW_DRIFT, float(self.plain.columns[j])) for j in sources} | rest.broken
        return replace(rest, kind="broken columns", broken=broken, sources=sources)

    def _broken(self, selected: list[Weighting]) -> Explanation | None:
        """A broken column spoils the outputs, so only weights that rest on inputs are tried."""
        faults = [self._faults(self.unweighted)]
        for weighting in *remixed_by_columns(self.baseline, self.plain, self.inputs), *selected:
            fault = self._faults(weighting) if self.inputs[list(weighting.by)].all() else None
            if not fault or fault.broken.keys() & set(weighting.by):
                continue
            if weighting.explains(self.plain, without(self.inputs, fault.broken)):
                faults.append(fault)
        return min(filter(None, faults), key=lambda fault: fault.cost, default=None)

    def _faults(self, weighting: Weighting) -> Explanation | None:
        """Blames all the columns that changed; or those that stand out, if several others changed
        a little too."""
        misfit = weighting.misfit
        n_inputs = int(self.inputs.sum())
        fault = replace(self.unchanged, kind="broken columns", weighting=weighting)
        sizes = misfit.culprits(self.inputs, min(max(2, n_inputs // 2), n_inputs - 1))
        if sizes:
            n_slight = sum(size < SLOW_DRIFT for size in sizes.values())
            are_few = len(sizes) <= 2 or n_slight <= 1
            if are_few and not misfit.is_diffuse(without(self.inputs, sizes)):
                return replace(fault, broken=sizes)

        sizes = misfit.culprits(self.inputs, int(MOST_BROKEN * n_inputs + 1), SLOW_DRIFT)
        rest = without(self.inputs, sizes or ())
        if not sizes or rest.sum() < 2:
            return None
        lead = min(max(sizes.values()) / LARGEST_STANDS_OUT, min(sizes.values()) / LEAST_STANDS_OUT)
        if lead < misfit.largest(rest):
            return None
        return replace(fault, broken=sizes, drift=float(misfit.rough_columns[rest].mean()) + 1e-9)

    def _unexplained(self, mix: Weighting, same_inputs: bool) -> Explanation:
        plain = self.plain
        steady = self.compared & (plain.columns == 0)
        disorder = 0.0
        if 2 * steady.sum() > self.compared.sum():
            disorder = float(plain.pairs[np.ix_(steady, steady)].max(1).mean())
        other = replace(self.unchanged, kind="other", disorder=disorder, same_inputs=same_inputs)

        drift = self._drift(plain)
        if not self.inputs.any():
            # Without features, a slight change in the outputs may be all that shows of a great one.
            return replace(other, drift=max(drift, 2 * SLIGHT_DRIFT))
        # Much drift passes in part for a new mix, so a mix is believed only if little else is left.
        left = self._drift(mix.misfit)
        is_little = left < min(SLIGHT_DRIFT, drift / 2)
        if is_little and mix.overlap(plain) > THIN_MIX and not same_inputs:
            return replace(other, weighting=mix, drift=left)
        return replace(other, drift=max(drift, disorder))

    def _drift(self, misfit: Misfit) -> float:
        of_inputs = misfit.rough_columns[self.inputs]
        of_outputs = misfit.rough_columns[self.compared & ~self.inputs]
        mean = of_inputs.sum() / max(1, len(of_inputs))
        worst = WORST_WEIGHT * of_inputs.max(initial=0)
        return float(max(mean, OUTPUTS_WEIGHT * of_outputs.mean(), worst, 1e-9))
