"""Whatever happens to the logs of a daily job, each row counts once."""

import gzip
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from days import ROWS, START, day, pd, write, write_days

from unrisk_fast._monitor import disk_cache, split
from unrisk_fast._monitor.lock import taking_turns
from unrisk_fast._monitor.windows import Windows

LATE = "--labels late.csv --on id --label y"


def compress(name, to):
    Path("logs", to).write_bytes(gzip.compress(Path("logs", name).read_bytes()))
    os.remove(f"logs/{name}")


def convert():
    write("0.parquet", day(0))
    os.remove("logs/0.csv")


def compact():
    write("0-1.parquet", day(0), day(1))
    os.remove("logs/0.csv")
    os.remove("logs/1.csv")


HARMLESS = {
    "deleted": lambda: os.remove("logs/0.csv"),
    "touched": lambda: os.utime("logs/0.csv", (0, 0)),
    "renamed": lambda: os.rename("logs/0.csv", "logs/z.csv"),
    "compressed": lambda: compress("0.csv", "0.csv.gz"),
    "converted": convert,
    "compacted": compact,
    "exported in another order": lambda: write("0.csv", day(0)[::-1]),
    "rotated": lambda: compress("0.csv", "0.csv.2.gz"),
    "joined by an unfinished file": lambda: write("4.csv.tmp", day(4)),
    "emptied": lambda: write("0.csv", day(0)[:0]),
}


@pytest.mark.parametrize("event", HARMLESS)
def test_the_same_rows_are_not_judged_again(job, event):
    write_days(range(4))
    before = job()
    HARMLESS[event]()
    assert job() == before and job.judged == []


CHANGES = {
    "appended to": lambda: write("4.csv", day(4), day(4, 200, seed=1)),
    "an old log appended to": lambda: write("0.csv", day(0), day(0, 200, seed=1)),
    "backfilled": lambda: write("1.csv", day(1, 250, seed=1)),
    "backfilled under a new name": lambda: (
        os.remove("logs/1.csv"),
        write("1b.csv", day(1, outage=True)),
    ),
    "backfilled with fewer rows under a new name": lambda: (
        os.remove("logs/1.csv"),
        write("1b.csv", day(1, 200, seed=1)),
    ),
    "late rows in a new log": lambda: write("5.csv", day(0, 9, seed=1), day(5)),
    "a new log that sorts first": lambda: write("0/more.csv", day(4, 200, seed=1)),
    "grown and then rotated": lambda: (
        write("4.csv", day(4), day(4, 200, seed=1)),
        compress("4.csv", "4-old.csv.gz"),
        write("4.csv", day(5)),
    ),
    "given its right day": lambda: write("3.csv", day(2, seed=1)),
}


@pytest.mark.parametrize("event", CHANGES)
def test_changed_rows_give_what_a_fresh_run_gives(job, event):
    write_days(range(5))
    job()
    CHANGES[event]()
    assert job() == job.fresh()


@pytest.mark.parametrize("n_cut", [15, 60])
def test_a_last_line_that_was_cut_short_is_read_again(job, n_cut):
    write("0.csv", day(0)[["ts", "y", *"abc", "score"]])
    whole = Path("logs/0.csv").read_bytes()
    Path("logs/0.csv").write_bytes(whole[: whole.index(b"\n", 30_000) - n_cut])
    assert job() and ("unfinished" in job.said) == (n_cut == 60)
    Path("logs/0.csv").write_bytes(whole)
    assert job() == job.fresh()


def test_a_bad_row_before_an_unfinished_line_is_refused(job):
    write_days([0])
    with Path("logs/0.csv").open("a") as file:
        file.write("1,2\n3")
    assert job() is None and f"row {ROWS + 1}" in job.said


def test_a_log_that_is_rotated_between_runs_is_read_to_its_end(job):
    write("app.csv", day(0)[:400])
    job()
    write("app.csv.1", day(0))
    write("app.csv", day(1))
    assert job.rows() == [ROWS, ROWS]
    assert job.fresh() is None and "app.csv.1 holds a table" in job.said


