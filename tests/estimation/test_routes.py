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
CLOSE = 0.12
REWORDED = re.compile("[Tt]he reference|The estimate rests|The intervals rest|labels contradict")


def assert_same_interval(found, released, widest, close):
    """To a small part of its width, as the solver stops within its tolerance. The release's held
    the distribution's mean, but not always these rows' own, and ignored dependence."""
    width = released["high"] - released["low"] + 1e-6
    assert found["value"] == pytest.approx(released["value"], abs=close * width)
    assert 0.95 < (found["high"] - found["low"] + 1e-6) / width < widest


def wording(sentences):
    return [re.sub(r"[-+]?\d([\d.e-]*\d)?", "#", each) for each in sentences]


@pytest.mark.parametrize("name", ROUTES)
def test_the_report_is_the_releases(name):
    found, released = ROUTES[name]().to_dict(), RELEASED[name]
    assert [found[key] for key in FIXED] == [released[key] for key in FIXED]
    if name == "random labels, dependent":  # the release asked for the labels that it was given
        released["reasons"][0] = released["reasons"][0].partition(" A labelled")[0]
    if name == "sketch":  # the release did not say which figures rest on the sample
        assert found["notes"].pop().startswith("The risk rests on all")
    if name == "dependent":  # the release blamed weak views for the width too
        released["reasons"].pop()
    for key in "reasons", "notes":
        ours = [x for x in wording(found[key]) if not REWORDED.search(x)]
        assert ours == [x for x in wording(released[key]) if not REWORDED.search(x)]
        assert len(found[key]) == len(released[key])
    widest = 3 if name == "dependent" else 1.05 if released["method"] in UNCORRECTED else 1.5
    close = 2 * CLOSE if name == "random labels, dependent" else CLOSE  # they refit the guide
    for ours, theirs in zip(*([each, *each["views"].values()] for each in (found, released))):
        assert_same_interval(ours["risk"], theirs["risk"], widest, close)
        assert_same_interval(ours["accuracy"], theirs["accuracy"], widest, close)
    width = np.ptp(released["class_prior_interval"], axis=1).max()
    np.testing.assert_allclose(found["class_prior"], released["class_prior"], atol=close * width)
    np.testing.assert_allclose(found["dependence"], released["dependence"], atol=0.01)
    assert (found["sensitivity"] is None) == (released["sensitivity"] is None)
    for key in ("risk", "accuracy") if found["sensitivity"] else ():
        r, slope = found["sensitivity"]["correlation"], released["sensitivity"][key] / 0.02
        assert found["sensitivity"][key] * (1 - r) / r == pytest.approx(slope, rel=0.25, abs=1e-3)
    if released["method"] not in UNCORRECTED:
        np.testing.assert_allclose(found["confusion"], released["confusion"], atol=close * width)
        for key in "gap", "separation", "conditioning":
            assert found[key] == pytest.approx(released[key], rel=0.02, abs=1e-4)
