import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from synthetic import problem, shifted_features

import unrisk_fast as ur
from unrisk_fast._cli.main import main
from unrisk_fast._report.sentences import ADVICE, STATEMENTS
from unrisk_fast._report.shift_sentences import CAVEATS, CHANGES, SHIFT_ADVICE

ROOT = Path(__file__).parents[2]
DEPENDENT, Y = problem(rho=0.3)


def test_a_finding_is_data_and_in_the_json():
    (a, b, c), _ = problem()
    report = ur.estimate_risk({"eye": a, "ear": b, "nose": b + 0.7 * c})
    first = report.findings[0]
    assert (first.code, first.severity, first.views) == (
        "dependent_views",
        "unreliable",
        ("ear", "nose"),
    )
    assert first.details["correlation"] == report.dependence[1, 2]
    assert len(report.findings) == len(report.reasons + report.notes)
    stored = json.loads(json.dumps(report.to_dict()))["findings"][0]
    assert (stored["code"], stored["remedies"]) == ("dependent_views", ["reference", "labels"])


def sketched(**options):
    sketch = ur.RiskSketch(3)
    sketch.update(DEPENDENT)
    return sketch.estimate(**options)


def adapted():
    features, _, theta = shifted_features()
    return ur.adapt([features[0], features[1], features[1] + features[2] / 2], theta)


@pytest.mark.parametrize(
    ("run", "offered"),
    [
        (lambda: ur.estimate_risk(DEPENDENT), {"reference", "labels"}),
        (lambda: ur.estimate_risk(DEPENDENT, labels=(np.arange(50), Y[:50])), set()),
        (
            lambda: ur.estimate_risk(DEPENDENT, labels=([0], Y[:1]), random_labels=False),
            {"reference"},
        ),
        (lambda: ur.estimate_risk(DEPENDENT, method="lbfgs", reference=(DEPENDENT, Y)), {"labels"}),
        (lambda: ur.estimate_risk(DEPENDENT, reference=problem(seed=1)), {"labels"}),
        (sketched, {"reference", "labelled"}),
        (lambda: ur.monitor(DEPENDENT, rows=5000).windows[0].report, {"reference", "labels"}),
        (adapted, set()),
    ],
)
def test_only_remedies_that_the_call_has_and_lacks_are_offered(run, offered):
    reasons = run().reasons
    assert reasons and set(re.findall(r"(\w+)=", " ".join(reasons))) == offered


def test_the_command_line_spells_remedies_as_flags_and_leaves_names_alone(tmp_path, capsys):
    np.savez(tmp_path / "t.npz", **dict(zip(["kind= a", "kind= b", "kind= c"], DEPENDENT)))
    assert main(["estimate", str(tmp_path / "t.npz"), "--json"]) == 4
    reason = json.loads(capsys.readouterr().out)["reasons"][0]
    assert "view 'kind= " in reason and "--reference is needed, or --label" in reason
    assert "reference=" in ur.estimate_risk(DEPENDENT).reasons[0]


def test_a_pilot_is_offered_only_where_there_can_be_one(tmp_path, capsys):
    views, _ = problem(3, 60_000)
    views[0][:, 1] += 100
    np.save(tmp_path / "t.npy", views)
    assert main(["estimate", str(tmp_path / "t.npy"), "--json", "--no-second-pass"]) == 0
    first = json.loads(capsys.readouterr().out)["findings"][0]
    assert (first["code"], first["remedies"]) == ("saturated_moments", [])


def test_a_view_named_model_is_not_the_model():
    (a, b, c, d), _ = problem(3, 10_000, n_views=4)
    report = ur.estimate_risk({"model": a, "b": b, "c": c}, model=a + d)
    assert "view 'model' and model are" in report.reasons[0]


def test_what_changed_is_printed_once_however_it_is_worded():
    scores = DEPENDENT[0]
    report = ur.estimate_risk(model=scores, reference=ur.Reference(y=Y, model=scores))
    reworded = replace(report, shift=replace(report.shift, summary="All is as before."))
    for show in repr, ur.Report._repr_html_:
        assert show(report).count("Nothing has changed") == 1
        assert "Nothing has changed" not in show(reworded) and "Only the scores" in show(reworded)


def test_every_code_has_a_sentence_and_every_sentence_a_rule():
    source = "".join(path.read_text() for path in ROOT.glob("src/unrisk_fast/_[jl]*/*.py"))
    codes = {*STATEMENTS, *CHANGES, *CAVEATS}
    assert set(re.findall(r'Finding\(\s*"(\w+)"', source)) <= codes >= {*ADVICE, *SHIFT_ADVICE}
    assert [code for code in codes if f'"{code}"' not in source] == []


@pytest.mark.parametrize(("level", "factor"), [(0.8, 1.337), (0.99, 2.921)])
def test_students_factor_follows_the_level(level, factor):
    """Of 16 degrees of freedom, from a printed table; at 95% it is 2.120."""
    views, _ = problem(3, 5000)
    ours, usual = (ur.estimate_risk(views, method="lbfgs", level=x).risk for x in (level, 0.95))
    assert (ours.high - ours.low) / (usual.high - usual.low) == pytest.approx(factor / 2.12, 1e-3)
