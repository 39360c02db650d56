import csv
import inspect
import shutil
import subprocess
import sys
import time
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from synthetic import accuracy, problem

import unrisk_fast as ur
from unrisk_fast import plots
from unrisk_fast._cli.commands import COMMANDS
from unrisk_fast._cli.main import main
from unrisk_fast._cli.parser import build_parser
from unrisk_fast._monitor.windows import Windows


def table(views, names="abc", **more):
    return pd.DataFrame(
        {f"{n}_{c}": x for n, view in zip(names, views) for c, x in enumerate(view.T)} | more
    )


def test_the_demo_tracks_the_hidden_truth(unrisk):
    demo = unrisk("demo --json")
    shifts = demo["shifts"]
    assert all(abs(x["accuracy"]["value"] - x["true_accuracy"]) < 0.02 for x in shifts)
    assert shifts[-1]["confidence"] - shifts[-1]["true_accuracy"] > 0.3
    for window, truth in zip(
        demo["regression"]["timeline"]["windows"], demo["regression"]["truth"]
    ):
        assert window["report"]["mae"]["value"] == pytest.approx(truth["mae"], rel=0.15)
        assert (window["state"] == "alert") == (truth["mae"] > 5) and truth["repaired_mae"] < 5


def test_thresholds_set_the_exit_code(unrisk):
    table(problem()[0]).to_parquet("good")
    table(problem(rho=0.4)[0]).to_parquet("dependent")
    assert "balanced accuracy" in unrisk("estimate good --min-accuracy 0.8 --metrics")
    assert "is below 0.99" in unrisk("estimate good --min-accuracy 0.99", code=3)
    assert "is above 0.01" in unrisk("monitor good --rows 2490 --max-risk 0.01", code=3)
    assert "rows 4981-5000" in unrisk("monitor good --rows 2490 --max-risk 1")
    for flags in "--min-accuracy 0.5", "--alert accuracy<0.5", "":
        assert "--reference" in unrisk(f"estimate dependent {flags}", code=4)
    table(problem(n=20)[0]).to_parquet("short")
    assert unrisk("estimate short --json")["state"] == "too few rows"
    assert "Cannot tell" in unrisk("estimate short --min-accuracy 0.5", code=4)


def test_shards_merge(unrisk):
    views, _ = problem()
    Path("shards").mkdir()
    for i, part in enumerate([table(views)[:2000], table(views)[2000:].iloc[:, ::-1]]):
        part.to_parquet(f"{i}.parquet")
        unrisk(f"sketch {i}.parquet -o shards/{i}.sketch")
    for _ in range(2):  # the second run must not count its own output
        assert unrisk("merge shards -o shards/all.sketch --json")["n_rows"] == 5000
    assert unrisk("estimate shards/all.sketch --json")["risk"]["value"] == pytest.approx(
        ur.estimate_risk(views).risk.value
    )


def test_a_reference_a_model_and_some_labels(unrisk):
    (known, known_y), (views, y) = (problem(seed=seed, rho=0.4, n_views=4) for seed in (1, 0))
    names = ["a", "b", "c", "model"]
    table(known, names, y=known_y).to_csv("known.csv")
    table(views, names, y=np.where(np.arange(5000) < 400, y, np.nan)).to_csv("new.csv")
    assert "make the same mistakes" in unrisk(
        "reference known.csv --model model --label y -o known.ref"
    )
    runs = {
        "--reference known.csv --label y --label-sample ignore": "reference",
        "--reference known.ref": "reference",
        "--reference known.ref --label y --label-sample chosen": "reference",
        "--reference known.ref --label y --label-sample random": "prediction-powered",
    }
    for flags, method in runs.items():
        report = unrisk(f"estimate new.csv --model model {flags} --json")
        assert report["method"] == method and report["accuracy"]["value"] == pytest.approx(
            accuracy(views[3], y), abs=0.04
        )
    for flags in "", "--reference known.csv":
        assert "--label-sample" in unrisk(f"estimate new.csv --model model --label y {flags}", 2)
    history = unrisk("backtest known.csv --model model --label y --rows 2500 --json")
    assert history["trials"][0]["accuracy"] == accuracy(known[3][2500:], known_y[2500:])


def test_upgrade_converts_an_old_pickle_and_replaces_only_its_own_kind(unrisk):
    data = Path(__file__).parents[1] / "data"
    for kind, cls in ("sketch", ur.RiskSketch), ("reference", ur.Reference):
        shutil.copy(data / f"version1.{kind}.pickle", "old")
        for _ in range(2):
            assert unrisk(f"upgrade old -o {kind} --json")["content"] == kind
        assert repr(cls.load(kind)) == repr(cls.load(data / f"version1.{kind}"))
    assert "not a reference" in unrisk("upgrade old -o sketch", code=2)


def test_the_parsers_sample_sizes_are_the_jobs():
    for line, job in ("estimate t", ur.estimate_risk), ("monitor t", ur.monitor):
        default = inspect.signature(job).parameters["sample_size"].default
        assert build_parser().parse_args(line.split()).sample_size == default


def test_align(unrisk):
    Path("joint.csv").write_text(",p,q,y\n0,-9,-1,cat\n1,-1,-inf,dog\n2,-3,-3,\n")
    assert unrisk("align joint.csv --label y --json")["classes"] == ["dog", "cat"]


