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
    peers, errors, inside = OUR_VERSIONS | NANNYML, [], []
    header("data", "shift", "true", "ours", "interval", *peers)
    for case in cases:
        (risk, accuracy), r = true_figures([case.scores], case.y), estimate(case)
        chances = softmax(case.scores, axis=1), softmax(case.reference_scores, axis=1)
        others = [peer(*chances, case.reference_y) for peer in peers.values()]
        errors.append(np.array([r.accuracy.value, *others]) - accuracy)
        inside.append(
            [
                r.accuracy.low <= accuracy <= r.accuracy.high,
                r.risk.low <= risk <= r.risk.high,
                abs(r.risk.value / risk - 1),
            ]
        )
        ours, *rest = (f"{error:+.3f}" for error in errors[-1])
        ends = f"{r.accuracy.low:.2f} to {r.accuracy.high:.2f}" + " (misses)" * (not inside[-1][0])
        show(case.data_set, case.shift, accuracy, ours, ends, *rest)
    ours, *rest = np.abs(errors).mean(0)
    show("mean absolute error", "", "", ours, "", *rest)
    print(
        "\ncovered: accuracy {:.0%}, risk {:.0%}; the risk is off by {:.0%}".format(
            *np.mean(inside, axis=0)
        )
    )


def tuning(cases):
    """Chooses the mixture's two constants without each data set, and scores them on it."""
    grid, errors = list(product((4, 8, 30), (0.25, 0.5, 0.75))), []
    for tails, freedom in grid:
        with mock.patch.multiple(moved_views, TAILS=tails, FREEDOM=freedom):
            unfitted = {id(case.reference): copy.deepcopy(case.reference) for case in cases}
            values = [estimate(case, unfitted[id(case.reference)]).accuracy.value for case in cases]
        errors.append([abs(v - true_figures([c.scores], c.y)[1]) for v, c in zip(values, cases)])
    errors, names = np.array(errors), np.array([case.data_set for case in cases])
    shipped, held_out = (
        errors[grid.index((moved_views.TAILS, moved_views.FREEDOM))],
        np.empty(len(cases)),
    )
    header("left out", "chosen (tails, freedom)", "its error", "the shipped constants' error")
    for name in dict.fromkeys(names):
        own = names == name
        best = errors[:, ~own].mean(1).argmin()
        held_out[own] = errors[best, own]
        show(name, grid[best], held_out[own].mean(), shipped[own].mean())
    show("all", "", held_out.mean(), shipped.mean())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (table, tuning)}
    flags = arguments(__doc__, parts=list(parts))
    for name in flags.only:
        parts[name](all_cases(flags.data, np.random.default_rng(0)))
