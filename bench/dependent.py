"""Accuracy under real shifts with dependent views, beside the usual estimators."""

import copy
from itertools import product
from unittest import mock

import numpy as np
from peers import NANNYML, OUR_VERSIONS
from problems import arguments, header, show, true_figures
from scipy.special import softmax
from shifts import all_cases

import unrisk_fast as ur
from unrisk_fast._fit.reference import moved_views


def estimate(case, reference=None):
    return ur.estimate_risk(case.views, model=case.model, reference=reference or case.reference)


def table(cases):
    peers = OUR_VERSIONS | NANNYML
    header("data", "shift", "true", "ours", "interval", *peers)
    errors = []
    records = []
    for case in cases:
        risk, accuracy = true_figures([case.scores], case.y)
        report = estimate(case)
        chances = softmax(case.scores, axis=1)
        reference_chances = softmax(case.reference_scores, axis=1)
        others = [peer(chances, reference_chances, case.reference_y) for peer in peers.values()]
        errors.append(np.array([report.accuracy.value, *others]) - accuracy)
        holds_accuracy = report.accuracy.low <= accuracy <= report.accuracy.high
        holds_risk = report.risk.low <= risk <= report.risk.high
        records.append([holds_accuracy, holds_risk, abs(report.risk.value / risk - 1)])

        ours, *rest = (f"{error:+.3f}" for error in errors[-1])
        interval = f"{report.accuracy.low:.2f} to {report.accuracy.high:.2f}"
        if not holds_accuracy:
            interval += " (misses)"
        show(case.data_set, case.shift, accuracy, ours, interval, *rest)
    ours, *rest = np.abs(errors).mean(0)
    show("mean absolute error", "", "", ours, "", *rest)
    summary = "\ncovered: accuracy {:.0%}, risk {:.0%}; the risk is off by {:.0%}"
    print(summary.format(*np.mean(records, axis=0)))


def tuning(cases):
    """Chooses the mixture's two constants without each data set, and scores them on it."""
    grid = list(product((4, 8, 30), (0.25, 0.5, 0.75)))
    truths = np.array([true_figures([case.scores], case.y)[1] for case in cases])
    errors = np.empty((len(grid), len(cases)))
    for i, (freedom, believed) in enumerate(grid):
        with mock.patch.multiple(moved_views, STUDENT_FREEDOM=freedom, BELIEVED_MOVEMENT=believed):
            unfitted = {id(case.reference): copy.deepcopy(case.reference) for case in cases}
            values = [estimate(case, unfitted[id(case.reference)]).accuracy.value for case in cases]
        errors[i] = np.abs(values - truths)

    shipped = errors[grid.index((moved_views.STUDENT_FREEDOM, moved_views.BELIEVED_MOVEMENT))]
    names = np.array([case.data_set for case in cases])
    held_out = np.empty(len(cases))
    header("left out", "chosen constants", "their error", "the shipped constants' error")
    for name in dict.fromkeys(names):
        left_out = names == name
        best = errors[:, ~left_out].mean(1).argmin()
        held_out[left_out] = errors[best, left_out]
        show(name, grid[best], held_out[left_out].mean(), shipped[left_out].mean())
    show("all", "", held_out.mean(), shipped.mean())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (table, tuning)}
    flags = arguments(__doc__, parts=list(parts))
    for name in flags.only:
        parts[name](all_cases(flags.data, np.random.default_rng(0)))
