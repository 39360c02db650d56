"""The paper's experiment in small, on the handwritten digits that ship with the package."""

from importlib.resources import files
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.numerics import log_softmax, softmax
from .._jobs.estimate import estimate_risk
from .._learn.ball import Risk, minimise_in_ball
from .._learn.linear import Features, LinearModel
from .._report.render import text_table

ROWS = 10_000
KEYS = ("dimming", "true_accuracy", "accuracy", "confidence", "true_risk", "risk", "verdict")
INTRODUCTION = """\
A linear model reads 8x8 handwritten digits (UCI Optical Recognition of Handwritten Digits, by
E. Alpaydin and C. Kaynak; CC BY 4.0). Every third pixel comes from one of three images of a digit,
which makes three independent views. Then the centre dims and the edge brightens. The estimates
see 10,000 rows of scores and no labels."""


def _rows(
    images: Array, y: Array, dimming: float, rng: np.random.Generator
) -> tuple[list[Features], Array]:
    labels, picks = rng.integers(10, size=ROWS), np.empty((3, ROWS), int)
    for digit in range(10):
        wanted = labels == digit
        picks[:, wanted] = rng.choice(np.flatnonzero(y == digit), (3, wanted.sum()))
    distance = np.hypot(*np.mgrid[-3.5:4, -3.5:4]).ravel()
    shifted = images / 16 * np.exp(dimming * (distance / distance.max() - 0.4))
    return [Features(shifted[rows, v::3]) for v, rows in enumerate(picks)], labels


def run_demo() -> list[dict[str, Any]]:
    with (files(__package__) / "digits.npz").open("rb") as file, np.load(file) as digits:
        images, digit = digits["images"], digits["labels"]
    rng, results = np.random.default_rng(0), []
    features, y = _rows(images[::2], digit[::2], 0, rng)
    zeros = LinearModel([np.zeros((x.width, 10)) for x in features], np.zeros(10))
    risk = Risk.of(features, [np.eye(10)[y]] * 3, np.full(ROWS, 1 / ROWS))
    model, _ = minimise_in_ball([risk], zeros, 15)
    for dimming in range(0, 11, 2):
        features, y = _rows(images[1::2], digit[1::2], dimming, rng)
        views = model.views(features)
        report, total = estimate_risk(views), np.sum(views, axis=0)
        right, confidence = np.mean(total.argmax(1) == y), softmax(total, axis=1).max(1).mean()
        loss = -log_softmax(total, axis=1)[np.arange(ROWS), y].mean()
        row = dimming, right, report.accuracy, confidence, loss, report.risk, report.verdict
        results.append(dict(zip(KEYS, row)))
    return results


def demo_table(results: list[dict[str, Any]]) -> str:
    header = ["shift", "true accuracy", "estimate", "model's confidence"]
    header += ["true loss", "estimate", "verdict"]
    rows = [[f"{x:.3f}" if isinstance(x, float) else x for x in row.values()] for row in results]
    return f"{INTRODUCTION}\n\n{text_table([header, *rows])}"
