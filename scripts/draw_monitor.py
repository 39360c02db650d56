"""Draws the README's picture, from simulated scores in which one view drifts and is mended."""

from pathlib import Path

import numpy as np

import unrisk_fast as ur
from unrisk_fast import plots

rng = np.random.default_rng(0)
day = np.repeat(np.delete(np.arange(24), 6), 1500)
views = 1.5 * np.eye(4)[rng.integers(4, size=len(day))] + rng.normal(size=(3, len(day), 4))
views[0, :, 0] += np.where(day < 20, 0.4 * (day - 9).clip(0), 0)
timeline = ur.monitor(views, times=np.datetime64("2025-03-01") + day, every="1d")
plots.over_time(timeline).savefig(Path(__file__).parents[1] / "docs/images/monitor.png", dpi=100)
