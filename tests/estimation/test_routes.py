"""Every route gives the figures that the latest release gave. Sentences may be reworded, and
the intervals from views may be wider."""

import json
from pathlib import Path

import pytest
from one_model_routes import ROUTES as OF_ONE_MODEL
from routes import ROUTES, figures_of

RELEASED = json.loads((Path(__file__).parents[1] / "data" / "routes.json").read_text())
SENTENCES = {"reasons", "notes", "summary", "status", "message"}
# Solvers stop within a tolerance, and each instruction set rounds float32 sums in its own way.
SHARE_OF_WIDTH = 0.02
MOST_WIDENING = 3.5
OTHER_FIGURES = {"rel": 0.02, "abs": 2e-3}


def assert_same(ours, released, path="", may_widen=False):
    if path.endswith("/conditioning") and ours is None:  # The release gave one without views too.
        assert released is None or released["lambda"] is None, path
    elif isinstance(released, dict) and released.keys() == {"value", "low", "high"}:
        width = released["high"] - released["low"]
        if may_widen:
            assert ours["high"] - ours["low"] < MOST_WIDENING * width + 1e-6, path
            low = max(ours["low"], released["low"])
            high = min(ours["high"], released["high"])
            ours = ours | {"low": low, "high": high}
        assert ours == pytest.approx(released, abs=SHARE_OF_WIDTH * width + 1e-6), path
    elif isinstance(released, dict):
        for key in released.keys() - SENTENCES:
            assert_same(ours[key], released[key], f"{path}/{key}", may_widen)
    elif may_widen and path.endswith("/class_prior_interval"):
        for (low, high), ends in zip(ours, released, strict=True):
            assert_same([max(low, ends[0]), min(high, ends[1])], ends, path)
    elif isinstance(released, list):
        assert len(ours) == len(released), path
        for i, pair in enumerate(zip(ours, released)):
            assert_same(*pair, f"{path}/{i}", may_widen)
    elif isinstance(released, float):
        assert ours == pytest.approx(released, **OTHER_FIGURES), path
    else:
        assert ours == released, path


@pytest.mark.parametrize("name", ROUTES)
def test_views_give_the_released_figures(name):
    assert_same(figures_of(ROUTES[name]()), RELEASED[name], may_widen=True)


@pytest.mark.parametrize("name", OF_ONE_MODEL)
def test_one_model_gives_the_released_figures(name):
    pytest.importorskip("sklearn")
    assert_same(figures_of(OF_ONE_MODEL[name]()), RELEASED[name])
