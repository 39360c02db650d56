"""From the explanation of one model's shift to the candidates that follow from it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ..._core.arrays import Array
from ..._data.rows import Rows
from ..._data.scoring import Adjustment
from ..._shift.baseline import Baseline
from ..._shift.explain import SLIGHT_DRIFT, Explanation, Search
from ..._shift.history import History
from ..._shift.repair import Repair
from ..._shift.signatures import AMBIGUOUS
from ..._shift.weightings import Weighting, mix_ratios
from ..._summarise.population import Population
from ..._summarise.summary import Summary
from ..._targets.classes.scoring import Tilt
from .candidates import Believed, Calibrated, RawCandidate, raw_candidate
from .fitted import ReferenceFit
from .seasons import Seasons
from .shifted import (
    COMPARED_ROWS,
    Assumption,
    Candidate,
    Rival,
    Shifted,
    SystematicError,
    median_first,
)
from .track_record import TrackRecord

# A selection that fits is preferred to a fault if a true change has at least this chance.
LIKELY = 0.3
REFUTED = 0.02  # An explanation with less than this chance is left out of the interval.
# These systematic errors were set so that the intervals hold on the cases that bench/one_model.py
# and bench/logs.py tune on. The first five are in standard deviations of one row's value.
DRIFT_ERROR = 0.14
SEASONS_ERROR = 0.07  # The reference's blocks measure the rest.
DRIFT_ERROR_WITHOUT_FEATURES = 0.25
DISORDER_ERROR = 0.4  # No candidate can see columns that have lost their relations.
REPAIR_ERROR = 0.03
# The errors of drift and disorder grow as the root of their distances, up to these distances.
FULL_DRIFT = 0.02
FULL_DISORDER = 0.05
CHANGE_ERROR = {"broken columns": 0.04, "other": 0.1}  # These are shares of the estimated change.
CHANGE_ERROR_OF_VALUES = 0.15  # A fault's bias adds to any bias that the model has gained.
# True values creep, as prices do, even if no input changes. AGE_ERROR is in mean deviations of one
# row's value. It grows as the root of the time since the reference, which is counted in lengths of
# the reference's period and stops at OLDEST.
AGE_ERROR = 0.07
OLDEST = 4
RANGE_ERROR = 0.3  # This is a share of the range of the candidates for a drift.


class OneModel(Shifted):
    """The estimate for one model, with the explanation of the shift on which it rests."""

    name = "one-model"

    def __init__(
        self,
        population: Population,
        search: Search,
        explanation: Explanation,
        labelled: Rows,
        chosen: RawCandidate,
        peers: Sequence[RawCandidate] = (),
        rivals: Sequence[RawCandidate] = (),
        repair: Repair | None = None,
        advised: RawCandidate | None = None,
    ) -> None:
        """Repaired predictions follow the ``advised`` candidate, by default the chosen one. The
        ``labelled`` rows are the reference's, made as like these rows as they can be."""
        self.search = search
        self.baseline = baseline = search.baseline
        self.explanation = explanation
        self.repair = repair
        self._remembered = chosen.believed
        if chosen.seasons:
            adjustments = chosen.believed.adjustments[:-1]
            self._remembered = replace(chosen.believed, adjustments=adjustments)
        self._record = TrackRecord(
            baseline, search.history, search.n_blocks, self._fault, chosen.seasons
        )
        self._known = self._record.known(labelled)
        self._late: Adjustment | None = None
        if self._record.checked:
            beliefs = self._record.beliefs(chosen.usual)
            self._late = baseline.scoring.recalibrated(
                beliefs, self._known.labels, self._known.mass
            )

        assumption = Assumption(
            self._known,
            self._systematic_error(),
            before=baseline.rows if repair else None,
            fitted_mix=explanation.weighting.kind == "class mix",
            past_variance=self._record.variance,
        )
        candidates = [self._candidate(raw) for raw in (chosen, *peers)]
        others = [Rival(raw.name, self._corrected(raw.believed)) for raw in rivals]
        super().__init__(population, assumption, candidates[0], candidates[1:], others)
        self.advised = self.predictor
        if advised and advised is not chosen:
            self.advised = self._corrected(advised.believed)

    @property
    def _fault(self) -> tuple[int, ...]:
        """The broken columns. Outputs that have come apart from the inputs count as one more."""
        return (-1,) if self.explanation.detached else tuple(sorted(self.explanation.broken))

    def _candidate(self, raw: RawCandidate) -> Candidate:
        beliefs = self._record.beliefs(raw.usual)
        beliefs = self._late(beliefs) if self._late else beliefs
        predict = partial(self.baseline.scoring.predictive, self._known, beliefs)
        is_as_ever = beliefs is self.baseline.beliefs
        on_known = self._known.derived(Candidate, predict) if is_as_ever else predict()
        return Candidate(raw.name, self._corrected(raw.believed), on_known, is_as_ever)

    def _corrected(self, believed: Believed) -> Believed:
        return believed.then(self._late) if self._late else believed

    def _systematic_error(self) -> SystematicError:
        explanation = self.explanation
        of_drift = SEASONS_ERROR if self.baseline.blocks.are_in_time_order else DRIFT_ERROR
        if not len(self.baseline.columns):
            of_drift = DRIFT_ERROR_WITHOUT_FEATURES
        variance = of_drift**2 * min(1, explanation.drift / FULL_DRIFT)
        variance += DISORDER_ERROR**2 * min(1, explanation.disorder / FULL_DISORDER)
        variance *= self._record.unchecked_share
        variance += REPAIR_ERROR**2 * bool(self._fault)
        of_change = CHANGE_ERROR.get("broken columns" if self._fault else explanation.kind, 0)
        of_deviation = 0.0
        if not self.baseline.scoring.has_bounded_errors:
            of_change = CHANGE_ERROR_OF_VALUES if of_change else 0
            of_deviation = AGE_ERROR * np.sqrt(self._age * self._record.unchecked_share)
        of_range = RANGE_ERROR * np.sqrt(self._record.unchecked_share)
        return SystematicError(of_change, variance**0.5, of_range, of_deviation)

    @property
    def _age(self) -> float:
        """The time since the reference ended, in its own lengths. It is 0 without times."""
        before = self.baseline.rows.times
        now = self.search.rows.times
        if before is None or now is None or not np.ptp(before):
            return 0.0
        return float(np.clip((now.max() - before.max()) / np.ptp(before), 0, OLDEST))

    @property
    def blocks(self) -> list[Array]:
        """The reference's blocks of this window's length, if they are consecutive in time."""
        blocks = self.baseline.blocks
        return blocks.positions(self.search.n_blocks) if blocks.are_in_time_order else []

    def history_after(self, labelled: Rows | None, is_harmless: bool) -> History:
        """``labelled`` is a random sample of the window's rows. A fault that ``is_harmless`` has
        become normal."""
        history = self.search.history_after(self.explanation, is_harmless)
        if labelled is None:
            return history
        return history.with_labels(labelled, self._remembered.beliefs(labelled), self._fault)

    @cached_property
    def gain(self) -> float:
        """What the advised predictions add to the headline metric, by the chosen beliefs."""
        return self.target.gain(self.advised(self.compared), self.on_compared[0])


