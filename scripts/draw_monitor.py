"""Draws the README's picture, from the demo's year of logs."""

from pathlib import Path

from unrisk_fast import plots
from unrisk_fast._demo.loans import monitor_loans

plots.over_time(monitor_loans()[0]).savefig(Path(__file__).parents[1] / "docs/images/monitor.png")
