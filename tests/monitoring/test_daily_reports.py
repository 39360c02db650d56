"""What a daily job judges, keeps and pages for."""

import os
from pathlib import Path

import numpy as np
import pytest
from days import ROWS, START, accuracy, day, pd, reference, write, write_days
from scipy.special import softmax

import unrisk_fast as ur
from unrisk_fast._monitor.loop import Judge

LATE = "--labels late.csv --on id --label y"
VERSIONS = "--time ts --model-version version --reference old=m.ref --reference new=new.ref"


def label(*tables):
    pd.concat(tables)[["id", "y"]].to_csv("late.csv")


def states(timeline):
    return [window["state"] for window in timeline["windows"]]


def test_only_the_new_day_is_judged_and_it_has_the_history_of_the_others(job, monkeypatch):
    histories = []
    step = Judge.step
    monkeypatch.setattr(Judge, "step", lambda *args: histories.append(args[1]) or step(*args))
    label(day(0))
    for number in range(5):
        write_days([number], outage=number == 3)
        resumed = job(LATE)
        assert job.judged == [number]
    restored = histories[-1]
    assert job(f"{LATE} --html a.html") == resumed == job.fresh(f"{LATE} --html b.html")
    assert len(Path("a.html").read_text()) == len(Path("b.html").read_text())
    assert restored.n_windows == 4 and np.isnan(restored.normal.statistics).any()
    np.testing.assert_equal(restored.to_stored(), histories[-1].to_stored())


def test_late_labels_reach_an_old_window_and_only_the_windows_after_it(job):
    write_days(range(12))
    before = job()["windows"]
    label(day(8))
    after = job(LATE)
    assert job.judged == [8, 9, 10, 11]
    assert after == job.fresh(LATE)
    assert after["windows"][:8] == before[:8]
    assert after["windows"][10]["report"] != before[10]["report"]
    assert job(LATE) == after == job() and job.judged == []


def test_a_window_keeps_its_labels_when_they_or_its_log_have_gone(job):
    write_days(range(5))
    label(day(0), day(2))
    job(LATE)
    os.remove("logs/0.csv")
    label(day(1), day(2)[:10])
    assert [window["n_labels"] for window in job(LATE)["windows"]] == [ROWS, ROWS, ROWS, 0, 0]


def test_labels_that_a_backfill_puts_in_a_column(job):
    write("0.csv", day(0).assign(truth=day(0).y))
    write_days(range(1, 5))
    job("--label truth")
    write("1.csv", day(1).assign(truth=day(1).y))
    assert job("--label truth") == job.fresh("--label truth")


def test_the_checkpoint_grows_by_a_report_a_day(job):
    sizes = []
    for days in range(17), range(17, 25):
        write_days(days)
        job()
        sizes.append(os.path.getsize("job"))
    assert (sizes[1] - sizes[0]) / 8 < os.path.getsize("logs/0.csv") / 15


def test_other_alerts_judge_again_the_days_whose_logs_remain(job):
    write_days(range(5))
    job()
    job.flags = "--reference m.ref --time ts --alert cost>0.01 --cost 0,1,5,0 --sample-size 500"
    os.rename("logs/0.csv", "aside.csv")
    assert states(job()) == ["fine"] + 4 * ["alert"] and job.code == 3
    os.rename("aside.csv", "logs/0.csv")
    assert job() == job.fresh()
    assert job("--every 1w") is None and "other options (every was" in job.said


def test_an_outage_pages_in_the_runs_that_find_it(job):
    codes = []
    for number, outage in enumerate([False, True, True, False]):
        write_days([number], outage=outage)
        for _ in range(2):
            job()
            codes.append(job.code)
    assert codes == [0, 0, 3, 0, 3, 0, 0, 0]
    write("4.csv", day(4, 5))
    assert states(job())[-1] == "too few rows" and job.code == 0
    label(day(0).assign(y=np.arange(ROWS) % 2))
    assert states(job(LATE))[0] == "alert" and job.code == 3
    assert "new since the last run: alert in 2025-03-01" in job.said