def fit_one_model(summary: Summary, reference: ReferenceFit, history: History) -> OneModel:
    sample = summary.sample
    reference = reference.rounded_like(sample.features)
    baseline = reference.baseline
    search = Search(baseline, history, sample, summary.n_rows)
    explanation = search.simplest()
    rivals = []
    if explanation.runner_up:
        rivals.append(replace(_calibrated(search, explanation.runner_up), name="runner-up"))

    repair = replayed = None
    if fault := explanation if explanation.broken else explanation.rival:
        repair, replayed = Repair.fitted(baseline, sample, fault, history.recent)
        if repair.true_change < LIKELY:
            explanation = fault
    calibrated = _calibrated(search, explanation.weighting)

    is_calm = explanation.kind in ("none", "class mix", "selection")
    # After a fault or a drift, the systematic error outweighs the sample's noise.
    replay = summary.replay if is_calm and baseline.scoring.needs_only_outputs else None
    population = replace(summary, replay=replay).population()
    labelled = _weighted(baseline, explanation.weighting)
    is_imputed = search.imputes(explanation)
    if replayed and not is_calm and not is_imputed:
        labelled = replayed.rows
    fit = partial(OneModel, population, search, explanation, labelled)
    if is_calm:
        if repair and repair.true_change < 1 - REFUTED:
            rivals.append(raw_candidate(baseline, "broken", repair))
        return fit(calibrated, rivals=rivals)
    if is_imputed:
        return fit(replace(calibrated, name="repaired"), repair=repair)
    if repair and replayed:
        repaired = raw_candidate(baseline, "repaired", repair, replayed.beliefs)
        return _after_a_fault(fit, search, explanation, repair, repaired, calibrated)
    if explanation.detached:
        chosen = raw_candidate(baseline, "inputs", search.attachment)
        if explanation.is_another_model:
            return fit(chosen, rivals=[replace(calibrated, name="model")], advised=calibrated)
        return fit(chosen)
    return _after_drift(fit, search, explanation, reference, calibrated)