@pytest.mark.parametrize("parts", [[slice(None)], [slice(250), slice(250, None)]])
def test_a_copy_or_a_compaction_is_refused_until_the_originals_have_gone(job, parts):
    for number, part in enumerate(parts):
        write(f"{number}.csv", day(0)[part])
    job()
    write("all.parquet", day(0)[::-1])
    assert job("--checkpoint-every 0") is None
    assert "all.parquet repeats the rows of 'logs/0.csv'" in job.said
    for path in Path("logs").glob("*.csv"):
        path.unlink()
    assert job.rows() == [ROWS]


def test_two_logs_of_a_stuck_model_are_no_copies(job):
    for seed in range(2):
        write(f"{seed}.csv", day(0, seed=seed).assign(score=0.37, ts=START))
    assert job.rows() == [2 * ROWS]


@pytest.mark.parametrize("name", ["today.csv", "{}.csv"])
def test_logs_that_go_as_soon_as_they_are_read_add_up(job, name):
    table = pd.concat(map(day, range(2)))
    for start in range(0, 2 * ROWS, 250):
        for old in Path("logs").glob("*"):
            old.unlink()
        write(name.format(start), table[start : start + 250])
        resumed = job()
    write(name.format(start), table)
    assert resumed == job.fresh()


def test_a_log_that_holds_only_the_latest_days(job):
    for last in range(2, 6):
        write("recent.parquet", day(last - 2), day(last - 1), day(last))
        assert job.rows() == [ROWS] * (last + 1)
    assert job.judged == [5]


def test_a_few_late_rows_do_not_replace_a_day_whose_log_has_gone(job):
    write_days(range(5))
    report = job()["windows"][0]["report"]
    os.remove("logs/0.csv")
    write("5.csv", day(0, 9, seed=1), day(5))
    first = job()["windows"][0]
    assert (first["n_rows"], first["report"]) == (ROWS + 9, report)


def test_a_log_that_comes_back_is_not_counted_again(job):
    write_days(range(2))
    before = job()
    os.rename("logs/0.csv", "aside.csv")
    job()
    os.rename("aside.csv", "logs/0.csv")
    assert job() == before


@pytest.mark.parametrize("stray", ["1970-01-01", "2026-07-01", "2200-01-01"])
def test_a_stray_time_is_named_and_stops_no_daily_job(job, stray):
    write_days(range(2))
    job()
    table = day(2)
    table.loc[5, "ts"] = pd.Timestamp(stray)
    write("2.csv", table)
    assert job.fresh() is None and f"{stray} in logs/2.csv" in job.said
    timeline = job()
    assert [window["n_rows"] for window in timeline["windows"]] == [ROWS, ROWS, ROWS - 1]
    assert f"{stray} in logs/2.csv" in timeline["notes"][-1]
    write_days([2])
    assert job() == job.fresh()


def test_windows_by_rows_keep_their_rows_whatever_the_logs_are_called(job):
    job.flags = f"--reference m.ref --rows {ROWS} --alert accuracy<0.75"
    days = [day(0), day(1), day(2).assign(y=np.arange(ROWS) % 2)]
    write("c.csv", days[0][:400])
    write("e.csv", days[0][400:], days[1])
    job()
    write("a.csv", days[2])
    os.remove("logs/c.csv")
    pd.concat(days)[["id", "y"]].to_csv("late.csv")
    windows = job(LATE)["windows"]
    assert [window["n_labels"] for window in windows] == [200, ROWS, ROWS]
    for window, table in zip(windows[1:], days[1:]):
        truth = np.mean((table.score > 0.5) == table.y)
        assert window["measured"]["accuracy"]["value"] == pytest.approx(truth, abs=0.01)

    write("e.csv", days[0][400:], days[1], day(3, 300))
    assert job.rows() == [ROWS, ROWS, ROWS, 300]
    write("a.csv", days[2][:500])
    assert job.rows() == [ROWS, ROWS, 500, 300]
    os.remove("logs/a.csv")
    write("a.parquet", days[2][:500])
    assert job.rows() == [ROWS, ROWS, 500, 300]


