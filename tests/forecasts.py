"""Simulated sales with a model of their prices, whose errors grow with the price."""

from typing import NamedTuple

import numpy as np

import unrisk_fast as ur

NAMES = ("area", "rooms", "grade", "age", "noise")
METRICS = ("mae", "rmse", "bias", "mape", "r2", "mean")


class Sales(NamedTuple):
    x: np.ndarray
    predicted: np.ndarray
    y: np.ndarray

    @property
    def given(self):
        return {"model": self.predicted, "features": self.x}

    def broken(self, column, values):
        x = self.x.copy()
        x[:, column] = values
        return Sales(x, priced(x), self.y)

    def reference(self):
        return ur.Reference(y=self.y, **self.given, kind="values")


def priced(x):
    return 200 * np.exp(np.nan_to_num(x).clip(-4, 4) @ [0.3, 0.1, 0.15, -0.1, 0])


def sales(n, seed):
    rng = np.random.default_rng(seed)
    x = 0.8 * rng.normal(size=(n, 1)) * [1, 1, 1, -1, 0] + 0.6 * rng.normal(size=(n, 5))
    spread = np.where(x[:, 3] > 0.5, 0.2, 0.07)
    return Sales(x, priced(x), priced(x) * np.exp(spread * rng.normal(size=n)))


def true_figures(predicted, y):
    errors = predicted - y
    return {
        "mae": np.abs(errors).mean(),
        "rmse": np.sqrt(np.mean(errors**2)),
        "bias": errors.mean(),
        "mape": np.abs(errors[y != 0] / y[y != 0]).mean(),
        "r2": 1 - np.mean(errors**2) / y.var(),
        "mean": y.mean(),
    }
