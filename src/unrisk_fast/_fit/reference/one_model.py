"""From the explanation of a shift to the class probabilities that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._core.arrays import Array
from ..._data.rows import Rows
from ..._shift.baseline import Baseline
from ..._shift.explain import SLIGHT_DRIFT, SLOW_DRIFT, Explanation, explain
from ..._shift.repair import Mended
from ..._shift.weightings import Weighting
from ..._summarise.population import Population
from ..._summarise.summary import Summary
from ..._targets.classes.calibration import Calibration, class_ratios
from ..._targets.classes.scores import FromChances, classes_of, credit
from .drift import candidate
from .fitted import ReferenceFit
from .moved_views import FITTING_ROWS
from .shifted import Assumption, Candidate, Shifted, SystematicError, median_first

# The chance of a true change from which a selection that fits is preferred to a fault.
LIKELIER = 0.3
DETACHED = 0.3  # of the scores' variance; shuffling a sixth of the scores loses so much
REFUTED = 0.02  # the chance under which a true change in the world is left out of the interval

# These systematic errors were set so that the intervals hold on the cases that bench/one_model.py
# tunes on. The first four are in standard deviations of one row's value.
DRIFT_ERROR = 0.14
DRIFT_ERROR_WITHOUT_FEATURES = 0.25
DISORDER_ERROR = 0.4  # No candidate can see columns that have lost their relations.
REPAIR_ERROR = 0.03
# The errors of drift and disorder grow as the root of their distances, up to these distances.
FULL_DRIFT = 0.02
FULL_DISORDER = 0.05
CHANGE_ERROR = {"broken columns": 0.04, "other": 0.1}  # These are shares of the estimated change.
RANGE_ERROR = 0.3  # This is a share of the range of the three candidates for a drift.


@dataclass(frozen=True)
class Calibrated:
    baseline: Baseline
    calibration: Calibration

    def __call__(self, rows: Rows) -> Array:
        return self.calibration(self.baseline.logits_of(rows))


@dataclass(frozen=True)
class FromInputs:
    baseline: Baseline

    def __call__(self, rows: Rows) -> Array:
        baseline = self.baseline
        return baseline.calibration(baseline.additive(baseline.design(baseline.table_of(rows))))


class OneModel(Shifted):
    """The estimate for one model, with the explanation of the shift on which it rests."""

    name = "one-model"

    def __init__(
        self,
        population: Population,
        baseline: Baseline,
        explanation: Explanation,
        chosen: Candidate,
        peers: Sequence[Candidate] = (),
        rivals: Sequence[Candidate] = (),
        repair: Mended | None = None,
    ) -> None:
        self.baseline = baseline
        self.explanation = explanation
        self.repair = repair
        weighting = explanation.weighting
        assumption = Assumption(
            baseline.rows.standing_for(weighting.factors),
            _systematic_error(explanation, has_features=bool(len(baseline.columns))),
            fitted_mix=weighting.kind == "class mix",
        )
        super().__init__(population, assumption, chosen, peers, rivals)

    @property
    def gain(self) -> float:
        """The accuracy that the chosen candidate's classes add to the model's. After drift its
        peers judge that, because each candidate thinks too well of itself."""
        own, *others = (each.weights.values().T for each in self.on_compared)
        threshold = classes_of(self.rows.schema).threshold
        best = own.argmax(1) if threshold is None else (own[:, 1] >= threshold).astype(np.intp)
        change = np.eye(self.rows.width)[best] - credit(self.compared).values().T
        judges = others[: len(self.peers)] or [own]
        return float(np.mean([(chances * change).sum(1).mean() for chances in judges]))


def _systematic_error(explanation: Explanation, has_features: bool) -> SystematicError:
    of_drift = DRIFT_ERROR if has_features else DRIFT_ERROR_WITHOUT_FEATURES
    variance = of_drift**2 * min(1, explanation.drift / FULL_DRIFT)
    variance += DISORDER_ERROR**2 * min(1, explanation.disorder / FULL_DISORDER)
    variance += REPAIR_ERROR**2 * bool(explanation.broken)
    return SystematicError(CHANGE_ERROR.get(explanation.kind, 0), variance**0.5, RANGE_ERROR)


def fit_one_model(summary: Summary, reference: ReferenceFit) -> OneModel:
    sample = summary.sample
    reference = reference.rounded_like(sample.features)
    baseline = reference.baseline
    found, mended = explain(baseline, sample), None
    rivals = [_calibrated(baseline, x)._replace(name="runner-up") for x in [found.runner_up] if x]
    if broken := found if found.broken else found.rival:
        mended = Mended.fitted(baseline, sample, broken, _calibration(baseline, broken.weighting))
        world = max((channel.world for channel in mended.channels.values()), default=0)
        found = broken if world < LIKELIER else found
        if _are_detached(found, mended):
            found, mended = (
                replace(found, kind="other", broken={}, sources={}, same_inputs=True),
                None,
            )
    calm = _calibrated(baseline, found.weighting)

    def repaired(name: str, repair: Mended) -> Candidate:
        return calm._replace(name=name, predictor=FromChances(repair))

    if found.kind in ("none", "class mix", "selection"):
        if mended and world < 1 - REFUTED:
            rivals.append(repaired("broken", mended))
        return OneModel(summary.population(), baseline, found, calm, rivals=rivals)
    # These readings need the features, and their doubt outweighs the noise of a sample.
    made = partial(OneModel, replace(summary, replay=None).population(), baseline, found)
    if mended:
        if (ratios := found.weighting.ratios) is not None:
            rivals.append(repaired("mix", mended))
            mended = _with_own_mix(mended, sample, ratios * baseline.shares)
        rivals += [repaired("channel", each) for each in mended.extremes()]
        rivals += [calm._replace(name="world")] if world > REFUTED else []
        return made(repaired("mended", mended), rivals=rivals, repair=mended)
    if found.same_inputs:  # they still say what they did of the class
        predict = FromInputs(baseline)
        return made(candidate(baseline, "inputs", predict, predict(baseline.rows)), rivals=[calm])
    candidates = reference.drifted.candidates(sample, found.weighting.factors)
    if found.drift < SLIGHT_DRIFT:
        return made(calm, candidates)
    chosen, *peers = median_first(candidates, sample, baseline.rows)
    return made(chosen, peers)


def _are_detached(found: Explanation, mended: Mended) -> bool:
    """Whether the scores have stopped following the inputs, which a slight change in some column
    beside that does not explain."""
    slight = found.broken and (found.plain.columns[list(found.broken)] < SLOW_DRIFT).all()
    return bool(slight and mended.imitation.lost > DETACHED)


def _with_own_mix(mended: Mended, rows: Rows, shares: Array) -> Mended:
    """The mended rows say more of the class mix than the intact columns' bins did."""
    chances = mended(rows.take(rows.typical(FITTING_ROWS)))
    return mended.tilted(class_ratios(chances, np.ones(len(chances)), shares / shares.sum()))


def _calibration(baseline: Baseline, weighting: Weighting) -> Calibration:
    if weighting.ratios is not None:
        return baseline.calibration.tilted(weighting.ratios)
    if weighting.kind == "none":
        return baseline.calibration
    return Calibration.fitted(baseline.logits, baseline.y, baseline.weights * weighting.factors)


def _calibrated(baseline: Baseline, weighting: Weighting) -> Candidate:
    calibration = _calibration(baseline, weighting)
    return candidate(
        baseline, "calibrated", Calibrated(baseline, calibration), calibration(baseline.logits)
    )
