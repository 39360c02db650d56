"""One long text in a list must not give every cell its length."""

import tracemalloc

import numpy as np
import pytest

import unrisk_fast as ur

N_ROWS = 2000
LONG = "x" * 100_000  # At four bytes a character in every row, this would take 800 MB.
SCORES = np.random.default_rng(0).normal(size=N_ROWS)
TEXTS = [LONG, *["a", "b"] * (N_ROWS // 2)][:N_ROWS]
Y = SCORES > 0
CALLS = {
    "a feature": lambda: ur.Reference(y=Y, model=SCORES, features={"text": TEXTS}),
    "rows of features": lambda: ur.Reference(y=Y, model=SCORES, features=[[1, x] for x in TEXTS]),
    "votes": lambda: ur.rate_voters([TEXTS] * 3),
    "segments": lambda: ur.monitor([SCORES] * 3, segments=TEXTS),
}
REFUSED = {
    "labels": lambda: ur.Reference(y=TEXTS, model=SCORES),
    "times": lambda: ur.monitor([SCORES] * 3, times=TEXTS, every="1d"),
    "weights": lambda: ur.estimate_risk([SCORES] * 3, weights=TEXTS),
    "scores": lambda: ur.estimate_risk([[[x, 1.0] for x in TEXTS]] * 3),
}


@pytest.mark.parametrize("argument", CALLS | REFUSED)
def test_a_long_text_takes_no_room_in_the_other_rows(argument):
    tracemalloc.start()
    try:
        if argument in CALLS:
            CALLS[argument]()
        else:
            with pytest.raises(ur.InputError, match="row 0"):
                REFUSED[argument]()
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()
