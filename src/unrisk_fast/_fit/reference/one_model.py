"""From the explanation of a shift to the class probabilities that follow from it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._data.rows import Rows
from ..._core.arrays import Array
from ..._summarise.summary import Summary
from .fitted import ReferenceFit
from .moved_views import FITTING_ROWS
from ..._shift.baseline import Baseline
from ..._targets.classes.calibration import Calibration, class_ratios
from .drift import Reading
from ..._shift.explain import SLIGHT_DRIFT, SLOW_DRIFT, Explanation, explain
from .shifted import CHECKED_ROWS, OneModel
from ..._shift.repair import Mended
from ..._shift.weightings import Weighting

# The chance of a true change from which a selection that fits is preferred to a fault.
LIKELIER = 0.3
DETACHED = 0.3  # of the scores' variance; shuffling a sixth of the scores loses so much
REFUTED = 0.02  # the chance under which a true change in the world is left out of the interval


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


def fit_one_model(summary: Summary, reference: ReferenceFit) -> OneModel:
    sample, baseline = summary.sample, reference.baseline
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
    if found.kind in ("none", "class mix", "selection"):
        if mended and world < 1 - REFUTED:
            rivals.append(calm._replace(name="broken", predict=mended))
        return OneModel(summary.population(), baseline, found, calm, rivals=rivals)
    # These readings need the features, and their doubt outweighs the noise of a sample.
    made = partial(OneModel, replace(summary, replay=None).population(), baseline, found)
    if mended:
        if (ratios := found.weighting.ratios) is not None:
            rivals.append(calm._replace(name="mix", predict=mended))
            mended = _with_own_mix(mended, sample, ratios * baseline.shares)
        rivals += [calm._replace(name="channel", predict=each) for each in mended.extremes()]
        rivals += [calm._replace(name="world")] if world > REFUTED else []
        return made(calm._replace(name="mended", predict=mended), rivals=rivals)
    if found.same_inputs:  # they still say what they did of the class
        predict = FromInputs(baseline)
        return made(Reading("inputs", predict, predict(baseline.rows)), rivals=[calm])
    readings = reference.drifted.readings(sample, found.weighting.factors)
    if found.drift < SLIGHT_DRIFT:
        return made(calm, readings)
    low, median, high = _by_accuracy(readings, baseline, sample)
    return made(median, [low, high])


def _are_detached(found: Explanation, mended: Mended) -> bool:
    """Whether the scores have stopped following the inputs, which a slight change in some column
    beside that does not explain."""
    slight = found.broken and (found.plain.columns[list(found.broken)] < SLOW_DRIFT).all()
    return bool(slight and mended.imitation.lost > DETACHED)


def _with_own_mix(mended: Mended, rows: Rows, shares: Array) -> Mended:
    """The mended rows say more of the class mix than the intact columns' bins did."""
    chances = mended(rows.take(rows.typical(FITTING_ROWS)))
    return mended.tilted(class_ratios(chances, np.ones(len(chances)), shares / shares.sum()))


def _by_accuracy(readings: list[Reading], baseline: Baseline, rows: Rows) -> list[Reading]:
    some = rows.take(rows.typical(CHECKED_ROWS))
    credit, usual = (x.credit().values().T for x in (some, baseline.rows))

    def accuracy(reading: Reading) -> float:
        bias = baseline.weights @ (reading.on_reference * usual).sum(1)
        return float((reading.predict(some) * credit).sum(1).mean() - bias)

    return sorted(readings, key=accuracy)


def _calibration(baseline: Baseline, weighting: Weighting) -> Calibration:
    if weighting.ratios is not None:
        return baseline.calibration.tilted(weighting.ratios)
    if weighting.kind == "none":
        return baseline.calibration
    return Calibration.fitted(baseline.logits, baseline.y, baseline.weights * weighting.factors)


def _calibrated(baseline: Baseline, weighting: Weighting) -> Reading:
    calibration = _calibration(baseline, weighting)
    return Reading("calibrated", Calibrated(baseline, calibration), calibration(baseline.logits))
