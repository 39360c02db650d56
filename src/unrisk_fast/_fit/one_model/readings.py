"""From the explanation of a shift to the class probabilities that follow from it."""

from dataclasses import dataclass, replace

import numpy as np

from ..._check.rows import Rows
from ..._core.arrays import Array
from ..._summarise.summary import Summary
from ..shift.moved_views import FITTING_ROWS
from ..shift.reference import ReferenceFit
from .baseline import Baseline
from .calibration import Calibration, class_ratios
from .drift import Reading
from .explain import SLIGHT_DRIFT, Explanation, explain
from .fit import CHECKED_ROWS, OneModel
from .mending import Mended
from .weightings import Weighting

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
    found = explain(baseline, sample)
    if found.rival:
        as_broken = _mended(baseline, sample, found.rival)
        if all(x.world < 0.5 for x in as_broken.channels.values()):
            found = replace(found.rival, rival=replace(found, rival=None))
    calm = _calibrated(baseline, found)
    if found.kind in ("none", "class mix", "selection"):
        doubted = found.rival and any(x.world < 1 - REFUTED for x in as_broken.channels.values())
        rivals = [Reading("broken", as_broken, baseline.chances)] if doubted else []
        return OneModel(summary.population(), baseline, found, calm, rivals=rivals)
    # These readings need the features, and their doubt outweighs the noise of a sample.
    population = replace(summary, replay=None).population()
    if found.broken:
        mended = as_broken if found.rival else _mended(baseline, sample, found)
        rivals = []
        if (ratios := found.weighting.ratios) is not None:
            # The mended rows say more of the class mix than the intact columns' bins did.
            rivals, some = (
                [calm._replace(name="mix", predict=mended)],
                sample.take(sample.typical(FITTING_ROWS)),
            )
            more = class_ratios(
                mended(some),
                np.ones(len(some)),
                ratios * baseline.shares / (ratios @ baseline.shares),
            )
            mended = mended.tilted(more)
        rivals += [calm._replace(name="channel", predict=each) for each in mended.extremes()]
        if any(channel.world > REFUTED for channel in mended.channels.values()):
            rivals.append(calm._replace(name="world"))
        return OneModel(
            population, baseline, found, calm._replace(name="mended", predict=mended), rivals=rivals
        )
    readings = reference.drifted.readings(sample, found.weighting.factors)
    # If the scores alone have changed, the inputs still say what they did of the class.
    same_inputs = [calm._replace(name="inputs", predict=FromInputs(baseline))] * found.same_inputs
    if found.drift < SLIGHT_DRIFT:
        return OneModel(population, baseline, found, calm, readings, same_inputs)
    some = sample.take(sample.typical(CHECKED_ROWS))
    credit, usual = (x.credit().values().T for x in (some, baseline.rows))

    def accuracy(reading: Reading) -> float:
        bias = baseline.weights @ (reading.on_reference * usual).sum(1)
        return float((reading.predict(some) * credit).sum(1).mean() - bias)

    low, median, high = sorted(readings, key=accuracy)
    return OneModel(population, baseline, found, median, [low, high], same_inputs)


def _calibration(baseline: Baseline, weighting: Weighting) -> Calibration:
    if weighting.ratios is not None:
        return baseline.calibration.tilted(weighting.ratios)
    if weighting.kind == "none":
        return baseline.calibration
    return Calibration.fitted(baseline.logits, baseline.y, baseline.weights * weighting.factors)


def _calibrated(baseline: Baseline, found: Explanation) -> Reading:
    calibration = _calibration(baseline, found.weighting)
    return Reading("calibrated", Calibrated(baseline, calibration), calibration(baseline.logits))


def _mended(baseline: Baseline, rows: Rows, found: Explanation) -> Mended:
    return Mended.fitted(baseline, rows, found, _calibration(baseline, found.weighting))
