"""The page, as a browser shows it."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from urllib.parse import unquote

import pytest
from deployed import customers, scorer
from months import ROWS, logs, watched

import unrisk_fast as ur
from unrisk_fast import plots
from unrisk_fast._report.page import FINE_COLOUR, STATE_COLOURS
from unrisk_fast._report.status import summed_up

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
PROBE = """<script>onload = () => {
  const status = document.getElementById("status");
  document.body.textContent = "PROBE" + encodeURIComponent(JSON.stringify({
    status: status.innerText, top: status.getBoundingClientRect().top, text:
    document.body.innerText, images: [...document.images].map(x => x.naturalWidth), bars:
    document.querySelectorAll("rect").length, fetched:
    performance.getEntriesByType("resource").length, scripts: document.scripts.length - 1, overflow:
    document.documentElement.scrollWidth - innerWidth, height: document.body.scrollHeight,
  }));
}</script>"""


def shown(timeline, folder, width=1200):
    if not BROWSER:
        pytest.skip("needs Chromium")
    page = folder / "page.html"
    plots.save_html(timeline, page)
    page.write_text(page.read_text() + PROBE)
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom"
    line = [BROWSER, *flags.split(), f"--window-size={width},900", f"--user-data-dir={folder}/b"]
    done = subprocess.run([*line, page.as_uri()], capture_output=True, text=True, timeout=120)
    return json.loads(unquote(re.search(r"PROBE(%7B[^<\s]*)", done.stdout)[1]))


def test_it_says_whether_it_is_fine_since_when_and_why(tmp_path):
    seen = shown(watched(alerts=["accuracy < 0.72", "f1 < 0.6"]), tmp_path, 520)
    assert seen["status"].startswith("ALERT since 2025-05") and seen["top"] < 150
    assert seen["text"].count("usual size") == 1 and seen["bars"] > 20
    assert len(seen["images"]) == 2 and min(seen["images"]) > 0
    assert seen["fetched"] == 0 and seen["overflow"] <= 0


def test_a_year_of_days_stays_short(tmp_path):
    timeline = watched(alerts=["f1 < 0.6"])
    days = [replace(timeline.windows[i % 6], label=f"day {i}") for i in range(365)]
    seen = shown(summed_up(replace(timeline, windows=tuple(days))), tmp_path)
    assert seen["height"] < 2500 and seen["text"].count("usual size") <= 1


def test_users_text_stays_text(tmp_path):
    name = "<script>x</script>"
    valid, y = customers(3000, 101)
    table = logs()[-2000:]
    known = ur.Reference(y=y, model=scorer()(valid), features=valid.rename(columns={"age": name}))
    features = table[valid.columns].rename(columns={"age": name})
    timeline = ur.monitor(
        model=table.score, features=features, reference=known, segments=[name] * 2000
    )
    seen = shown(timeline, tmp_path)
    assert seen["scripts"] == 0 and seen["status"].count(name) == 2


@pytest.mark.parametrize(
    ("n_rows", "colour"),
    [
        (10, STATE_COLOURS["cannot tell"]),
        (3 * ROWS, FINE_COLOUR),
        (5 * ROWS, STATE_COLOURS["alert"]),
    ],
    ids=["too few rows", "harmless drift", "an outage"],
)
def test_the_colour_of_the_status_does_not_depend_on_its_words(n_rows, colour, tmp_path):
    timeline = watched(logs()[:n_rows], alerts=["accuracy < 0.72"])
    plots.save_html(replace(timeline, status="Reworded."), tmp_path / "page.html")
    assert f'style="background:{colour}">Reworded.<' in (tmp_path / "page.html").read_text()


def test_a_notebook_needs_no_jinja2_and_a_page_names_its_extra():
    script = """if True:
        import sys
        sys.modules["jinja2"] = None
        import numpy as np, unrisk_fast as ur
        from unrisk_fast._report.page import report_page
        views = list(np.random.default_rng(0).normal(size=(3, 40, 2)))
        timeline = ur.monitor(views, rows=40, classes=["<a>", "b"])
        print(timeline._repr_html_(), timeline.windows[0].report._repr_html_())
        report_page(timeline.windows[0].report, [])
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.count("<table") == 3 and "&lt;a&gt;" in done.stdout
    assert "needs jinja2, from the 'plots' extra" in done.stderr
