"""How a changed column is put into words, and into a histogram."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unrisk_fast._data.features import FeatureTable
from unrisk_fast._judge.columns import change_in
from unrisk_fast._report.histograms import histogram

NO_TEXTS = FeatureTable.blank(0, 1)


def delays(tail, seed):
    """Most flights leave about on time, and the season decides how late the others are."""
    rng = np.random.default_rng(seed)
    return np.round(rng.normal(-3, 4, 2000) + (rng.random(2000) < 0.3) * rng.gamma(tail, 30, 2000))


@pytest.mark.parametrize("factor", [60, 1 / 60])
def test_another_unit_is_named_although_the_tail_has_changed_too(factor):
    change = change_in(delays(1, 0), factor * delays(1.5, 1), NO_TEXTS)
    assert change.code == "column_rescaled"
    assert change.details["factor"] == pytest.approx(factor, rel=0.2)


def test_a_longer_tail_or_a_placeholder_is_no_other_unit():
    before = delays(1, 0)
    assert change_in(before, delays(1.5, 1), NO_TEXTS).code == "column_range"
    with_placeholder = np.where(np.arange(2000) % 5 < 3, -999, before)
    assert change_in(before, with_placeholder, NO_TEXTS).code == "column_value"


def test_a_histogram_has_round_edges():
    before = np.linspace(-130, 870, 1000, endpoint=False)
    bars = histogram(before, before, NO_TEXTS)
    assert bars["bins"] == [str(edge) for edge in range(-200, 900, 100)]
    assert bars["now"] == pytest.approx(np.histogram(before, range(-200, 1000, 100))[0] / 1000)


def test_values_on_an_edge_count_above_it_and_every_title_is_exact():
    logged = np.arange(28, dtype=np.float32) / 20
    assert len(set(histogram(logged, logged, NO_TEXTS)["now"])) == 1
    years = np.arange(2000.0, 2021)
    assert histogram(years, years, NO_TEXTS)["bins"][:3] == ["2000", "2002", "2004"]
    assert histogram(years, 1250 * (years - 2000), NO_TEXTS)["bins"][:3] == ["0", "2k", "4k"]


@given(st.floats(-1e18, 1e18), st.integers(-20, 12))
def test_a_histogram_holds_every_row_at_any_scale(start, exponent):
    before = start + max(10.0**exponent, np.spacing(abs(start))) * np.arange(20)
    bars = histogram(before, before[::2], NO_TEXTS)
    assert len(bars["bins"]) <= 20 and sum(bars["before"]) == pytest.approx(1, abs=0.002)
