"""A long window's sample, whose blocks grow and whose features are coded only as they enter."""

import numpy as np
import pytest

from unrisk_fast._check.batches import By
from unrisk_fast._check.features import FeatureColumns
from unrisk_fast._check.gate import read_scores
from unrisk_fast._monitor.split import Key, Split
from unrisk_fast._monitor.windows import Windows

N_ROWS = 70_000
SAMPLE = 2000


def logged(bias):
    """The first feature is the row's position, and the second is its score."""
    scores = np.random.default_rng(0).normal(bias, size=N_ROWS)
    shops = np.array(["north", "south", "web"], object)[np.arange(N_ROWS) % 3]
    features = {"place": np.arange(N_ROWS), "score": scores, "shop": shops}
    return read_scores(None, model=scores, features=features, kind="logits")


def sample_of(scores, batch_rows):
    windows = Windows(Split(rows=N_ROWS), SAMPLE)
    for start in range(0, N_ROWS, batch_rows):
        windows.add(scores.subset(slice(start, start + batch_rows)), By(), None)
        windows.take_in()
    return windows.summary(Key()).sample


@pytest.mark.parametrize("bias", [0, -2.5], ids=["balanced", "a rare class"])
def test_the_sample_is_fair_however_the_rows_were_cut(bias):
    scores = logged(bias)
    sample = sample_of(scores, N_ROWS)
    assert (sample.stands_for is None) == (bias == 0)
    places, logits, _ = sample.features.cells.T
    assert len(set(places)) == len(sample) == pytest.approx(SAMPLE, rel=0.1)
    np.testing.assert_allclose(2 * sample.scores[:, 0, 1], logits, rtol=1e-5)
    shares = np.histogram(places, 5, (0, N_ROWS), weights=sample.mass)[0] / sample.mass.sum()
    np.testing.assert_allclose(shares, 0.2, atol=0.05)
    assert set(sample.features.common_spellings.values()) == {"north", "south", "web"}

    for batch_rows in 700, 5000, 33_333:
        other = sample_of(scores, batch_rows)
        np.testing.assert_array_equal(other.features.cells, sample.features.cells)
        np.testing.assert_array_equal(other.mass, sample.mass)


def test_most_rows_of_a_long_window_are_never_coded(monkeypatch):
    coded = FeatureColumns.coded
    tables = []
    monkeypatch.setattr(FeatureColumns, "coded", lambda x: tables.append(coded(x)) or tables[-1])
    sample_of(logged(0), 9000)
    assert sum(len(table.cells) for table in tables) < N_ROWS / 3