def test_an_old_window_pages_again_only_for_an_alert_that_it_has_not_raised(job):
    write("0.csv", day(0, outage=True), day(1))
    estimate = job()["windows"][0]["report"]["accuracy"]
    barely_passed = estimate["value"] - 0.002
    for limit, state in (barely_passed, "cannot tell"), (0.75, "alert"):
        job.flags = f"--reference m.ref --time ts --alert accuracy<{limit}"
        assert states(job())[0] == state and job.code == 0


def test_a_checkpoint_is_no_more_readable_than_the_labels(job):
    write_days([0])
    label(day(0))
    os.chmod("late.csv", 0o600)
    assert job(LATE) and not os.stat("job").st_mode & 0o077


def test_an_alert_is_not_lost_with_a_run_that_fails(job, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    write_days([0], outage=True)
    with monkeypatch.context() as patch:
        patch.setattr("unrisk_fast._jobs.files.save_windows_table", full)
        job("--csv out.csv --checkpoint-every 0")
    assert job.code == 5
    assert job() and job.code == 3


def test_the_exit_code_follows_the_status_past_a_short_last_window(job):
    job.flags = "--reference m.ref --time ts --last 1"
    write("0.csv", day(0, outage=True), day(1, 5))
    for run in job.fresh, job:
        assert run()["status"].startswith("ALERT") and job.code == 3


def test_a_feed_that_has_stopped(job, monkeypatch):
    write("0.csv", day(0), day(1), day(40, 1))
    for now, code in (3.5, 0), (4.5, 4), (4.6, 4):
        monkeypatch.setattr("time.time", lambda now=now: START.timestamp() + now * 86_400)
        status = job("--max-age 2d")["status"]
        assert job.code == code
    assert status.startswith("CANNOT TELL: no row has come since 2025-03-02T23:5")
    assert job("--max-age soon") is None and "--max-age must be" in job.said


@pytest.mark.parametrize(
    ("small_shop", "last_rows", "is_silent"),
    [
        ([200, 200, 200, 0], 300, True),
        ([200, 200, 200, 0], 60, False),  # The day has only begun.
        ([200, 0, 200, 0], 300, False),  # It has paused before.
        ([5, 5, 5, 0], 300, False),
        ([200] + 16 * [0], 300, False),  # It has closed.
    ],
)
def test_a_segment_that_falls_silent(job, small_shop, last_rows, is_silent):
    job.flags = "--reference m.ref --time ts --segment shop"
    for number, n_rows in enumerate(small_shop):
        n_large = last_rows if number == len(small_shop) - 1 else 300
        shops = ["small"] * n_rows + ["large"] * n_large
        write(f"{number}.csv", day(number, len(shops)).assign(shop=shops))
    assert ("silent: 'small'" in job()["status"]) == is_silent
    assert job.code == (4 if is_silent else 0)


def test_a_silent_segment_is_noticed_a_day_later_in_short_windows(job, monkeypatch):
    job.flags = "--reference m.ref --time ts --segment shop --every 1h"
    table = day(0, 1440).assign(shop=720 * ["small", "large"])
    from_the_future = day(9, 1).assign(shop="large")
    write("0.csv", table[(table.shop == "large") | (table.index < 300)], from_the_future)
    assert "silent: 'small'" in job()["status"] and job.code == 4
    assert job() and job.code == 0
    monkeypatch.setattr("time.time", lambda: START.timestamp() + 86_400)
    assert "silent: 'small'" in job("--max-age 6h")["status"] and job.code == 4


def retrained(table):
    """It reads a and a new column, and is right on about 63% of the rows."""
    score = 1 / (1 + np.exp(-0.6 * table.a))
    return table.assign(score=score, d=np.cos(table.id), version="new")


def test_each_version_is_judged_by_its_own_reference(job):
    job.flags = VERSIONS
    references = {"old": ur.Reference.load("m.ref")}
    references["new"] = reference(retrained(day(-1, 3000, seed=1)), "ad")
    references["new"].save("new.ref")
    parts = [day(0), day(1), retrained(day(1, seed=1)), retrained(day(2))]
    parts[:2] = [part.assign(version="old") for part in parts[:2]]
    for number, part in enumerate(parts):
        write(f"{number}.parquet", part)
        resumed = job()
    table = pd.concat(parts, ignore_index=True)
    options = {"model": table.score, "features": table, "times": table.ts, "every": "1d"}
    timeline = ur.monitor(**options, reference=references, versions=table.version)
    assert resumed == job.fresh() == timeline.to_dict() | {"skipped_rows": 0}
    assert timeline.to_frame().version.tolist() == ["old", "old", "new", "new"]
    assert states(resumed) == 4 * ["fine"]
    estimates = [window.report.accuracy.value for window in timeline.windows]
    assert estimates == pytest.approx([*map(accuracy, parts)], abs=0.05)
    with pytest.raises(ur.InputError, match="versions 'new', but reference= is only for 'old'"):
        ur.monitor(**options, reference={"old": references["old"]}, versions=table.version)
    with pytest.raises(ur.InputError, match="needs versions="):
        ur.monitor(**options, reference=references)


@pytest.mark.parametrize("broken", ["a", "b"])
def test_the_status_is_that_of_the_version_that_is_worst_off(job, broken):
    job.flags = "--reference m.ref --time ts --model-version version"
    write("0.csv", *(day(0, outage=name == broken).assign(version=name) for name in "ab"))
    assert job()["status"].startswith("ALERT") and job.code == 3


@pytest.mark.parametrize("flags", [VERSIONS, "--time ts --reference new.ref"])
def test_a_retrained_model_keeps_the_old_windows(job, flags):
    job.flags = "--time ts --reference m.ref"
    write_days(range(5))
    before = job()["windows"]
    reference(retrained(day(-1, 3000, seed=1)), "ad").save("new.ref")
    job.flags = flags
    assert job()["windows"] == before
    write("5.csv", retrained(day(5)))
    timeline = job()
    assert job.judged == [5] and job.code == 0 and timeline["windows"][:5] == before
    assert timeline["baseline"]["value"] < 0.7

    label(day(0))
    first = job(LATE)["windows"][0]
    assert first["estimated"]["accuracy"] == before[0]["report"]["accuracy"]
    assert first["measured"]["accuracy"]["value"] == pytest.approx(accuracy(day(0)), abs=0.01)
    assert job.code == 0


def test_a_model_with_a_new_class_keeps_the_old_windows(job):
    def with_three_classes(table):
        scores = softmax(2 * table[[*"abc"]].to_numpy(), axis=1)
        y = (np.log(scores) + np.random.default_rng(0).gumbel(size=scores.shape)).argmax(1)
        columns = {f"score_{name}": scores[:, name] for name in range(3)}
        return table.drop(columns="score").assign(**columns, y=y), scores

    job.flags = "--time ts --reference m.ref"
    write_days(range(2))
    before = job()["windows"]
    table, scores = with_three_classes(day(-1, 3000))
    ur.Reference(y=table.y, model=scores, features=table[[*"abc"]]).save("m.ref")
    table, scores = with_three_classes(day(2))
    write("2.csv", table)
    label(table)
    *old, new = job(LATE)["windows"]
    truth = np.mean(scores.argmax(1) == table.y)
    assert old == before and new["measured"]["accuracy"]["value"] == pytest.approx(truth, abs=0.01)


@pytest.mark.parametrize(
    "flags",
    [
        "--reference m.ref --reference m.ref",
        "--reference a=m.ref --reference b=m.ref",
        "--reference a=m.ref --reference a=m.ref --model-version version",
    ],
)
def test_a_second_reference_needs_a_version(job, flags):
    job.flags = f"--time ts {flags}"
    write_days([0])
    assert job() is None and "--model-version" in job.said


def test_a_regression_resumes_too(job):
    def priced(table):
        noise = np.random.default_rng(table.id[0] % 97).normal(size=len(table))
        return table.assign(score=50 + 9 * table.a - 4 * table.b, y=50 + 9 * table.a + noise)

    job.flags = "--reference m.ref --time ts"
    reference(priced(day(-1, 1000))).save("m.ref")
    label(priced(day(0)))
    for number in range(2):
        write(f"{number}.csv", priced(day(number)))
        resumed = job(LATE)
    assert job.judged == [1] and resumed == job.fresh(LATE)
    assert "mae" in resumed["past_errors"]