def test_a_label_waits_for_its_row(job):
    write_days([0])
    day(1)[["id", "y"]].to_csv("late.csv")
    assert job(LATE)["windows"][0]["n_labels"] == 0 and "no id in it is in" in job.said
    write_days([1])
    assert [window["n_labels"] for window in job(LATE)["windows"]] == [0, ROWS]


def test_an_interrupted_backfill_resumes(job, monkeypatch):
    write_days(range(5))
    job()
    write("1.csv", day(1, 400, seed=1))
    write_days([5, 6])
    add = Windows.add

    def stop_at_the_last(windows, scores, by, labels, origin):
        if origin.endswith("6.csv"):
            raise KeyboardInterrupt
        add(windows, scores, by, labels, origin)

    with monkeypatch.context() as patch:
        patch.setattr(Windows, "add", stop_at_the_last)
        assert job("--checkpoint-every 0") is None
    assert job() == job.fresh()


def test_a_second_run_waits_and_then_sees_what_the_first_did(job):
    write_days([0], outage=True)
    line = f"monitor logs --model score {job.flags} --checkpoint job --json"
    command = [sys.executable, "-m", "unrisk_fast", *line.split()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with taking_turns("job", pytest.fail):
        second = subprocess.Popen(command, **pipes)
        assert "waiting for another run" in second.stderr.readline()
        job.fresh("--checkpoint first")
        os.rename("first", "job")
    out, _ = second.communicate()
    assert (job.code, second.returncode) == (3, 0)
    assert json.loads(out)["windows"][0]["n_rows"] == ROWS
    assert sorted(os.listdir()) == ["job", "logs", "m.ref"]


def test_runs_never_overlap(tmp_path):
    def count():
        for _ in range(50):
            with taking_turns(str(path), str):
                path.write_text(str(int(path.read_text()) + 1))

    (path := tmp_path / "job").write_text("0")
    threads = [threading.Thread(target=count) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert path.read_text() == "200"


def test_a_job_may_have_any_number_of_windows(job, monkeypatch):
    write("0.csv", day(0, 2).assign(ts=START + pd.to_timedelta([0, 1100], "h")))
    assert len(job.rows("--every 1h")) == 1101
    monkeypatch.setattr(split, "MAX_WINDOWS", 5)
    for hour in range(1101, 1111, 2):
        write(f"{hour}.csv", day(0, 2).assign(ts=START + pd.to_timedelta([hour, hour + 1], "h")))
        assert len(job.rows("--every 1h")) == hour - 1097
    assert job.fresh("--every 1h") is None and "the limit is 5" in job.said


def test_segments_that_come_and_go_do_not_end_a_job(job, monkeypatch):
    monkeypatch.setattr(split, "MAX_WINDOWS", 20)
    for number in range(13):
        write(f"{number}.csv", day(number, 60).assign(campaign=number))
    assert job.rows("--segment campaign --html page.html") == 13 * [60]


def test_shuffled_logs_are_written_to_disk_only_a_few_times(job, monkeypatch):
    table = pd.concat(day(number, 4000) for number in range(3)).sample(frac=1, random_state=0)
    for part in range(40):
        write(f"{part}.parquet", table[part::40])
    in_memory = job.fresh()
    written = []
    original = disk_cache.DiskCache._write
    monkeypatch.setattr(disk_cache, "MEMORY_BYTES", 1)
    monkeypatch.setattr(
        disk_cache.DiskCache, "_write", lambda *a: written.append(len(a[2])) or original(*a)
    )
    assert job.fresh() == in_memory
    # A row takes 28 bytes or more. Rewriting each window for each file would write them 20 times.
    assert 1 < sum(written) / (28 * len(table)) < 5
