"""The page, as a browser shows it."""

import json
import re
import shutil
import subprocess
from dataclasses import replace
from urllib.parse import unquote

import pytest
from deployed import customers, scorer
from months import logs, watched

import unrisk_fast as ur
from unrisk_fast import plots

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not BROWSER, reason="needs Chromium")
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
    plots.save_html(timeline, page := folder / "page.html")
    page.write_text(page.read_text() + PROBE)
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom"
    line = [BROWSER, *flags.split(), f"--window-size={width},900", f"--user-data-dir={folder}/b"]
    done = subprocess.run([*line, page.as_uri()], capture_output=True, text=True, timeout=120)
    return json.loads(unquote(re.search(r"PROBE(%7B[^<\s]*)", done.stdout)[1]))


def test_it_says_whether_it_is_fine_since_when_and_why(tmp_path):
    found = shown(watched(alerts=["accuracy < 0.72", "f1 < 0.6"]), tmp_path, 520)
    assert found["status"].startswith("ALERT since 2025-05") and found["top"] < 150
    assert found["text"].count("usual size") == 1 and found["bars"] > 20
    assert len(found["images"]) == 2 and min(found["images"]) > 0
    assert found["fetched"] == 0 and found["overflow"] <= 0


def test_a_year_of_days_stays_short(tmp_path):
    timeline = watched(alerts=["f1 < 0.6"])
    days = [replace(timeline.windows[i % 6], label=f"day {i}") for i in range(365)]
    assert shown(replace(timeline, windows=tuple(days)), tmp_path)["height"] < 5000


def test_users_text_stays_text(tmp_path):
    name, (valid, y), table = "<script>x</script>", customers(3000, 101), logs()[-2000:]
    known = ur.Reference(y=y, model=scorer()(valid), features=valid.rename(columns={"age": name}))
    features = table[valid.columns].rename(columns={"age": name})
    timeline = ur.monitor(
        model=table.score, features=features, reference=known, segments=[name] * 2000
    )
    found = shown(timeline, tmp_path)
    assert found["scripts"] == 0 and found["status"].count(name) == 2
