"""Intervals that rest on labels or on a reference, where their formulas have closed forms."""

import numpy as np
import pytest
from synthetic import problem, rows_of

import unrisk_fast as ur


def test_labels_that_never_vary_still_leave_the_guess_its_weight():
    """Every labelled row is right, and the views know that one row in ten is a plain error."""
    (a, b, c), y = problem(2, signal=12)
    model = np.where(np.arange(len(y)) % 10, y, 1 - y)
    report = ur.estimate_risk([a, b, c], model=model, labels=(np.arange(1, 6), y[1:6]))
    assert report.accuracy.low == pytest.approx(0.9 - 1.96 * np.sqrt(1.5 / 4 / 5), abs=0.02)


def test_a_reference_that_is_the_rows_leaves_the_floor_of_doubt():
    views, y = problem(3, 40_000, rho=0.5)
    estimate = ur.estimate_risk(views, reference=(views, y)).accuracy
    spread = np.sqrt(estimate.value * (1 - estimate.value))
    sampling = spread / np.sqrt(len(y))
    floor = 0.14 * np.sqrt(0.02) * spread
    assert estimate.high - estimate.value == pytest.approx(
        1.96 * np.hypot(sampling, floor), rel=0.03
    )


def test_a_large_change_since_the_reference_is_doubted_by_a_tenth():
    views, y = problem(3, 20_000, rho=0.5, signal=6)
    reference = rows_of(views, slice(10_000))
    rows = rows_of(views, slice(10_000, None))
    rows[0] = rows[0] + [60, 0, 0]
    estimate = ur.estimate_risk(rows, reference=(reference, y[:10_000])).accuracy
    assert estimate.high - estimate.value > 1.96 * 0.1 * (1 - estimate.value)
