"""Draws the README's picture, from the demo's year of logs."""

from pathlib import Path

from unrisk_fast import plots
from unrisk_fast._cli.story import run_story

plots.over_time(run_story()[0]).savefig(Path(__file__).parents[1] / "docs/images/monitor.png")
