"""A log of hours with seasons and slow weather, and a linear model of it."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

import unrisk_fast as ur

ROWS = 400  # So many rows make a day.
TEMPERATURE, DEW, LOAD, WIND, MONTH = range(5)
SLOPES = np.array([0.25, -0.1, 0.05, 0.3, 0])
REFERENCE_DAYS = 8


class Days(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    times: np.ndarray

    def __call__(self, first, count=1):
        return Days(*(part[first * ROWS : (first + count) * ROWS].copy() for part in self))

    @property
    def scores(self):
        return expit((np.nan_to_num(self.x) - [15, 10, 100, 5, 0]) @ SLOPES)

    @property
    def given(self):
        return {"model": self.scores, "features": self.x, "times": self.times}

    @property
    def accuracy(self):
        return np.mean((self.scores > 0.5) == self.y)


@cache
def year(seed=0):
    rng = np.random.default_rng(seed)
    day = np.arange(30 * ROWS) / ROWS
    slow = lfilter([0.2], [1, -0.98], rng.normal(size=(4, len(day))))
    temperature = 15 + 6 * np.sin(day / 3) + 4 * slow[0]
    dew = 10 + 0.8 * (temperature - 15) + 1.5 * slow[1]
    load = 100 + 2 * (temperature - 15) + 6 * slow[2]
    wind = 5 * np.exp(0.3 * slow[3])
    x = np.column_stack([temperature, dew, load, wind, 1 + day // 3])
    times = np.datetime64("2025-01-01", "s") + (day * 86_400).astype(int)
    days = Days(x, np.zeros(len(x), int), times)
    return days._replace(y=(rng.random(len(x)) < days.scores).astype(int))


@cache
def reference(seed=0):
    known = year(seed)(0, REFERENCE_DAYS)
    return ur.Reference(y=known.y, **known.given)


def later(count, seed=0):
    return year(seed)(REFERENCE_DAYS, count)


def watched(days, seed=0, **options):
    return ur.monitor(**days.given, reference=reference(seed), every="1d", **options).windows


def blamed(window):
    shift = window.report.shift
    return set(shift.columns) if shift.kind == "broken columns" else set()