def _after_a_fault(
    fit: Callable[..., OneModel],
    search: Search,
    explanation: Explanation,
    repair: Repair,
    repaired: RawCandidate,
    calibrated: RawCandidate,
) -> OneModel:
    baseline = search.baseline
    compared = search.rows.typical_rows(COMPARED_ROWS)
    chosen, *peers = _in_season(search, repaired) if explanation.drift else [repaired]
    rivals = []
    if (ratios := explanation.weighting.ratios) is not None:
        # The repaired rows say more about the mix than the intact columns' bins did.
        chances = repaired.believed.beliefs(compared)
        shares = ratios * baseline.shares / (ratios @ baseline.shares)
        own = mix_ratios(chances, np.ones(len(chances)), shares)
        rivals.append(replace(repaired, name="mix"))
        chosen = repaired.tilted("repaired", Tilt(own))
    for extreme in repair.extremes():
        believed = replace(chosen.believed, source=extreme)
        rivals.append(RawCandidate("channel", believed, chosen.usual))

    is_ambiguous = all(signature in AMBIGUOUS for signature in explanation.broken.values())
    if is_ambiguous and repair.true_change > REFUTED:
        rivals.append(replace(calibrated, name="world"))
        return fit(chosen, peers, rivals, repair, advised=calibrated)
    # The class shares that `Seasons` expects are too uncertain to change a prediction.
    return fit(chosen, peers, rivals, repair, advised=repaired if chosen.seasons else chosen)


def _after_drift(
    fit: Callable[..., OneModel],
    search: Search,
    explanation: Explanation,
    reference: ReferenceFit,
    calibrated: RawCandidate,
) -> OneModel:
    baseline = search.baseline
    if baseline.scoring.classes is None or search.is_a_log:
        chosen, *peers = _in_season(search, calibrated)
        return fit(chosen, peers, advised=calibrated)

    undone = [
        raw_candidate(baseline, name, source, usual)
        for name, source, usual in reference.drifted.undone(search.rows, explanation.weighting)
    ]
    if explanation.drift < SLIGHT_DRIFT:
        return fit(calibrated, undone)
    candidates = [
        Candidate(each.name, each.believed, baseline.scoring.predictive(baseline.rows, each.usual))
        for each in undone
    ]
    by_name = {each.name: each for each in undone}
    chosen, *peers = (by_name[x.name] for x in median_first(candidates, search.rows, baseline.rows))
    if reference.drifted.are_classes_apart:
        return fit(chosen, peers)
    return fit(chosen, peers, [replace(calibrated, name="world")], advised=calibrated)


def _in_season(search: Search, raw: RawCandidate) -> list[RawCandidate]:
    """Returns the candidate with the classes' shares that `Seasons` expects, and then as peers the
    candidates in which they follow the predicted shares wholly, and not at all."""
    baseline = search.baseline
    if baseline.scoring.classes is None or not search.is_a_log:
        return [raw]
    seasons = Seasons.fitted(baseline, search.history, search.n_blocks)
    chances = raw.believed.beliefs(search.rows.typical_rows(COMPARED_ROWS))
    in_season = replace(raw.tilted("in season", seasons.tilt(chances)), seasons=seasons)
    return [in_season, raw, raw.tilted("balanced", Tilt.towards(chances, seasons.usual))]


def _weighted(baseline: Baseline, weighting: Weighting) -> Rows:
    is_unweighted = weighting.kind == "none"
    return baseline.rows if is_unweighted else baseline.rows.standing_for(weighting.factors)


def _calibrated(search: Search, weighting: Weighting) -> RawCandidate:
    baseline = search.baseline
    calibrator = baseline.calibrator
    usual = baseline.beliefs
    # A calibrator that reads the features holds for any selection by them.
    if weighting.kind == "selection" and baseline.scoring.needs_only_outputs:
        weights = baseline.weights * weighting.factors
        calibrator, usual = baseline.scoring.calibrated(
            baseline.outputs, baseline.table, baseline.rows.labels, weights
        )
    source = Calibrated(baseline, calibrator, search.imputer)
    raw = raw_candidate(baseline, "calibrated", source, usual)
    if weighting.ratios is None:
        return raw
    tilt = Tilt(weighting.ratios)
    return RawCandidate(raw.name, raw.believed.then(tilt), tilt(usual))
