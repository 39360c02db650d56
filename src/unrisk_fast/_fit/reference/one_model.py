"""From the explanation of one model's shift to the candidates that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._core.arrays import Array
from ..._data.rows import Rows
from ..._data.scoring import Calibrator
from ..._shift.baseline import FITTING_ROWS, Baseline
from ..._shift.explain import SLIGHT_DRIFT, SLOW_DRIFT, Explanation, explain
from ..._shift.repair import Repair
from ..._shift.weightings import Weighting, mix_ratios
from ..._summarise.population import Population
from ..._summarise.summary import Summary
from ..._targets.classes.scores import FromChances, classes_of, credit
from .drift import candidate
from .fitted import ReferenceFit
from .shifted import Assumption, Candidate, Shifted, SystematicError, median_first

# A selection that fits is preferred to a fault if a true change has at least this chance.
LIKELY = 0.3
REFUTED = 0.02  # An explanation with less than this chance is left out of the interval.
# The outputs have come apart from the inputs if those no longer account for this share of their
# variance. Shuffling a sixth of the scores loses so much.
DETACHED = 0.3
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
    calibrator: Calibrator

    def __call__(self, rows: Rows) -> Array:
        return self.calibrator(self.baseline.scoring.outputs(rows))


@dataclass(frozen=True)
class FromInputs:
    baseline: Baseline

    def __call__(self, rows: Rows) -> Array:
        baseline = self.baseline
        return baseline.calibrator(baseline.additive(baseline.terms_of(baseline.table_of(rows))))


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
        repair: Repair | None = None,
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
    explanation = explain(baseline, sample)
    rivals = []
    if explanation.runner_up:
        rivals.append(_calibrated(baseline, explanation.runner_up)._replace(name="runner-up"))
    explanation, repair = _with_repair(baseline, sample, explanation)
    calibrated = _calibrated(baseline, explanation.weighting)

    def repaired(name: str, repair: Repair) -> Candidate:
        return calibrated._replace(name=name, predictor=FromChances(repair))

    if explanation.kind in ("none", "class mix", "selection"):
        if repair and _true_change(repair) < 1 - REFUTED:
            rivals.append(repaired("broken", repair))
        return OneModel(summary.population(), baseline, explanation, calibrated, rivals=rivals)

    # The other candidates need the features, which only the sample has. Their systematic error
    # outweighs its noise anyway.
    fit = partial(OneModel, replace(summary, replay=None).population(), baseline, explanation)
    if repair:
        if explanation.weighting.ratios is not None:
            rivals.append(repaired("mix", repair))
            repair = _with_own_mix(repair, sample, explanation.weighting.ratios * baseline.shares)
        rivals += [repaired("channel", extreme) for extreme in repair.extremes()]
        if _true_change(repair) > REFUTED:
            rivals.append(calibrated._replace(name="world"))
        return fit(repaired("repaired", repair), rivals=rivals, repair=repair)
    if explanation.same_inputs:
        # The inputs still say what they did of the outcome, whatever happened to the outputs.
        from_inputs = FromInputs(baseline)
        chosen = candidate(baseline, "inputs", from_inputs, from_inputs(baseline.rows))
        return fit(chosen, rivals=[calibrated])
    candidates = reference.drifted.candidates(sample, explanation.weighting.factors)
    if explanation.drift < SLIGHT_DRIFT:
        return fit(calibrated, candidates)
    chosen, *peers = median_first(candidates, sample, baseline.rows)
    return fit(chosen, peers)


def _with_repair(
    baseline: Baseline, rows: Rows, explanation: Explanation
) -> tuple[Explanation, Repair | None]:
    """Fits the repair of any columns that may be broken. That can overturn the explanation: it may
    show that a selection is a fault, or that the outputs are at fault and not the columns."""
    fault = explanation if explanation.broken else explanation.rival
    if not fault:
        return explanation, None
    repair = Repair.fitted(baseline, rows, fault, _calibrator(baseline, fault.weighting))
    if _true_change(repair) < LIKELY:
        explanation = fault
    are_slight = (explanation.plain.columns[list(explanation.broken)] < SLOW_DRIFT).all()
    if explanation.broken and are_slight and repair.surrogate.lost > DETACHED:
        return replace(explanation, kind="other", broken={}, sources={}, same_inputs=True), None
    return explanation, repair


def _true_change(repair: Repair) -> float:
    return max((channel.true_change for channel in repair.channels.values()), default=0)


def _with_own_mix(repair: Repair, rows: Rows, shares: Array) -> Repair:
    """The repaired rows say more about the mix than the intact columns' bins did."""
    chances = repair(rows.take(rows.typical(FITTING_ROWS)))
    ratios = mix_ratios(chances, np.ones(len(chances)), shares / shares.sum())
    return replace(repair, ratios=ratios)


def _calibrator(baseline: Baseline, weighting: Weighting) -> Calibrator:
    if weighting.ratios is not None:
        return baseline.calibrator.tilted(weighting.ratios)
    if weighting.kind == "none":
        return baseline.calibrator
    weights = baseline.weights * weighting.factors
    return baseline.scoring.calibrator(baseline.outputs, baseline.strata, weights)


def _calibrated(baseline: Baseline, weighting: Weighting) -> Candidate:
    calibrator = _calibrator(baseline, weighting)
    chances = Calibrated(baseline, calibrator)
    return candidate(baseline, "calibrated", chances, calibrator(baseline.outputs))
