"""Every route still gives the report that the first release gave."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from routes import ROUTES

RELEASED = json.loads((Path(__file__).parents[1] / "data" / "routes.json").read_text())
FIXED = ("verdict", "classes", "moved_views", "n_rows", "method", "kind", "loss", "level")
# The release computed these without the correction that labels or a reference give.
UNCORRECTED = ("prediction-powered", "reference")


def assert_same_interval(found, released):
    """To a small part of its width: the solver stops within its tolerance, in float32."""
    width = released["high"] - released["low"]
    assert found == pytest.approx(released, abs=0.05 * width + 1e-6)


def wording(sentences):
    return [re.sub(r"[-+]?\d[\d.e-]*\d|\d", "#", each) for each in sentences]


@pytest.mark.parametrize("name", ROUTES)
def test_the_report_is_the_releases(name):
    found, released = ROUTES[name]().to_dict(), RELEASED[name]
    assert [found[key] for key in FIXED] == [released[key] for key in FIXED]
    if name == "random labels, dependent":  # the release asked for the labels that it was given
        released["reasons"][0] = released["reasons"][0].partition(" A labelled")[0]
    if name == "sketch":  # the release did not say which figures rest on the sample
        assert found["notes"].pop().startswith("The risk rests on all")
    for key in "reasons", "notes":
        assert wording(found[key]) == wording(released[key])
    for ours, theirs in zip(*([each, *each["views"].values()] for each in (found, released))):
        assert_same_interval(ours["risk"], theirs["risk"])
        assert_same_interval(ours["accuracy"], theirs["accuracy"])
    width = np.ptp(released["class_prior_interval"], axis=1).max()
    for key in "class_prior", "class_prior_interval":
        np.testing.assert_allclose(found[key], released[key], atol=0.05 * width)
    np.testing.assert_allclose(found["dependence"], released["dependence"], atol=2e-3)
    sensitivity = pytest.approx(released["sensitivity"] or {}, rel=0.05, abs=1e-5)
    assert (found["sensitivity"] or {}) == sensitivity
    if released["method"] not in UNCORRECTED:
        np.testing.assert_allclose(found["confusion"], released["confusion"], atol=0.05 * width)
        for key in "gap", "separation", "conditioning":
            assert found[key] == pytest.approx(released[key], rel=0.01, abs=1e-4)