def test_bench(unrisk):
    timings = unrisk("bench --seconds 0.001 --json")
    assert timings["backend"] == ur.backend()
    assert {x["k"] for x in timings["moments"]} == {2, 10, 32}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_and_exit_codes(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert (
        f"examples:\n  unrisk {command}" in (said := capsys.readouterr().out)
        and "exit codes" in said
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("estimate nothing.csv", "no such file"),
        ("estimate t --level 95", "--level must be"),
        ("monitor logs --rows 9 --csv logs/a.csv", "would be overwritten"),
        ("estimate s --loss squared", "fixed when it was made"),
        ("sketch t -o t", "would be overwritten"),
        ("sketch t -o nowhere/s", "folder is missing"),
        ("sketch - -o s --checkpoint c", "cannot be read again"),
        ("estimate t --checkpoint other", "not a checkpoint"),
        ("merge t -o s", "not an unrisk_fast sketch"),
        ("monitor t --time when", "no column 'when'"),
        ("monitor t --rows 0", "rows must be"),
        ("estimate t --reference t", "--label"),
        ("estimate t --label-sample random", "--label-sample needs --label or --labels"),
        ("estimate t --label y --label-sample random", "no row has a label in a column 'y'"),
        ("estimate s --checkpoint c", "leave out --checkpoint"),
        ("estimate s --labels other", "a sketch keeps none"),
        ("monitor t --rows 9 --every 1d", "--every needs --time"),
        ("monitor t --rows 9 --date-order dmy", "--date-order needs --time"),
        ("monitor t --segment a_0 --last 1", "--last needs --time or --rows"),
        ("plan t --rows 9 --label y -o p.csv", "--label is only for a --reference"),
        ("upgrade s -o s", "is the input"),
        ("upgrade s -o other", "not a sketch"),
        ("upgrade other -o new", "no pickle or stored file"),
    ],
)
def test_mistakes_get_a_message(unrisk, line, message):
    table(problem(n=50)[0]).to_parquet("t")
    Path("other").write_text("precious")
    Path("logs").mkdir()
    Path("logs/a.csv").write_text("precious")
    ur.RiskSketch(3).save("s")
    assert message in unrisk(line, code=2) and Path("other").read_text() == "precious"


def test_an_interrupted_run_resumes_and_counts_each_row_once(unrisk, monkeypatch):
    views, y = problem()
    rows = table(views, y=np.where(np.arange(5000) % 20, np.nan, y))
    rows.loc[[10, 4000], "a_0"] = np.nan
    rows[:3000].to_parquet("1.parquet", row_group_size=500)
    rows[3000:].to_parquet("2.parquet", row_group_size=500)
    line = "estimate *.parquet --skip-bad-rows --label y --label-sample random --json"
    expected = unrisk(line)
    add = Windows.add
    calls = []

    def stop_after_adding(*args):
        add(*args)
        calls.append(args)
        if len(calls) % 4 == 0:
            raise KeyboardInterrupt

    line += " --checkpoint c --checkpoint-every 0"
    with monkeypatch.context() as patch:
        patch.setattr(Windows, "add", stop_after_adding)
        for _ in range(3):
            unrisk(line, code=130)
    assert unrisk(line) == expected == unrisk(line)
    assert "other options" in unrisk(f"{line} --loss squared", code=2)
    rows[:10].to_parquet("1.parquet")
    assert unrisk(line) == unrisk(line.partition(" --checkpoint")[0]) != expected


def test_a_killed_run_resumes(unrisk):
    table(problem(n=100_000)[0]).to_parquet("t", row_group_size=250)
    line = "sketch t -o s --checkpoint c --sample-size 100"
    command = [sys.executable, "-m", "unrisk_fast", *line.split(), "--checkpoint-every", "0"]
    with subprocess.Popen(command) as process:
        while not Path("c").exists() and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    unrisk(line)
    unrisk("sketch t -o whole --sample-size 100")
    assert Path("s").read_bytes() == Path("whole").read_bytes()


def test_a_full_disk_leaves_the_old_output(unrisk, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    table(problem(n=50)[0]).to_parquet("t")
    ur.RiskSketch(3).save("s")
    earlier = Path("s").read_bytes()
    monkeypatch.setattr("os.fsync", full)
    assert "No space left" in unrisk("sketch t -o s", code=5) and Path("s").read_bytes() == earlier


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        assert dict(attrs).get("src", "data:").startswith("data:")

    def handle_data(self, data):
        self.text += data


def test_names_stay_text(unrisk):
    names = ["<script>x</script>", "=1+1", r"$\oops$ 猫"]
    views, _ = problem()
    report = ur.estimate_risk(dict(zip(names, [*views[:2], 0 * views[2]])), classes=names)
    plots.save_html(report, "report.html")
    table(views, group=np.array(names)[np.arange(5000) % 3]).to_parquet("t")
    unrisk("monitor t --segment group --html monitor.html --csv monitor.csv")
    for name, images in ("report.html", 3), ("monitor.html", 2):
        page = Page(Path(name).read_text())
        assert "script" not in page.tags and page.tags.count("img") == images
        assert all(name in page.text for name in names)
    with open("monitor.csv") as file:
        assert [row["window"] for row in csv.DictReader(file)] == [names[2], names[0], "'=1+1"]


def test_the_plots_show_the_reports_figures():
    views, _ = problem()
    report = ur.estimate_risk(views)
    timeline = ur.monitor(views, rows=2500)
    shown = plots.confusion(report).axes[0].images[0].get_array()
    np.testing.assert_allclose(shown * report.class_prior[:, None], report.confusion)
    assert [bar.get_height() for bar in plots.class_mix(report).axes[0].patches[:3]] == list(
        report.class_prior
    )
    assert plots.dependence(report).axes[0].images[0].get_array()[0, 1] == report.dependence[0, 1]
    assert list(plots.over_time(timeline, "risk").axes[0].lines[0].get_ydata()) == [
        w.report.risk.value for w in timeline.windows
    ]
